import type { Command } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { RequestError } from "../../../src/client/errors.ts";
import { LOGIN_SHELL } from "../../../src/node/login-shell.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { JobSpec } from "../../../src/protocol/job-spec.ts";
import { type Attachment, attach } from "../../enter/attach.ts";
import { followConsole } from "../../enter/console.ts";
import { hasTerminal } from "../../enter/raw-terminal.ts";
import { defaultLimitOf, submitInForeground } from "../../jobs/foreground.ts";
import { RANK_OPTION, resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { examples } from "../../parsing/help.ts";
import { addSourceOptions, buildSpecs, type SpecOptions } from "../../specs/build.ts";
import { addSpecOptions } from "../../specs/flags.ts";
import { describeOutcome } from "../../terminal/describe.ts";
import { say } from "../../terminal/output.ts";
import { addStepCommands } from "./step.ts";

/** As ssh has it, so that a script can tell labq's failure from the command's. */
const OWN_FAILURE = 255;
const NOT_FOR_SHELLS: (keyof JobSpec)[] = [
  "type",
  "nodes",
  "leaderOnly",
  "key",
  "maxParallel",
  "interactive",
  "retries",
];
/** An idle shell ignores SIGTERM, so its GPUs are free only after this. */
const SHELL_GRACE_SECONDS = 5;

export function addEnterCommands(program: Command): void {
  program
    .command("exec <job> <command...>")
    .usage("[options] JOB -- COMMAND...")
    .description("run a command inside a running job, and exit with its code")
    .option(...RANK_OPTION)
    .showHelpAfterError("(the command goes after --)")
    .option("-t, --tty", "give it a terminal, as htop needs")
    .addHelpText(
      "after",
      examples(
        "labq exec last -- nvidia-smi",
        "labq exec 12 --rank 1 -- sh -c 'py-spy dump --pid $(pgrep -of train.py)'",
      ),
    )
    .action((reference: string, command: string[], { rank, tty = false }: { rank: number; tty?: boolean }) => {
      if (tty && !hasTerminal()) throw new SetupError("--tty needs a terminal as both standard input and output");
      return enter(connect(), reference, { rank, kind: "exec", request: { command }, usesTerminal: tty });
    });

  const shell = program
    .command("shell [job]")
    .description("open a shell inside a running job or, without one, in a new job that ends with the shell")
    .option(...RANK_OPTION)
    .addHelpText(
      "after",
      `\nUnless given, a new shell has a --time-limit of 4h and a --grace of ${SHELL_GRACE_SECONDS}s.`,
    )
    .addHelpText("after", examples("labq shell last", "labq shell --gpus 1 --conda torch --time-limit 8h"));
  addSourceOptions(addSpecOptions(shell, NOT_FOR_SHELLS)).action(
    (reference: string | undefined, options: SpecOptions & { rank: number }) => {
      if (reference === undefined) return startShell(connect(), options);
      const given = shell.options.find(
        (option) => option.long !== "--rank" && shell.getOptionValueSource(option.attributeName()) === "cli",
      );
      if (given) throw new SetupError(`${given.long} is for a shell in a new job; leave out either it or the job`);
      return enter(connect(), reference, {
        rank: options.rank,
        kind: "shell",
        request: {},
        usesTerminal: hasTerminal(),
      });
    },
  );
  addStepCommands(program);
}

export async function enter(client: Client, reference: string, attachment: Omit<Attachment, "jobId">): Promise<void> {
  try {
    process.exitCode = await attach(client, { jobId: await resolveJob(client, reference), ...attachment });
  } catch (error) {
    if (!(error instanceof SetupError || error instanceof RequestError)) throw error;
    say(error.message);
    process.exitCode = OWN_FAILURE;
  }
}

async function startShell(client: Client, options: SpecOptions): Promise<void> {
  const timeLimitSeconds = await defaultLimitOf(client, options.queue);
  const base = { name: "shell", tier: "interactive", timeLimitSeconds, graceSeconds: SHELL_GRACE_SECONDS };
  const fixed = { type: "batch", nodes: 1, retries: 0, interactive: true };
  const [spec] = await buildSpecs(client, LOGIN_SHELL, { ...options, ...fixed }, base);
  if (!spec) return;
  const { job, cancel, exitCodeFor } = await submitInForeground(client, spec);
  // What is typed in a shell can be a password, and admins can read logs.
  const ended = await followConsole(client, job, { isPrivate: true, cancel });
  say(ended.reason && ended.reason.code !== "exit_code" ? describeOutcome(ended) : `job ${job.id} has ended`);
  process.exitCode = exitCodeFor(ended);
}
