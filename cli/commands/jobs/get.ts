import fs from "node:fs";
import path from "node:path";
import { type Command, Option } from "commander";
import pMap from "p-map";
import { Backoff, sleep } from "../../../src/client/backoff.ts";
import { type Client, pathOf } from "../../../src/client/client.ts";
import { isInside } from "../../../src/node/files.ts";
import { downloadOutput, partialNameOf } from "../../../src/node/output-download.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { formatBytes, plural } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { type OutputsView, outputPath } from "../../../src/protocol/outputs.ts";
import { getCheckpoints } from "../../jobs/checkpoints.ts";
import { waitForEnd } from "../../jobs/follow.ts";
import { fetchJobs } from "../../jobs/pages.ts";
import { requireOneTarget, resolveJob, resolveJobSet } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { collectEach, parseCount } from "../../parsing/units.ts";
import { describeOutcome } from "../../terminal/describe.ts";
import { plain, print, say } from "../../terminal/output.ts";
import { ProgressLine, progressBar } from "../../terminal/progress.ts";

const DOWNLOADS_AT_ONCE = 4;
const PATIENCE_MS = 600_000;

interface Options extends JsonOption {
  to: string;
  jobSet?: string;
  attempt?: number;
  checkpoints?: boolean;
  only?: string[];
  code?: boolean;
}

type File = OutputsView["files"][number];

export function addGetCommand(program: Command): void {
  defineCommand(
    program,
    "get [job]",
    "download a job's outputs, waiting for them if need be",
    "labq get last --to results",
    "labq get --job-set sweep-1a2b3c --to results",
  )
    .addOption(
      new Option("--job-set <name>", "every job of a set, each in a folder named by its id").conflicts("attempt"),
    )
    .option("--to <dir>", "the folder to download into", ".")
    .option("--attempt <number>", "the outputs of an earlier attempt", parseCount)
    .addOption(
      new Option("--checkpoints", "its checkpoint folder, from the worker that has it").conflicts([
        "attempt",
        "jobSet",
        "only",
        "code",
      ]),
    )
    .option("--only <glob>", "only the outputs that match, as for --output; repeatable", collectEach)
    .addOption(new Option("--code", "the job's code, and not its outputs").conflicts(["jobSet", "attempt", "only"]))
    .action(get);
}

async function get(reference: string | undefined, options: Options): Promise<void> {
  const client = connect();
  const jobSet = requireOneTarget(reference === undefined ? [] : [reference], options);
  if (jobSet !== undefined) return getJobSet(client, jobSet, options);
  const job = await client.call("getJob", { params: { id: await resolveJob(client, reference ?? "") } });
  if (options.checkpoints) return getCheckpoints(client, job, options);
  if (options.code) return (await import("../../snapshot/fetch.ts")).getCode(client, job, options);
  if (!job.spec.outputs?.length)
    throw new SetupError(`job ${job.id} was submitted with no --output, so it keeps no files`);
  await getJob(client.with({ patienceMs: PATIENCE_MS }), job, options);
}

async function getJobSet(client: Client, reference: string, options: Options): Promise<void> {
  const { queue, set } = await resolveJobSet(client, reference);
  const all = await fetchJobs(client, { queue, jobSet: set }, Number.POSITIVE_INFINITY);
  const jobs = all.filter(({ spec }) => spec.outputs?.length).reverse();
  if (jobs.length === 0) throw new SetupError(`no job of job set ${set} was submitted with --output`);
  const patient = client.with({ patienceMs: PATIENCE_MS });
  for (const job of jobs) await getJob(patient, job, { ...options, to: path.join(options.to, `${job.id}`) });
}

async function getJob(client: Client, job: JobView, options: Options): Promise<void> {
  const { id } = job;
  if (options.attempt === undefined) {
    if (!hasEnded(job.state)) say(`waiting for job ${id} to end`);
    const ended = hasEnded(job.state) ? job : await waitForEnd(client, id);
    // Say that the job failed, or its outputs could be mistaken for good results.
    if (ended.state !== "succeeded") say(describeOutcome(ended));
  }
  const all = await awaitOutputs(client, id, options.attempt);
  if (all.state === "expired")
    throw new SetupError(`the outputs of job ${id} have expired; "labq settings" shows how long they are kept`);
  const outputs = options.only ? (await import("../../jobs/only.ts")).keepOnly(all, options.only, id) : all;
  for (const note of outputs.notes) say(note);

  const totalBytes = outputs.files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  const progress = new ProgressLine(process.stderr);
  let doneBytes = 0;
  const advance = (bytes: number) => {
    doneBytes += bytes;
    progress.show(`${progressBar(doneBytes, totalBytes)} ${formatBytes(doneBytes)} of ${formatBytes(totalBytes)}`);
  };
  const downloadFile = (file: File) => {
    const routeFrom = (offset: number) =>
      pathOf("readOutput", { params: { id, ...file }, query: { attempt: outputs.attempt, offset } });
    const target = targetOf(options.to, file);
    const partial = path.join(path.dirname(target), partialNameOf(file));
    return downloadOutput(client, routeFrom, file, { partial, target }, advance);
  };
  await pMap(outputs.files, downloadFile, { concurrency: DOWNLOADS_AT_ONCE });
  progress.finish();

  print(options, outputs, () =>
    plain(
      `downloaded ${plural(outputs.files.length, "file")}, ${formatBytes(totalBytes)}, to ${path.resolve(options.to)}`,
    ),
  );
  if (outputs.state === "complete") return;
  say(`the outputs are ${outputs.state}: some were left out, or their worker was lost before it sent them`);
  process.exitCode = 1;
}

async function awaitOutputs(client: Client, id: number, attempt: number | undefined): Promise<OutputsView> {
  const backoff = new Backoff();
  for (let tries = 0; ; tries++) {
    const outputs = await client.call("listOutputs", { params: { id }, query: { attempt } });
    if (outputs.state !== "pending") return outputs;
    if (tries === 3) say("waiting for the worker to upload the outputs");
    await sleep(backoff.nextMs());
  }
}

/** The path to write an output to. Refuses a path that an existing link would lead outside `dir`. */
function targetOf(dir: string, file: File): string {
  fs.mkdirSync(dir, { recursive: true });
  const root = fs.realpathSync(dir);
  const parts = outputPath.parse(file.path).split("/");
  const folder = parts.slice(0, -1).reduce((parent, name) => {
    const child = path.join(parent, name);
    fs.mkdirSync(child, { recursive: true });
    if (!isInside(root, fs.realpathSync(child)))
      throw new SetupError(`${child} is a link out of ${dir}; give another folder with --to`);
    return child;
  }, root);
  return path.join(folder, parts.at(-1) ?? "");
}
