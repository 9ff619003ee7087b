import { spawn } from "node:child_process";

/** Each line on its input is a process group. The input ends without the last word only if its writer has died. */
const SCRIPT = `groups=
while read -r line; do [ "$line" != dismissed ] || exit; groups="$groups -$line"; done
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

  guard(groups: number[]): void {
    for (const group of groups) this.#shell.stdin.write(`${group}\n`);
  }

  async dismiss(): Promise<void> {
    await new Promise<void>((resolve) => this.#shell.stdin.end("dismissed\n", resolve));
  }
}
