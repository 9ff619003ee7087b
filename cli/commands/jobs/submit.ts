import type { Command } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { plural } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import type { JobSpec } from "../../../src/protocol/job-spec.ts";
import { followConsole } from "../../enter/console.ts";
import { adviseDeps } from "../../jobs/deps-advice.ts";
import { allRanks, followJob } from "../../jobs/follow.ts";
import { submitInForeground } from "../../jobs/foreground.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { addSourceOptions, buildSpecs, type SpecOptions } from "../../specs/build.ts";
import { addSpecOptions } from "../../specs/flags.ts";
import { collectSweep, parseArray } from "../../specs/sweep.ts";
import { describeOutcome } from "../../terminal/describe.ts";
import { print, say } from "../../terminal/output.ts";
import { peekAtInput } from "../../terminal/stdin.ts";

type Options = JsonOption & SpecOptions;

export function addSubmitCommands(program: Command): void {
  const withSpec = (command: Command, omitted?: (keyof JobSpec)[]) =>
    addSourceOptions(addSpecOptions(command, omitted)).usage("[options] -- COMMAND...").passThroughOptions();

  withSpec(program.command("run [command...]"))
    .description("submit a job, stream its log, and exit with its code")
    .addHelpText(
      "after",
      examples(
        "labq run --gpus 1 --min-vram 16GB -- python train.py",
        "labq run --interactive --gpus 1 -- python -m pdb train.py",
        "labq run --no-code -- sh -c 'nvidia-smi | head'",
      ),
    )
    .action(run);

  const submitExamples = [
    "labq submit --gpus 2 --time-limit 12h -- python train.py",
    "labq submit --sweep lr=1e-3,1e-4 --sweep seed=1,2,3 --max-parallel 4 -- python train.py --lr {lr} --seed {seed}",
    "labq submit -f jobs.yaml",
  ];
  withSpec(
    defineCommand(program, "submit [command...]", "submit one job or many, and print the ids", ...submitExamples),
    ["interactive"],
  )
    .option("--array <ranges>", "one job for each {index}, such as 0-19", parseArray)
    .option("--sweep <name=values>", "one job for each value of {name}; repeat it for a grid", collectSweep)
    .action(submit);
}

async function run(command: string[], options: Options): Promise<void> {
  const client = connect();
  const [spec, other] = await buildSpecs(client, command, options);
  if (!spec || other) throw new SetupError("labq run takes one job; for several, use labq submit");
  const { job, cancel, exitCodeFor } = await submitInForeground(client, spec);
  const ended = spec.interactive
    ? await followConsole(client, job, { isPrivate: false, cancel })
    : await followLogs(client, job, options);
  if (ended.state !== "succeeded") say(describeOutcome(ended));
  adviseDeps(ended, options.code || ".");
  if (spec.outputs?.length && ended.attempt > 0) say(`to download its outputs: labq get ${job.id}`);
  process.exitCode = exitCodeFor(ended);
}

async function followLogs(client: Client, job: JobView, { file }: Options): Promise<JobView> {
  const { id, attempt } = job;
  // Prepended, since main.ts exits on this error.
  process.stdout.prependListener("error", () =>
    say(`stdout was closed, but job ${id} runs on; "labq logs -f ${id}" follows it, and "labq cancel ${id}" stops it`),
  );
  const mayInputCome = file !== "-" && file !== "/dev/stdin" && warnAboutInput() === "none yet";
  const ended = await followJob(client, { id, attempt: Math.max(1, attempt) }, allRanks(job));
  // A slow program before the pipe may have written only by now.
  if (mayInputCome) warnAboutInput();
  return ended;
}

function warnAboutInput(): ReturnType<typeof peekAtInput> {
  const input = peekAtInput();
  if (input === "unread")
    say("standard input is not passed to the job; give --interactive, or put the data in a file in the job's folder");
  return input;
}

async function submit(command: string[], options: Options): Promise<void> {
  const client = connect();
  const specs = await buildSpecs(client, command, options);
  if (specs.some(({ interactive }) => interactive))
    throw new SetupError("an interactive job needs somebody at its input; use labq run");
  if (options.array || options.sweep || !specs[0] || specs.length > 1) {
    await submitMany(client, specs, options);
    return;
  }
  const job = await client.submit(specs[0]);
  print(options, job, () => `${job.id}`);
  if (job.reason && job.reason.code !== "offered") say(describeOutcome(job));
}

async function submitMany(client: Client, specs: JobSpec[], options: Options): Promise<void> {
  const results = [];
  // Printed batch by batch, so that a failure halfway leaves no doubt about what was submitted.
  for await (const batch of client.submitAll(specs)) {
    results.push(...batch);
    if (!options.json)
      print(options, null, () => batch.flatMap((result) => ("id" in result ? result.id : [])).join("\n"));
  }
  const refused = results.flatMap((result, index) =>
    "error" in result ? `job ${index + 1} of ${specs.length} was refused: ${result.error.message}` : [],
  );
  for (const message of refused.slice(0, 10)) say(message);
  const [jobSet, otherSet] = new Set(specs.map((spec) => spec.jobSet));
  const set = otherSet === undefined ? jobSet : undefined;
  if (options.json) print(options, { jobSet: set ?? null, results }, () => "");
  const count = results.length - refused.length;
  say(
    `submitted ${plural(count, "job")}${refused.length > 0 ? `, and ${refused.length} were refused` : ""}${set && count > 0 ? `; to follow them: labq watch ${set}` : ""}`,
  );
  if (refused.length > 0) process.exitCode = 1;
}
