import type { SlurmCommand } from "../protocol/slurm/commands.ts";

/** Tells labq's scripts from a real Slurm's programs. Never change it. */
export const COMMAND_MARK = "// One of labq's Slurm commands.";

/**
 * SIGUSR1 opens Node's debugger until a handler is set. The flag keeps the debugger's key from other users during that
 * moment; --disable-sigusr1 would also silence the handler, and srun has to pass the signal on.
 */
const PRIVATE_DEBUGGER = "--inspect-publish-uid=stderr";
const IGNORE_SIGUSR1 = 'process.on("SIGUSR1", () => {});';

/** A Node script, because dash, as a wrapper, would drop exported bash functions such as `module`. */
export function commandScript(name: SlurmCommand, [node = "", bin = ""]: string[]): string {
  const interpreter = `${/^\S{1,100}$/.test(node) ? node : "/usr/bin/env -S node"} ${PRIVATE_DEBUGGER}`;
  const argv = JSON.stringify([bin, "slurm", name]);
  return `#!${interpreter}\n${COMMAND_MARK}\n${IGNORE_SIGUSR1}\nprocess.argv.splice(1, 1, ...${argv});\nimport(process.getBuiltinModule("url").pathToFileURL(process.argv[1]));\n`;
}
