// From the options of sbatch, srun or salloc to the specs of labq's jobs.

import { randomBytes } from "node:crypto";
import os from "node:os";
import path from "node:path";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { JobSpecInput } from "../../../src/protocol/job-spec.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import { type SlurmJob, USUAL_PRIORITY } from "../../../src/protocol/slurm/job.ts";
import { parseArray } from "../syntax/array.ts";
import { invalid, parseMemory, parseMoment, parseSignal, parseTimeLimit, parseWhole } from "../syntax/values.ts";
import { readDependency } from "./dependencies.ts";
import type { Variables } from "./environment.ts";
import type { Given, JobOptions } from "./job-options.ts";
import { type Layout, listLayouts, readGpus, UNAVAILABLE } from "./layouts.ts";
import { mailTypesOf, readMailTypes } from "./mail.ts";
import { hasModel, type Placement, readPlacement } from "./placement.ts";
import { variablesOf } from "./variables.ts";

const DEFAULT_NICE = 100;
const TOP_PRIORITY = 2 ** 32;
const NOTE_LENGTH_MAX = 1024;
const PER_OF_OPTION = { mem: "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu" } as const;
const WARNINGS = {
  licenses: "labq does not count licences, so --licenses holds no job back",
  reservation: "labq has no named reservations, so the job waits its turn",
  "no-kill": "--no-kill has no effect: a job that loses a node fails",
};

export interface Request {
  given: Given;
  kind: SlurmJob["kind"];
  argv: JobSpecInput["command"];
  defaultName: string;
  /** False for a job that runs in a snapshot, unless it has --chdir. */
  runsHere?: boolean;
  warn(message: string): void;
}

export interface Translation {
  layout: Layout;
  partition: string;
  variables: Variables;
  /** One for each task of an array. */
  specsWith(bundle: string): JobSpecInput[];
}

/** Refuses what no workers could hold. */
export async function translate(client: Client, request: Request): Promise<Translation> {
  const { given, kind, argv, warn } = request;
  const options: JobOptions = Object.fromEntries(given);
  for (const [option, warning] of Object.entries(WARNINGS)) if (options[option] !== undefined) warn(warning);
  const gpus = readGpus(options);
  const hasGpus = Boolean(gpus.total || gpus.perNode || gpus.perTask || options["ntasks-per-gpu"]);
  const memory = readMemory(given);
  const wantsAllMemory = memory?.sizeMiB === 0;
  const array = options.array ? parseArray(options.array) : undefined;
  const requeue = lastOf(given, "requeue", "no-requeue")?.[0];
  const notifying = readMailTypes(mailTypesOf(options["mail-type"]), warn);
  const terms = { ...readTerms(options), ...notifying, preemptible: requeue === "requeue" };

  const [placement, dependenciesOf] = await Promise.all([
    readPlacement(
      client,
      options,
      { gpuModels: hasGpus ? gpus.models : undefined, wantsWorkers: wantsAllMemory },
      warn,
    ),
    readDependency(client, options.dependency ?? ""),
  ]);
  const isElsewhere = request.runsHere === false && options.chdir === undefined;
  const needs = {
    ...placement.fields,
    workdir: isElsewhere ? undefined : path.resolve(options.chdir ?? "."),
    exclusive: options.exclusive !== undefined || undefined,
  };
  const layouts = listLayouts(options, { gpus, memory, namedNodes: placement.namedNodes }, warn).map((layout) =>
    wantsAllMemory ? { ...layout, mebibytes: leastMemoryOf(placement, layout) } : layout,
  );
  const layout = await chooseLayout(client, needs, layouts, kind);

  const name = options["job-name"] || request.defaultName;
  const slurm = {
    ...{ kind, memory, partition: placement.partition, tasks: layout.tasks, cpusPerTask: layout.cpusPerTask },
    ...describeSubmitter(),
    ...readNotes(options),
    ...(kind !== "allocation" && readFiles(options)),
    gres: layout.gpus > 0 ? ["gpu", ...gpus.models, layout.gpus].join(":") : undefined,
    isRequeueForbidden: requeue === "no-requeue" || undefined,
  };
  const common = {
    command: argv,
    name,
    ...needs,
    ...amountsOf(layout),
    ...terms,
    cpusRequested: true,
    leaderOnly: true,
  };
  return {
    layout,
    partition: placement.partition,
    variables: variablesOf(options, layout, { ...slurm, name }),
    specsWith(bundle) {
      if (!array) return [{ ...common, ...dependenciesOf(), slurm: { ...slurm, bundle } }];
      const { indexes, step, maxParallel } = array;
      const whole = { count: indexes.length, min: indexes[0] ?? 0, max: indexes.at(-1) ?? 0, step };
      const jobSet = `array-${randomBytes(6).toString("hex")}`;
      return indexes.map((index) => ({
        ...{ ...common, ...dependenciesOf(index), jobSet, maxParallel },
        slurm: { ...slurm, bundle, array: { index, ...whole } },
      }));
    },
  };
}

