// Slurm's commands, and stand-ins for `module` and its short form `ml`, as a job finds them on its PATH.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { commandScript } from "../../src/node/slurm-commands.ts";
import { SLURM_COMMANDS } from "../../src/protocol/slurm/commands.ts";
import { findProgram } from "../process/programs.ts";
import { quote, words } from "../process/shell-text.ts";
import { labqCommand, shareLabq } from "./own-command.ts";
import { writeProgram } from "./public-files.ts";

/** The submitter's BASH_ENV, which ours runs in its turn. */
export const OWN_BASH_ENV = "_LABQ_BASH_ENV";

const standInFor = (name: string) => `#!/bin/sh
printf 'labq: warning: this worker has no environment modules, so "${name} %s" did nothing\\n' "$*" >&2
`;

export interface CommandFolders {
  /** First on PATH, since a real Slurm's commands must not be called. */
  first: string;
  /** Last on PATH, so that a real `module` wins. */
  last: string;
  /** Shell text that puts both back on a PATH that a login profile has reset. */
  restorer: string;
}

export class Commands {
  readonly #dir: string;
  readonly #isForOthers: boolean;
  #installed: Promise<CommandFolders> | undefined;

  constructor(dir: string, isForOthers: boolean) {
    this.#dir = dir;
    this.#isForOthers = isForOthers;
  }

  /** Writes them for the first job that needs them, and again if a cleaner of /tmp has taken them. */
  async provide(): Promise<CommandFolders> {
    const known = this.#installed;
    const folders = await known?.catch(() => undefined);
    if (folders && canRun(folders)) return folders;
    if (!this.#installed || this.#installed === known) this.#installed = this.#install();
    return this.#installed;
  }

  async #install(): Promise<CommandFolders> {
    const inState = await this.#installIn(this.#dir);
    if (canRun(inState)) return inState;
    // The state folder is mounted noexec.
    const dir = fs.mkdtempSync(path.join(os.tmpdir(), "labq-slurm-"));
    fs.chmodSync(dir, 0o755);
    return this.#installIn(dir);
  }

  async #installIn(dir: string): Promise<CommandFolders> {
    const first = path.join(dir, "commands");
    const last = path.join(dir, "stand-ins");
    const folders = { first, last, restorer: path.join(dir, "restore-path.sh") };
    for (const name of ["module", "ml"]) writeProgram(path.join(last, name), standInFor(name));
    if (!canRun(folders)) return folders;
    if (this.#isForOthers) await shareLabq(path.join(dir, "labq"));
    for (const name of SLURM_COMMANDS) writeProgram(path.join(first, name), commandScript(name, labqCommand()));
    writeProgram(folders.restorer, restorerOf(folders));
    return folders;
  }
}

/**
 * The function is for a script that resets PATH later, as by reading /etc/profile itself.
 * The redirections keep these lines out of the trace of `bash -x`.
 */
function restorerOf({ first, last }: CommandFolders): string {
  return `{
case :$PATH: in *:${quote(first)}:*) ;; *) PATH=${quote(first)}:$PATH:${quote(last)} ;; esac
[ -z "\${BASH_VERSION-}" ] || declare -F command_not_found_handle >/dev/null || command_not_found_handle() {
  for dir in ${words([first, last])}; do [ ! -f "$dir/$1" ] || exec "$dir/$1" "\${@:2}"; done
  printf '%s: line %s: %s: command not found\\n' "\${BASH_SOURCE[1]-$0}" "\${BASH_LINENO[0]}" "$1" >&2
  return 127
}
} 2>/dev/null
{ [ -z "\${BASH_VERSION-}" ] || [ ! -r "\${${OWN_BASH_ENV}-}" ]; } 2>/dev/null || . "$${OWN_BASH_ENV}"
`;
}

function canRun({ last }: CommandFolders): boolean {
  return findProgram("module", last) !== undefined;
}
