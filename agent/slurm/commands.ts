// Slurm's commands, and a stand-in for `module`, as a job finds them on its PATH.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { SLURM_COMMANDS } from "../../src/protocol/slurm/commands.ts";
import { findProgram } from "../process/programs.ts";
import { quote, words } from "../process/shell-text.ts";
import { labqCommand, makePublicFolder, shareLabq } from "./own-command.ts";

/** The submitter's BASH_ENV, which ours runs in its turn. */
export const OWN_BASH_ENV = "_LABQ_BASH_ENV";

const MODULE = `#!/bin/sh
printf 'labq: warning: this worker has no environment modules, so "module %s" did nothing\\n' "$*" >&2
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
    writeProgram(path.join(last, "module"), MODULE);
    if (!canRun(folders)) return folders;
    if (this.#isForOthers) await shareLabq(path.join(dir, "labq"));
    // Debian's sh would drop exported functions. With -p, bash hands them on and runs no BASH_ENV.
    const bash = findProgram("bash", "/bin:/usr/bin");
    for (const name of SLURM_COMMANDS) {
      const command = words([...labqCommand(), "slurm", name]);
      writeProgram(path.join(first, name), `#!${bash ? `${bash} -p` : "/bin/sh"}\nexec ${command} "$@"\n`);
    }
    writeProgram(folders.restorer, restorerOf(folders));
    return folders;
  }
}

/** The function is for a script that resets PATH later, as by reading /etc/profile itself. */
function restorerOf({ first, last }: CommandFolders): string {
  return `case :$PATH: in *:${quote(first)}:*) ;; *) PATH=${quote(first)}:$PATH:${quote(last)} ;; esac
[ -z "\${BASH_VERSION-}" ] || declare -F command_not_found_handle >/dev/null || command_not_found_handle() {
  for dir in ${words([first, last])}; do [ ! -f "$dir/$1" ] || exec "$dir/$1" "\${@:2}"; done
  printf '%s: line %s: %s: command not found\\n' "\${BASH_SOURCE[1]-$0}" "\${BASH_LINENO[0]}" "$1" >&2
  return 127
}
[ -z "\${BASH_VERSION-}" ] || [ ! -r "\${${OWN_BASH_ENV}-}" ] || . "$${OWN_BASH_ENV}"
`;
}

function writeProgram(file: string, text: string): void {
  makePublicFolder(path.dirname(file));
  fs.writeFileSync(`${file}.new`, text);
  fs.chmodSync(`${file}.new`, 0o755);
  fs.renameSync(`${file}.new`, file);
}

function canRun({ last }: CommandFolders): boolean {
  return findProgram("module", last) !== undefined;
}
