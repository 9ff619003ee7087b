import { randomUUID } from "node:crypto";
import { type Command, InvalidArgumentError, Option } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { SpecChanges } from "../../../src/protocol/job-spec.ts";
import { lacksWebhook, NO_WEBHOOK } from "../../jobs/notifying.ts";
import { resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { collectEach } from "../../parsing/units.ts";
import type { SpecOptions } from "../../specs/build.ts";
import { addSpecOptions, fieldOfOption, layerOfFlags } from "../../specs/flags.ts";
import { withSetsApart } from "../../specs/set-references.ts";
import { describeOutcome } from "../../terminal/describe.ts";
import { print, say } from "../../terminal/output.ts";

type Options = JsonOption & SpecOptions & { resume?: boolean; unset?: SpecChanges };

export function addRerunCommand(program: Command): void {
  const command = defineCommand(
    program,
    "rerun <job> [command...]",
    "submit a new job like an earlier one, with changes, and print its id",
    "labq rerun last --memory 64GB --env LR=0.01",
    "labq rerun 12 --code . --resume",
    "labq rerun 12 --unset vram -- python train.py --batch 512",
  )
    .usage("JOB [options] [-- COMMAND...]")
    .option("--resume", "start from a copy of that job's checkpoints")
    .addOption(new Option("--code <dir>", "send this folder (default: that job's code)").conflicts("workdir"))
    .option("--no-code", "run in an empty folder")
    .option("--include <path>", "with --code, send this path even if it is ignored; repeatable", collectEach)
    .option("--unset <option>", "drop an option that the job had, such as vram; repeatable", collectUnset);
  addSpecOptions(command, ["interactive", "resume"]).action(rerun);
}

function collectUnset(name: string, earlier: SpecChanges = {}): SpecChanges {
  const field = fieldOfOption(name);
  if (!field) throw new InvalidArgumentError("Name an option of labq submit, such as vram or job-set.");
  return { ...earlier, [field]: null };
}

async function rerun(reference: string, command: string[], options: Options): Promise<void> {
  // Otherwise `labq rerun 12 13` would run the program "13".
  if (command.length > 0 && process.argv.at(-command.length - 1) !== "--")
    throw new SetupError("labq rerun takes one job; give a new command after --, as in: -- python train.py");
  const { code, include, resume } = options;
  if (include && !code) throw new SetupError("--include has no meaning without --code, the folder to send");
  const client = connect();
  const params = { id: await resolveJob(client, reference) };
  const { spec } = await client.call("getJob", { params });
  const changes: SpecChanges = {
    ...(code === false && { code: null, workdir: null }),
    ...options.unset,
    ...withSetsApart((await layerOfFlags(client, options, command)).fields),
    resume: resume ? params.id : undefined,
  };
  if (code) {
    const { uploadSnapshot } = await import("../../snapshot/upload.ts");
    const { deps } = changes.conda || changes.image ? changes : { ...spec, ...changes };
    const hasKey = changes.key !== undefined;
    Object.assign(changes, await uploadSnapshot(client, code, include ?? [], hasKey, deps ? [`${deps}`] : []));
  }
  const job = await client.call("rerunJob", { params, body: { ...changes, key: changes.key ?? randomUUID() } });
  print(options, job, () => `${job.id}`);
  if (code === undefined && job.spec.code)
    say(`it has the code of job ${params.id}; --code . sends this folder instead`);
  if (spec.resume && !resume) say(`unlike job ${params.id}, it starts with no checkpoints; --resume goes on from them`);
  if (await lacksWebhook(client, [job.spec])) say(NO_WEBHOOK);
  if (job.reason && job.reason.code !== "offered") say(describeOutcome(job));
}
