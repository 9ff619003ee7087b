import type { Command } from "commander";
import { RequestError } from "../src/client/errors.ts";
import { SetupError } from "../src/node/setup-error.ts";
import { ApiError } from "../src/protocol/errors.ts";
import { rootCommand } from "./parsing/root-command.ts";
import { exitWhenFlushed, say } from "./terminal/output.ts";

// The reader of stdout may go away, as `head` does. 141 is the exit code of a process that SIGPIPE ends.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 141 : 1));

try {
  await (await loadProgram()).parseAsync();
} catch (error) {
  const isSystemError = error instanceof Error && "syscall" in error;
  if (!(error instanceof SetupError || error instanceof RequestError || error instanceof ApiError || isSystemError))
    throw error;
  say(error.message);
  process.exitCode = 1;
}
await exitWhenFlushed();

/** Two commands load no others: `labq agent` runs for months, and `labq data push` often has nothing to do. */
async function loadProgram(): Promise<Command> {
  const program = rootCommand();
  if (process.argv[2] === "agent") (await import("./commands/deployment/agent.ts")).addAgentCommand(program);
  else if (process.argv[2] === "data") (await import("./commands/jobs/data.ts")).addDataCommands(program);
  else return (await import("./program.ts")).program;
  return program;
}
