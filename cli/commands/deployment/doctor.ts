import type { Command } from "commander";
import { stateDirOf } from "../../machine/agent-options.ts";
import { checkMachine } from "../../machine/checks.ts";
import { checkConnection } from "../../machine/connection-checks.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { print } from "../../terminal/output.ts";
import { table } from "../../terminal/table.ts";

export function addDoctorCommand(program: Command): void {
  defineCommand(
    program,
    "doctor",
    "check this machine and its connection to the deployment, and say how to fix what is wrong",
    "labq doctor",
  )
    .option("--name <name>", "on a worker, the --name that its agent was started with")
    .option("--state <dir>", "on a worker, the --state that its agent was started with")
    .action(async (options: JsonOption & { name?: string; state?: string }) => {
      const stateDir = stateDirOf(options);
      const checks = (await Promise.all([checkConnection(stateDir), checkMachine(stateDir)])).flat();
      const rows = checks.flatMap(({ name, state, finding, remedy }) => [
        [state, name, finding],
        ...(remedy ? [["", "", `→ ${remedy}`]] : []),
      ]);
      print(options, { checks }, () => table(rows));
      if (checks.some(({ state }) => state === "failed")) process.exitCode = 1;
    });
}
