import type { SlurmCommand } from "../protocol/slurm/commands.ts";

/** Tells labq's scripts from a real Slurm's programs. Never change it. */
export const COMMAND_MARK = "// One of labq's Slurm commands.";

/** A Node script, because dash, as a wrapper, would drop exported bash functions such as `module`. */
export function commandScript(name: SlurmCommand, [node = "", bin = ""]: string[]): string {
  const interpreter = /^\S{1,120}$/.test(node) ? node : "/usr/bin/env node";
  const argv = JSON.stringify([bin, "slurm", name]);
  return `#!${interpreter}\n${COMMAND_MARK}\nprocess.argv.splice(1, 1, ...${argv});\nimport(process.getBuiltinModule("url").pathToFileURL(process.argv[1]));\n`;
}
