// A batch script, and the command that runs it.

import fs from "node:fs";
import path from "node:path";
import type { Account } from "../machine/account.ts";
import { quote } from "../process/shell-text.ts";
import { makePublicFolder } from "./own-command.ts";

const SHEBANG_BYTES_MAX = 4096;
const BOURNE_SHELL = /(^|\/)(ba|da|k|z)?sh$/;
const LOGIN_OPTION = /^(--login|-[a-z]*l[a-z]*)$/;

export interface Script {
  file: string;
  /** The words of its #! line. */
  interpreter: string[];
}

/** The folder stays the agent's, so the job's user can plant no link in it. */
export function saveScript(dir: string, bytes: Buffer, account: Account | undefined): Script {
  const file = path.join(dir, "slurm_script");
  makePublicFolder(dir);
  fs.writeFileSync(file, bytes, { mode: 0o700 });
  if (account) fs.lchownSync(file, account.uid, account.gid);
  return { file, interpreter: interpreterOf(bytes.toString("utf8", 0, SHEBANG_BYTES_MAX)) };
}

/** As Linux reads it: a program, and the rest of the line as one argument. */
export function interpreterOf(head: string): string[] {
  const [, program = "/bin/sh", argument] = /^#![ \t]*([^ \t\n]+)[ \t]*([^\n]*?)[ \t]*(?:\n|$)/.exec(head) ?? [];
  return argument ? [program, argument] : [program];
}

/** Through its interpreter, which works on a noexec mount too. */
export function commandOfScript({ file, interpreter }: Script, args: string[], restorer: string | undefined): string[] {
  const [program = "", option = ""] = interpreter;
  if (!restorer || !BOURNE_SHELL.test(program) || !LOGIN_OPTION.test(option)) return [...interpreter, file, ...args];
  // A profile may replace BASH_ENV, as Lmod's does, and other shells do not read it.
  return [
    ...interpreter,
    "-c",
    `[ "\${BASH_VERSION+\${BASH_ENV-}}" = ${quote(restorer)} ] || . ${quote(restorer)}; . "$0"`,
    file,
    ...args,
  ];
}
