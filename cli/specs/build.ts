// From a command line to specs that are ready to submit.
import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { type Command, Option } from "commander";
import type { Client } from "../../src/client/client.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { sha256 } from "../../src/protocol/fields.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { lacksWebhook, NO_WEBHOOK } from "../jobs/notifying.ts";
import { collectEach } from "../parsing/units.ts";
import { say } from "../terminal/output.ts";
import { findUnreadDirectives, isBatchScript } from "./batch-scripts.ts";
import { HEADINGS, layerOfFlags } from "./flags.ts";
import { combine, type Layer } from "./layers.ts";
import { readDefaults, readSpecFile } from "./spec-file.ts";
import { type Axis, checkSweep, expand } from "./sweep.ts";

const DEFAULTS_FILE = "labq.yaml";
/** Stands for the hash of a snapshot while its spec is checked. */
const CODE_TO_COME = "0".repeat(64);

export interface SpecOptions extends Record<string, unknown> {
  file?: string;
  code?: string | false;
  include?: string[];
  array?: Axis;
  sweep?: Axis[];
}

export function addSourceOptions(command: Command): Command {
  const group = HEADINGS.where;
  return command
    .option("-f, --file <path>", "read the spec from a YAML or JSON file, or from a Slurm batch script")
    .addOption(
      new Option("--code <dir>", "send this folder (default: the current one)").conflicts("workdir").helpGroup(group),
    )
    .addOption(new Option("--no-code", "send no code, and run in an empty folder").helpGroup(group))
    .addOption(
      new Option("--include <path>", "send this path even if it is ignored; repeatable")
        .argParser(collectEach)
        .helpGroup(group),
    );
}

/** Merges `base`, labq.yaml, the spec file and the flags; later ones win. Uploads code only once every spec is valid. */
export async function buildSpecs(
  client: Client,
  command: string[],
  options: SpecOptions,
  base: Layer["fields"] = {},
): Promise<JobSpec[]> {
  const { file } = options;
  const defaultsFile = [typeof options.code === "string" ? options.code : ".", "."]
    .map((dir) => path.join(dir, DEFAULTS_FILE))
    .find(fs.existsSync);
  const defaults =
    defaultsFile && path.resolve(file ?? "") !== path.resolve(defaultsFile) ? readDefaults(defaultsFile) : undefined;
  const ofScript =
    file !== undefined && isBatchScript(file)
      ? await (await import("../slurm/submit/script-layers.ts")).layersOfScript(client, file, command)
      : undefined;
  const flags = await layerOfFlags(client, options, ofScript ? [] : command);
  const jobs = ofScript ?? (file === undefined ? [flags] : readSpecFile(file));
  if (jobs.length === 0) throw new SetupError(`${file} holds no job`);
  // A sweep's job set is named from the key, if given, so that repeating the command repeats the specs.
  const seed = JSON.stringify(flags.fields.key ?? jobs[0]?.fields.key ?? randomUUID());
  const axes = [...(options.array ? [options.array] : []), ...(options.sweep ?? [])];
  const ofSweep =
    axes.length > 0 ? { jobSet: `sweep-${createHash("sha256").update(seed).digest("hex").slice(0, 6)}` } : {};
  const layersOf = (job: Layer) => [
    { ...flags, fields: { ...ofSweep, ...base } },
    ...(defaults ? [defaults] : []),
    job,
    flags,
  ];
  if (axes.length > 0) checkSweep(jobs.map(layersOf), axes);

  const planned = jobs.flatMap((job) => {
    const { code, workdir } = placeOf(layersOf(job), options);
    const layers = [
      ...layersOf(job),
      { ...flags, fields: { code: code && CODE_TO_COME, ...(workdir === undefined && { workdir }) } },
    ];
    return (axes.length > 0 ? expand(layers, job, axes) : [combine(layers, job)]).map((spec) => ({ code, spec }));
  });
  if (!ofScript && planned[0]) warnAboutDirectives(planned[0].spec, planned[0].code);
  if (
    await lacksWebhook(
      client,
      planned.map(({ spec }) => spec),
    )
  )
    say(NO_WEBHOOK);

  const snapshots = new Map<string | undefined, Pick<JobSpec, "code" | "codeContents" | "git">>();
  const hasKey = planned.some(({ spec }) => spec.key !== undefined);
  for (const code of new Set(planned.map((each) => each.code))) {
    if (code === undefined || sha256.safeParse(code).success) snapshots.set(code, { code });
    else {
      const { uploadSnapshot } = await import("../snapshot/upload.ts");
      const deps = new Set(planned.flatMap((each) => (each.code === code && each.spec.deps) || []));
      snapshots.set(code, await uploadSnapshot(client, code, options.include ?? [], hasKey, deps));
    }
  }
  return planned.map(({ spec, code }) => ({ ...spec, ...snapshots.get(code) }));
}

function warnAboutDirectives({ command, workdir }: JobSpec, code: string | undefined): void {
  const script = findUnreadDirectives(command, workdir ?? code ?? ".");
  if (script) say(`the #SBATCH lines of ${script} are not read; "labq submit -f ${script}" reads them`);
}

/** A job runs in one folder, so the last layer that gives `code` or `workdir` decides. In a file, `code` is a folder to send, or a hash. */
function placeOf(layers: Layer[], options: SpecOptions): { code?: string; workdir?: unknown } {
  if (typeof options.code === "string") return { code: options.code };
  const last = layers.findLast(({ fields }) => "code" in fields || "workdir" in fields);
  const { code = ".", workdir } = last?.fields ?? {};
  if (last && workdir !== undefined && "code" in last.fields)
    throw last.blame({ path: ["workdir"], message: "cannot be given with code" });
  if (last && typeof code !== "string") throw last.blame({ path: ["code"], message: "must name a folder" });
  return workdir !== undefined || options.code === false ? { workdir } : { code: `${code}` };
}
