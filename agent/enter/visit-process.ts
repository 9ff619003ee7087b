// The agent's handle on visit.sh, which describes the files that the two share.

import { spawn } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { drain } from "../../src/node/drain.ts";
import { resizeTerminal } from "../../src/node/steps/terminal.ts";
import { hasCode, readIfExists, withoutDisk } from "../../src/node/files.ts";
import { runSystemTool, SYSTEM_PATH } from "../../src/node/system-tool.ts";
import type { Terminal } from "../../src/protocol/visit.ts";
import { type Launch, writeJobScript } from "../process/job-script.ts";
import { assignments } from "../process/shell-text.ts";
import script from "./visit.sh" with { type: "text" };

const { O_NONBLOCK, O_RDONLY, O_RDWR } = fs.constants;
const FIFOS = ["in", "out", "err", "control", "events"];

export interface Setting {
  terminal: Terminal | undefined;
  cgroup: string | null;
  /** The job's user, if that is not the agent's. */
  uid: number | undefined;
}

export class VisitProcess {
  readonly dir: string;
  readonly stdin: net.Socket;
  readonly stdout: net.Socket;
  readonly stderr: net.Socket;
  /** Resolves after the last output, with the exit code, or with null if the script was killed. */
  readonly ended: Promise<number | null>;
  readonly #control: net.Socket;
  readonly #events: net.Socket;
  readonly #started = Promise.withResolvers<void>();
  #resized: Promise<unknown> = this.#started.promise;

  /** Makes the folder. Returns how to run its script, which waits for `start`. `marker` is the value of LABQ_RUN. */
  static async prepare(dir: string, marker: string): Promise<Launch> {
    fs.rmSync(dir, { recursive: true, force: true });
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    fs.writeFileSync(path.join(dir, "visit.sh"), script);
    await runSystemTool(["mkfifo", "-m", "600", ...FIFOS.map((name) => path.join(dir, name))]);
    return { argv: ["/bin/sh", "visit.sh"], workDir: dir, env: { PATH: SYSTEM_PATH, LABQ_RUN: marker } };
  }

  static async spawn(dir: string, marker: string): Promise<VisitProcess> {
    const { argv, env } = await VisitProcess.prepare(dir, marker);
    const process = new VisitProcess(dir);
    const [file = "", ...args] = argv;
    spawn(file, args, { cwd: dir, env, detached: true, stdio: "ignore" })
      .on("error", () => process.giveUp())
      .on("exit", () => process.giveUp())
      .unref();
    return process;
  }

  /** Opens a prepared folder, whether or not its script has begun. */
  constructor(dir: string) {
    this.dir = dir;
    const open = (name: string, flags: number) => {
      const fd = fs.openSync(this.#file(name), flags | O_NONBLOCK);
      return new net.Socket({ fd, readable: flags === O_RDONLY, writable: flags === O_RDWR }).on("error", () => {});
    };
    this.stdin = open("in", O_RDWR);
    this.stdout = open("out", O_RDONLY);
    this.stderr = open("err", O_RDONLY);
    this.#control = open("control", O_RDWR);
    this.#events = open("events", O_RDONLY).on("data", () => this.#readFiles());
    this.#readFiles();
    this.ended = new Promise((resolve) => this.#events.on("close", resolve)).then(async () => {
      this.#started.resolve();
      const code = this.#number("exit");
      await Promise.all([this.stdout, this.stderr].map(drain));
      return code ?? null;
    });
  }

  get hasExited(): boolean {
    return this.#events.destroyed || fs.existsSync(this.#file("exit"));
  }

  start(launch: Launch, { terminal, cgroup, uid }: Setting): void {
    const { rows = "", columns = "" } = terminal ?? {};
    const settings = {
      cgroup: cgroup ?? "",
      uid: `${uid ?? ""}`,
      rows: `${rows}`,
      columns: `${columns}`,
    };
    fs.writeFileSync(this.#file("settings.sh"), `${assignments(settings)}\n`);
    writeJobScript(this.dir, launch);
    this.#control.write("start\n");
  }

  async endInput(): Promise<void> {
    // Before the start nothing else has the FIFO open, and closing it would lose what is in it.
    await this.#started.promise;
    withoutDisk(() => fs.writeFileSync(this.#file("eof"), ""));
    this.stdin.end();
  }

  resize(size: Omit<Terminal, "type">): void {
    this.#resized = this.#resized.then(async () => {
      const tty = readIfExists(this.#file("tty"))?.trim();
      if (tty && !this.hasExited) await resizeTerminal(tty, size);
    });
  }

  /** To the command's process group, as a terminal does. */
  async signal(name: string): Promise<void> {
    if (!fs.existsSync(this.#file("settings.sh"))) return;
    await this.#started.promise;
    const main = this.#number("main");
    if (main === undefined || this.hasExited) return;
    // The command has no group of its own in its first moments, nor on a machine without setsid.
    for (const target of [-main, main]) {
      try {
        return void process.kill(target, `SIG${name}`);
      } catch {
        // There is no such group, or the command has just ended.
      }
    }
  }

  /** For a script that has gone, or may have. A FIFO does not tell its reader of a writer that left before it was opened. */
  giveUp(): void {
    this.#events.destroy();
  }

  /** For a folder that an earlier agent left. */
  giveUpUnlessAlive(): void {
    const fd = fs.openSync(this.#file("events"), O_RDONLY | O_NONBLOCK);
    try {
      while (fs.readSync(fd, Buffer.alloc(64)) > 0);
      this.giveUp();
    } catch (error) {
      if (!hasCode(error, "EAGAIN")) throw error;
      this.#readFiles();
    } finally {
      fs.closeSync(fd);
    }
  }

  /** Whatever still runs gets the end of its input, and is stopped with the job at the latest. */
  remove(): void {
    this.#control.write("finish\n");
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
    for (const socket of [this.stdin, this.stdout, this.stderr, this.#control, this.#events]) socket.destroy();
  }

  /** An event only says that a file has been made, since an agent that dies may have taken the event with it. */
  #readFiles(): void {
    if (this.#number("main") !== undefined) this.#started.resolve();
    if (this.#number("exit") !== undefined) this.#control.write("finish\n");
  }

  #number(name: string): number | undefined {
    const text = readIfExists(this.#file(name))?.trim();
    return text ? Number(text) : undefined;
  }

  #file(name: string): string {
    return path.join(this.dir, name);
  }
}
