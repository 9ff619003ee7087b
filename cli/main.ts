import type { Command } from "commander";
import { SLURM_COMMANDS } from "../src/protocol/slurm/commands.ts";
import { isExpected } from "./terminal/errors.ts";
import { exitWhenFlushed, say } from "./terminal/output.ts";

// The reader of stdout may go away, as `head` does. 141 is the exit code of a process that SIGPIPE ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 141 : 1));

try {
  const slurmCommand = process.argv[2] === "slurm" && SLURM_COMMANDS.find((name) => name === process.argv[3]);
  if (!slurmCommand) await (await loadProgram()).parseAsync();
  else process.exitCode = await (await import("./slurm/run.ts")).runSlurmCommand(slurmCommand, process.argv.slice(4));
} catch (error) {
  if (!isExpected(error)) throw error;
  say(error.message);
  process.exitCode = 1;
}
await exitWhenFlushed();

/** Some commands load no others: the agent and a step runner live for long, and `labq data push` often has nothing to do. */
async function loadProgram(): Promise<Command> {
  const program = (await import("./parsing/root-command.ts")).rootCommand();
  if (process.argv[2] === "agent") (await import("./commands/deployment/agent.ts")).addAgentCommand(program);
  else if (process.argv[2] === "data") (await import("./commands/jobs/data.ts")).addDataCommands(program);
  else if (process.argv[2] === "step-runner")
    (await import("./commands/deployment/step-runner.ts")).addStepRunnerCommand(program);
  else return (await import("./program.ts")).program;
  return program;
}
