// Runs one of Slurm's commands. Each is loaded by itself, since tools call them in loops.

import type { SlurmCommand } from "../../src/protocol/slurm/commands.ts";
import { isExpected } from "../terminal/errors.ts";
import { complain } from "./messages.ts";
import { Answer, type OptionTable } from "./syntax/options.ts";

export interface CommandModule {
  OPTIONS: OptionTable;
  /** Resolves with the exit code. */
  main(args: string[]): Promise<number>;
}

export const LOADERS: Record<SlurmCommand, () => Promise<CommandModule>> = {
  sbatch: () => import("./commands/sbatch.ts"),
  srun: () => import("./commands/srun.ts"),
  salloc: () => import("./commands/salloc.ts"),
  squeue: () => import("./commands/squeue.ts"),
  scancel: () => import("./commands/scancel.ts"),
  sacct: () => import("./commands/sacct.ts"),
  sinfo: () => import("./commands/sinfo.ts"),
  scontrol: () => import("./commands/scontrol.ts"),
};

export async function runSlurmCommand(name: SlurmCommand, args: string[]): Promise<number> {
  try {
    return await (await LOADERS[name]()).main(args);
  } catch (error) {
    if (error instanceof Answer) process.stdout.write(`${error.message}\n`);
    else if (isExpected(error)) complain(name, `error: ${error.message}`);
    else throw error;
    return error instanceof Answer ? 0 : 1;
  }
}
