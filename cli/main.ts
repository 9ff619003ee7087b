import { SLURM_COMMANDS } from "../src/protocol/slurm/commands.ts";
import { isExpected } from "./terminal/errors.ts";
import { exitWhenFlushed, say } from "./terminal/output.ts";

// The reader of stdout may go away, as `head` does. 141 is the exit code of a process that SIGPIPE ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 141 : 1));

// main always exits by itself. If nothing is left to wait for before then, that must not pass for success.
process.once("beforeExit", () => {
  say("the command stopped before its end, with nothing left to wait for");
  process.exitCode = 1;
});

void main(process.argv.slice(2));

async function main([name, ...args]: string[]): Promise<void> {
  try {
    const slurmCommand = name === "slurm" && SLURM_COMMANDS.find((each) => each === args[0]);
    if (!slurmCommand) await (await (await import("./program.ts")).loadProgram(name)).parseAsync();
    else process.exitCode = await (await import("./slurm/run.ts")).runSlurmCommand(slurmCommand, args.slice(1));
  } catch (error) {
    if (!isExpected(error)) throw error;
    say(error.message);
    process.exitCode = 1;
  }
  await exitWhenFlushed();
}
