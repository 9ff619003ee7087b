// A call on a dead network mount never returns. In the agent's own process it would hang the agent, or one of
// Node's four threads. So a shell makes such calls, and the agent stops waiting when the shell falls silent.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { type Account, dropPrivilegesTo } from "../machine/account.ts";
import { encodeNames } from "./names.ts";

/** A shell is kept this long, since forking the agent is slow. A new one sees changes to its user's groups. */
const KEEP_MS = 30_000;
/** A silent shell is killed after this long, in case only one file is stuck and the rest of the mount answers. */
const KILL_AFTER_MS = 60_000;

export class NoAnswer extends Error {
  constructor(where: string) {
    super(`the file system at ${where} does not answer`);
  }
}

export interface ShellOptions {
  /** The folder that an error names. */
  where: string;
  /** Absent for the agent's own user. */
  account: Account | undefined;
  /** After this much silence, scripts fail with NoAnswer, until the shell has answered or has gone. */
  patienceMs: number;
  /** Called when a process has ended and no script waits for another. */
  onUnused?(): void;
}

interface Request {
  script: string;
  resolve(output: Buffer): void;
  reject(error: unknown): void;
}

/** Runs scripts one after another, and never has more than one shell, however many wait. */
export class FileShell {
  readonly #options: ShellOptions;
  /** Follows each script's output. It is random, so that no file contains it. */
  readonly #marker = Buffer.from(randomUUID());
  /** The first is running. */
  #requests: Request[] = [];
  #child: ChildProcessByStdio<Writable, Readable, null> | undefined;
  #chunks: Buffer[] = [];
  #tail = Buffer.alloc(0);
  #timer: NodeJS.Timeout | undefined;
  #endsAtMs = 0;
  #isSilent = false;
  #isHeld = false;

  constructor(options: ShellOptions) {
    this.#options = options;
  }

  /** Resolves with what the script printed. The script must neither read its standard input nor change folder. */
  run(script: string): Promise<Buffer> {
    if (this.#isSilent) return Promise.reject(new NoAnswer(this.#options.where));
    return new Promise((resolve, reject) => {
      if (this.#requests.push({ script, resolve, reject }) === 1) this.#next();
    });
  }

  /** Keeps the same process, and the files that it has open, until the result is disposed. */
  hold(): Disposable {
    this.#isHeld = true;
    return {
      [Symbol.dispose]: () => {
        this.#isHeld = false;
        if (this.#requests.length === 0 && !this.#isSilent) this.#next();
      },
    };
  }

  #next(): void {
    clearTimeout(this.#timer);
    const [request] = this.#requests;
    if (request) {
      this.#child ??= this.#start();
      this.#child.stdin.write(encodeNames(`{ ${request.script}\n} </dev/null; printf %s ${this.#marker}\n`));
      this.#timer = setTimeout(() => this.#giveUp(), this.#options.patienceMs);
    } else if (this.#child && !this.#isHeld) {
      this.#timer = setTimeout(() => this.#retire(), Math.max(0, this.#endsAtMs - performance.now())).unref();
    }
  }

  #start(): ChildProcessByStdio<Writable, Readable, null> {
    const { account } = this.#options;
    const [file = "", ...args] = [...(account ? dropPrivilegesTo(account) : []), "/bin/sh"];
    const env = { PATH: SYSTEM_PATH, LC_ALL: "C" };
    const child = spawn(file, args, { cwd: "/", env, detached: true, stdio: ["pipe", "pipe", "ignore"] });
    child.on("error", (error) => this.#child === child && this.#lose(error));
    // Not `exit`: a program that the shell started may still be stuck, and it holds the output open.
    child.on("close", () => this.#child === child && this.#lose(new NoAnswer(this.#options.where)));
    // A write fails only if the shell has died, which `close` reports.
    child.stdin.on("error", () => {});
    child.stdout.on("data", (chunk: Buffer) => this.#child === child && this.#receive(chunk));
    for (const handle of [child, child.stdin as Socket, child.stdout as Socket]) handle.unref();
    this.#endsAtMs = performance.now() + KEEP_MS;
    return child;
  }

  #receive(chunk: Buffer): void {
    const { length } = this.#marker;
    this.#chunks.push(chunk);
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-length)]).subarray(-length);
    this.#timer?.refresh();
    if (!this.#tail.equals(this.#marker)) return;
    this.#isSilent = false;
    this.#requests.shift()?.resolve(Buffer.concat(this.#chunks.splice(0)).subarray(0, -length));
    this.#tail = Buffer.alloc(0);
    this.#next();
  }

  #giveUp(): void {
    this.#isSilent = true;
    for (const { reject } of this.#requests.splice(0)) reject(new NoAnswer(this.#options.where));
    this.#timer = setTimeout(() => {
      try {
        if (this.#child?.pid) process.kill(-this.#child.pid, "SIGKILL");
      } catch {
        // The shell has just ended.
      }
    }, KILL_AFTER_MS).unref();
  }

  #retire(): void {
    if (this.#isHeld) return;
    this.#child?.stdin.end();
    this.#child = undefined;
    this.#options.onUnused?.();
  }

  #lose(error: Error): void {
    clearTimeout(this.#timer);
    for (const { reject } of this.#requests.splice(0)) reject(error);
    this.#child = undefined;
    this.#chunks = [];
    this.#tail = Buffer.alloc(0);
    this.#isSilent = false;
    this.#options.onUnused?.();
  }
}
