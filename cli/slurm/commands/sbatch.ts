import fs from "node:fs";
import path from "node:path";
import type { Client } from "../../../src/client/client.ts";
import { waitForJob, watchJobSet } from "../../../src/client/watch.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { plural } from "../../../src/protocol/format.ts";
import { hasEnded, progressOf } from "../../../src/protocol/job-states.ts";
import { connectForSlurm } from "../login.ts";
import { complain } from "../messages.ts";
import { listJobs } from "../reports/jobs.ts";
import { exportedEnvironment, type Variables } from "../submit/environment.ts";
import { type Given, JOB_OPTIONS, readVariables } from "../submit/job-options.ts";
import { findScript, readScript } from "../submit/script.ts";
import { type Submission, type Submitted, submitRequest } from "../submit/submit.ts";
import { requireOneMemoryOption, translate } from "../submit/translate.ts";
import { accepted, honoured, parseOptions } from "../syntax/options.ts";

export const OPTIONS = {
  ...JOB_OPTIONS,
  array: honoured("-a INDEXES", "A job set. `%N` is `--max-parallel`"),
  error: honoured("-e FILE", "As `--output`"),
  export: honoured("LIST", "Laid over the worker's own variables. labq's own are never sent"),
  "export-file": honoured("FILE"),
  input: honoured("-i FILE"),
  "no-requeue": honoured(""),
  "open-mode": honoured("MODE"),
  output: honoured("-o FILE", "Missing folders are made. labq keeps its own log as well"),
  parsable: honoured(""),
  requeue: honoured("", "`--preemptible`. Without it, a job that loses a worker fails"),
  "test-only": honoured("", "Gives no start time"),
  wait: honoured("-W"),
  wrap: honoured("COMMAND"),
  batch: accepted("LIST", "The script runs on the first node"),
  "get-user-env": accepted("[MODE]", "For a login's variables, begin the script with `#!/bin/bash -l`"),
  "ignore-pbs": accepted("", "`#PBS` and `#BSUB` lines are never read"),
  "kill-on-invalid-dep": accepted("yes|no", "Such a job is always cancelled"),
};

const warn = (message: string) => complain("sbatch", `warning: ${message}`);

export async function main(args: string[]): Promise<number> {
  const typed = parseOptions(OPTIONS, args, { endsAtOperand: true });
  const request = readRequest(typed.given, typed.operands, warn);
  const options = Object.fromEntries(request.given);
  const client = connectForSlurm();
  if ("test-only" in options) {
    const { layout, partition } = await translate(client, { ...request, warn });
    const size = `${plural(layout.cpus * layout.nodes, "processor")} on ${plural(layout.nodes, "node")}`;
    complain("sbatch", `Job would use ${size} in partition ${partition}`);
    return 0;
  }
  const env = {
    ...exportedEnvironment(options.export ?? (options["export-file"] && "NONE")),
    ...readExportFile(options),
  };
  const submitted = await submitRequest(client, { command: "sbatch", ...request, env });
  if ("parsable" in options) process.stdout.write(`${submitted.id}\n`);
  else if (!("quiet" in options)) process.stdout.write(`Submitted batch job ${submitted.id}\n`);
  return "wait" in options ? waitForExitCode(client, submitted) : 0;
}

/** The command line wins over the variables, and those over the script's directives. */
export function readRequest(
  typed: Given,
  [name, ...args]: string[],
  onWarning: (message: string) => void,
): Omit<Submission, "command"> {
  const file = name && findScript(name);
  const wrapped = Object.fromEntries(typed).wrap;
  if (wrapped !== undefined && file !== undefined) throw new SetupError("--wrap takes no script or arguments");
  const script = wrapped === undefined ? readScript(file ?? 0, OPTIONS, onWarning) : undefined;
  const sources = [script?.given ?? [], readVariables("SBATCH", OPTIONS), typed];
  for (const source of sources) requireOneMemoryOption(source);
  const given = sources.flat();
  if (!script) return { given, kind: "wrap", argv: wrapped?.trim() ? wrapped : "true", defaultName: "wrap" };
  const argv = [path.resolve(file ?? "/dev/stdin"), ...args];
  return { given, kind: "script", argv, script: script.bytes, defaultName: path.basename(file ?? "sbatch") };
}

/** NAME=VALUE entries, each ended by a NUL. A number names an open file. */
function readExportFile({ "export-file": file }: Variables): Variables {
  if (!file) return {};
  const entries = fs.readFileSync(/^\d+$/.test(file) ? Number(file) : file, "utf8").matchAll(/([^\0=]+)=([^\0]*)/g);
  return exportedEnvironment("ALL", Object.fromEntries(entries.map(([, name, value]) => [name, value])));
}

/** Of an array, the highest. A job that a signal ended, or that never ran, counts as 1. */
async function waitForExitCode(client: Client, { id, set }: Submitted): Promise<number> {
  const ended = set
    ? await waitForArray(client, id, set)
    : [await waitForJob(client, id, (job) => hasEnded(job.state))];
  const codes = ended.map(({ state, exitCode }) =>
    state === "succeeded" ? 0 : exitCode && (exitCode <= 128 || exitCode > 128 + 64) ? exitCode : 1,
  );
  return codes.reduce((highest, code) => Math.max(highest, code), 0);
}

async function waitForArray(client: Client, id: number, set: NonNullable<Submitted["set"]>) {
  for await (const { counts } of watchJobSet(client, set, 0)) {
    const { ended, total } = progressOf(counts);
    if (ended === total) break;
  }
  return (await listJobs(client, { ids: [id] })).jobs;
}