function amountsOf({ nodes, gpus, cpus, mebibytes }: Layout) {
  return { nodes, gpus, cpus, memoryGb: mebibytes / MIB_PER_GB };
}

async function chooseLayout(
  client: Client,
  needs: Omit<JobSpecInput, "command">,
  layouts: Layout[],
  kind: SlurmJob["kind"],
): Promise<Layout> {
  const amounts = layouts.map(amountsOf);
  const body = { spec: { command: "true", ...needs, ...amounts[0] }, layouts: amounts };
  const { layout, refusal } = await client.call("checkJob", { body });
  if (refusal === null) return layouts[layout] as Layout;
  if (refusal.code !== "no_folder") throw new SetupError(`${UNAVAILABLE}: ${refusal.message}`);
  const remedy =
    kind === "allocation"
      ? 'give --chdir, or send this folder along with "labq run" or "labq shell"'
      : 'to send this folder along with a script, use "labq submit -f SCRIPT"';
  throw new SetupError(`the job would run in ${needs.workdir}, which ${refusal.message}; ${remedy}`);
}

function lastOf(given: Given, ...names: string[]): Given[number] | undefined {
  return given.findLast(([name]) => names.includes(name));
}

/** The command line may replace one of these that a directive gave, but one source cannot give two. */
export function requireOneMemoryOption(given: Given): void {
  if (new Set(given.map(([name]) => name).filter((name) => name in PER_OF_OPTION)).size > 1)
    throw new SetupError("--mem, --mem-per-cpu and --mem-per-gpu are mutually exclusive");
}

function readMemory(given: Given): SlurmJob["memory"] {
  const [option, text] = lastOf(given, ...Object.keys(PER_OF_OPTION)) ?? [];
  if (!text) return undefined;
  return { per: PER_OF_OPTION[option as keyof typeof PER_OF_OPTION], sizeMiB: parseMemory(`--${option}`, text) };
}

function leastMemoryOf({ workers, fields }: Placement, { cpus, gpus }: Layout): number {
  const suitable = workers.filter(
    (each) => each.cpus >= cpus && each.gpus.length >= gpus && (!fields.gpuModels || hasModel(each, fields.gpuModels)),
  );
  return suitable.length > 0 ? Math.floor(Math.min(...suitable.map(({ memoryMiB }) => memoryMiB))) : 0;
}

function readTerms({ time, begin, hold, signal, nice, priority }: JobOptions): Partial<JobSpecInput> {
  if (nice && !/^-?\d{1,9}$/.test(nice)) throw invalid("--nice", nice, "a whole number");
  const base = /^top$/i.test(priority ?? "")
    ? TOP_PRIORITY
    : parseWhole("--priority", priority ?? `${USUAL_PRIORITY}`, 0);
  return {
    timeLimitSeconds: (time && parseTimeLimit("--time", time)) || undefined,
    startAt: begin ? parseMoment("--begin", begin).toISOString() : undefined,
    held: hold !== undefined || undefined,
    priority: base - USUAL_PRIORITY - (nice === undefined ? 0 : Number(nice || DEFAULT_NICE)),
    ...(signal && readWarning(signal)),
  };
}

function readWarning(text: string): Partial<JobSpecInput> {
  const [, flags = "", name = "", seconds] = /^(?:([BR]{1,2}):)?([^@]*)(?:@(.*))?$/is.exec(text.trim()) ?? [];
  return {
    warnSignal: parseSignal("--signal", name),
    warnBeforeSeconds: parseWhole("--signal", seconds ?? "60", 0),
    warnTarget: /b/i.test(flags) ? "command" : "steps",
  };
}

function readFiles(options: JobOptions): Pick<SlurmJob, "stdin" | "stdout" | "stderr" | "isAppending"> {
  const mode = options["open-mode"];
  if (mode && !/^[at]/i.test(mode)) throw invalid("--open-mode", mode, "append or truncate");
  const fileOf = (pattern: string | undefined) => (/^none$/i.test(pattern ?? "") ? "/dev/null" : pattern || undefined);
  return {
    stdin: fileOf(options.input),
    stdout: fileOf(options.output) ?? (options.array ? "slurm-%A_%a.out" : "slurm-%j.out"),
    stderr: fileOf(options.error),
    isAppending: /^a/i.test(mode ?? "") || undefined,
  };
}

function readNotes(options: JobOptions): Partial<SlurmJob> {
  const note = (name: string) => options[name]?.slice(0, NOTE_LENGTH_MAX).toWellFormed() || undefined;
  return {
    ...Object.fromEntries(
      ["account", "qos", "wckey", "comment", "constraint", "dependency"].map((name) => [name, note(name)]),
    ),
    mailUser: note("mail-user"),
    mailTypes: options["mail-type"] ? mailTypesOf(options["mail-type"]) : undefined,
  };
}

function describeSubmitter(): Pick<SlurmJob, "user" | "uid" | "submitHost"> {
  const { username, uid } = os.userInfo();
  return { user: username, uid: Math.max(0, uid), submitHost: os.hostname() };
}
