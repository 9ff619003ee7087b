import type { SlurmCommand } from "../protocol/slurm/commands.ts";

/** Tells labq's scripts from a real Slurm's programs. Never change it. */
export const COMMAND_MARK = "// One of labq's Slurm commands.";

/** Until a program has set its handler, SIGUSR1 would open Node's debugger to everybody on the machine. */
export const NO_DEBUGGER = "--disable-sigusr1";

/** A Node script, because dash, as a wrapper, would drop exported bash functions such as `module`. */
export function commandScript(name: SlurmCommand, [node = "", bin = ""]: string[]): string {
  const interpreter = `${/^\S{1,100}$/.test(node) ? node : "/usr/bin/env -S node"} ${NO_DEBUGGER}`;
  const argv = JSON.stringify([bin, "slurm", name]);
  return `#!${interpreter}\n${COMMAND_MARK}\nprocess.argv.splice(1, 1, ...${argv});\nimport(process.getBuiltinModule("url").pathToFileURL(process.argv[1]));\n`;
}
