import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";

const IDLE_SHELLS_MAX = 4;

type Shell = ChildProcessByStdio<Writable, Readable, null>;

/**
 * Shells that each supervise one attempt after another. Forking this large process takes longer than
 * all the rest of a start, so a shell that has finished is kept for the next. An idle one ends with the agent.
 */
export class ShellPool {
  readonly script: string;
  readonly #attemptsDir: string;
  readonly #idle = new Set<Shell>();

  constructor(script: string, attemptsDir: string) {
    this.script = script;
    this.#attemptsDir = attemptsDir;
  }

  /** Resolves once a shell has the attempt. `finished` resolves when that shell is done with it, or has died. */
  async supervise(folderName: string): Promise<{ finished: Promise<void> }> {
    const [idle] = this.#idle;
    const shell = idle && this.#idle.delete(idle) ? idle : await this.#startShell();
    const finished = new Promise<void>((resolve) => {
      shell.once("exit", resolve);
      shell.stdout.once("data", () => {
        shell.off("exit", resolve);
        if (this.#idle.size < IDLE_SHELLS_MAX && shell.stdin.writable) this.#idle.add(shell);
        else shell.stdin.end();
        resolve();
      });
    });
    shell.stdin.write(`${folderName}\n`);
    return { finished };
  }

  /** A process of its own, so that the stop goes on if the agent dies. `script` is the one that the attempt began under. */
  stop(script: string, dir: string, cause: string): Promise<boolean> {
    return this.#runApart([script, "stop", dir, cause]);
  }

  signal(dir: string, name: string, target: string): Promise<boolean> {
    return this.#runApart([this.script, "signal", dir, name, target]);
  }

  async #runApart(args: string[]): Promise<boolean> {
    const shell = spawn("/bin/sh", args, { ...this.#options(), stdio: "ignore" });
    shell.unref();
    const [exitCode] = await once(shell, "exit");
    return exitCode === 0;
  }

  async #startShell(): Promise<Shell> {
    const shell = spawn("/bin/sh", [this.script, "serve", this.#attemptsDir], {
      ...this.#options(),
      stdio: ["pipe", "pipe", "ignore"],
    });
    await once(shell, "spawn");
    shell.on("exit", () => this.#idle.delete(shell));
    // A write fails only if the shell has died, which its exit event reports.
    shell.stdin.on("error", () => {});
    for (const handle of [shell, shell.stdin as Socket, shell.stdout as Socket]) handle.unref();
    return shell;
  }

  #options() {
    // A job's environment comes from its job.sh. Any other variable here could be taken for one of the script's own.
    return { cwd: this.#attemptsDir, env: { PATH: SYSTEM_PATH }, detached: true };
  }
}
