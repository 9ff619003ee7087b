import { spawn } from "node:child_process";

/** The latest line on its input lists the process groups. The input ends without the last word only if its writer has died. */
const SCRIPT = `groups=
while read -r line; do [ "$line" != dismissed ] || exit; groups=$line; done
[ -z "$groups" ] || kill -s KILL -- $groups
[ $# = 0 ] || exec "$@"`;

/** A shell that cleans up if this process is killed: it kills the guarded process groups, and runs a command. */
export class Watchdog {
  readonly #shell;

  constructor(command: string[]) {
    this.#shell = spawn("/bin/sh", ["-c", SCRIPT, "labq-watchdog", ...command], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#shell.on("error", () => {}).stdin.on("error", () => {});
  }

  /** In place of those that it guarded before. */
  guard(groups: number[]): void {
    this.#shell.stdin.write(`${groups.map((group) => -group).join(" ")}\n`);
  }

  async dismiss(): Promise<void> {
    await new Promise<void>((resolve) => this.#shell.stdin.end("dismissed\n", resolve));
  }
}
