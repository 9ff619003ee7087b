// Packs and unpacks a checkpoint folder as the job's user, since the agent may be root and the folder on a dead mount.

import { spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { NO_CHECKPOINTS } from "../../src/protocol/checkpoints.ts";
import { DOWNLOAD } from "../enter/launches.ts";
import { type Account, dropPrivilegesTo } from "../machine/account.ts";

const PACK = `[ -d "$1" ] || exit ${NO_CHECKPOINTS}
names=$(ls -A "$1") || exit 2
[ -n "$names" ] || exit ${NO_CHECKPOINTS}
${DOWNLOAD}`;

/** The archive has the mode of its folder, which must not open the copy to other accounts. */
const UNPACK = `cd "$1" && tar -xof - && cat >/dev/null && { [ -z "$2" ] || chmod 700 .; }`;

export class Tar {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves after the last output, with the exit code, or with null if it was killed. */
  readonly ended: Promise<number | null>;
  hasExited = false;
  readonly #pid: number | undefined;

  /** A local folder is entered before this returns, so a fetch that then sets it aside does not disturb the reading. */
  static pack(dir: string, isLocal: boolean, account: Account | undefined): Tar {
    return isLocal ? new Tar([PACK, "sh", "."], account, dir) : new Tar([PACK, "sh", dir], account);
  }

  /** `dir` must be empty, so that it has no link for tar to follow. */
  static unpack(dir: string, account: Account | undefined): Tar {
    return new Tar([UNPACK, "sh", dir, account?.name ?? ""], account);
  }

  private constructor(script: string[], account: Account | undefined, cwd = "/") {
    const [file = "", ...args] = [...(account ? dropPrivilegesTo(account) : []), "/bin/sh", "-c", ...script];
    const child = spawn(file, args, { cwd, env: { PATH: SYSTEM_PATH }, detached: true });
    this.#pid = child.pid;
    this.stdin = child.stdin.on("error", () => {});
    this.stdout = child.stdout;
    this.stderr = child.stderr;
    this.ended = new Promise<number | null>((resolve) => child.on("error", () => resolve(null)).on("close", resolve));
    void this.ended.then(() => (this.hasExited = true));
  }

  async endInput(): Promise<void> {
    this.stdin.end();
  }

  resize(): void {}

  kill(): void {
    try {
      if (this.#pid && !this.hasExited) process.kill(-this.#pid, "SIGKILL");
    } catch {
      // It has just ended.
    }
    this.stdout.resume();
  }
}
