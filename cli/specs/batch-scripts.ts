// Telling Slurm's batch scripts from other files.

import fs from "node:fs";
import path from "node:path";
import { KIB } from "../../src/protocol/limits.ts";

const HEAD_BYTES = 16 * KIB;
const DIRECTIVE = /^#SBATCH\b/m;
const SHELL = /^(ba|da|k|z)?sh$/;

export function isBatchScript(file: string): boolean {
  const head = headOf(file);
  return /^\s*#!/.test(head) || DIRECTIVE.test(head);
}

/** The script that a command runs, by itself or through a shell, if it has #SBATCH lines. */
export function findUnreadDirectives(command: string | string[], dir: string): string | undefined {
  const [program = "", ...args] = typeof command === "string" ? command.trim().split(/\s+/) : command;
  const script = SHELL.test(path.basename(program)) ? args.find((word) => !word.startsWith("-")) : program;
  return script && DIRECTIVE.test(headOf(path.resolve(dir, script))) ? script : undefined;
}

/** Empty for anything but a readable file, since reading a pipe would use it up. */
function headOf(file: string): string {
  try {
    if (!fs.statSync(file).isFile()) return "";
    const [descriptor, head] = [fs.openSync(file, "r"), Buffer.alloc(HEAD_BYTES)];
    const length = fs.readSync(descriptor, head);
    fs.closeSync(descriptor);
    return head.toString("utf8", 0, length);
  } catch {
    return "";
  }
}
