import type { Command } from "commander";

/** An agent runs it inside a job. */
export function addStepRunnerCommand(program: Command): void {
  program
    .command("step-runner", { hidden: true })
    .action(async () => (await import("../../../agent/steps/runner.ts")).runStepRunner());
}
