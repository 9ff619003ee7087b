// Runs one node's tasks of a step: in the caller on its own node, and in the step runner on any other.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import type net from "node:net";
import os from "node:os";
import path from "node:path";
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { sleep } from "../../client/backoff.ts";
import { messageOf } from "../../protocol/format.ts";
import { type NodePlan, type Place, TASK_VARIABLE, type TaskExit, type TaskPlan } from "../../protocol/step.ts";
import type { Terminal, VisitMessage } from "../../protocol/visit.ts";
import { drain } from "../drain.ts";
import { OutputFiles } from "./files.ts";
import { wholeLines } from "./lines.ts";
import { type Pipe, withPipes } from "./pipes.ts";
import { membersOf, trySignal } from "./sessions.ts";
import { onTerminal, resizeTerminal } from "./terminal.ts";
import { type Variables, variablesOfTask } from "./variables.ts";

/** A moment for the likes of `tee` to write what they hold. */
const LINGER_MS = 500;
const POLL_MS = 100;
const NOT_STARTED = 1;
const NOT_FOUND = 127;

export type StepSignal = VisitMessage<"signal">["signal"];

export interface Surroundings {
  /** The job's variables and folder on this node. */
  own: Variables;
  workDir: string;
  stdin: Readable;
  stdout: Writable;
  stderr: Writable;
  terminal?: Terminal;
  onStarted?(pids: number[]): void;
  onExit(exit: TaskExit): void;
}

type TakePipe = (direction: "toChild" | "fromChild") => Pipe | undefined;

export class Tasks {
  /** Resolves after the last output, when nothing of the tasks is left. */
  readonly ended: Promise<void>;
  readonly #plan: NodePlan;
  readonly #around: Surroundings;
  readonly #folder: string;
  readonly #files: OutputFiles;
  readonly #running = new Set<number>();
  /** Those that run, and those that have left a process behind. */
  readonly #leaders = new Set<number>();
  readonly #outputs: { source: net.Socket; passed: Promise<unknown> }[] = [];
  readonly #started = Promise.withResolvers<void>();
  readonly #tty = Promise.withResolvers<string>();
  #resized: Promise<unknown> = this.#tty.promise;
  #isTerminating = false;

  constructor(plan: NodePlan, around: Surroundings) {
    this.#plan = plan;
    this.#around = around;
    this.#folder = path.resolve(around.workDir, plan.folder);
    this.#files = new OutputFiles(plan.isAppending ?? false, (message) => this.#complain(message));
    for (const stream of [around.stdin, around.stdout, around.stderr]) stream.setMaxListeners(0);
    this.ended = this.#run();
  }

  /** USR1 and USR2 go to the tasks alone, since they would end a data loader. */
  async signal(name: StepSignal): Promise<void> {
    // At a stop, both this node's supervisor and the caller ask for it. A second one would break into a checkpoint.
    if (name === "TERM" && this.#isTerminating) return;
    this.#isTerminating ||= name === "TERM";
    await this.#started.promise;
    const targets = name.startsWith("USR") ? this.#running : membersOf(this.#leaders);
    for (const target of targets) trySignal(target, `SIG${name}`);
    // A group is signalled at one stroke, so that a child forked meanwhile does not escape.
    if (name === "KILL") for (const leader of this.#leaders) trySignal(-leader, "SIGKILL");
  }

  resize(size: Omit<Terminal, "type">): void {
    this.#resized = this.#resized.then(async () => resizeTerminal(await this.#tty.promise, size));
  }

  async #run(): Promise<void> {
    const { tasks, umask } = this.#plan;
    const exits = await withPipes(3 * tasks.length, (take) => {
      const previous = umask === undefined ? undefined : process.umask(umask);
      const all = tasks.map((task) => this.#runTask(task, take));
      if (previous !== undefined) process.umask(previous);
      return all;
    });
    this.#around.onStarted?.([...this.#running]);
    this.#started.resolve();
    await Promise.all(exits);
    // The shell above a program that saves may die at once.
    while (this.#isTerminating && membersOf(this.#leaders).length > 0) await sleep(POLL_MS);
    await this.signal("KILL");
    this.#leaders.clear();
    await Promise.all(this.#outputs.flatMap(({ source, passed }) => [drain(source), passed]));
    await this.#files.close();
  }

  async #runTask(task: TaskPlan, take: TakePipe): Promise<void> {
    const exit = await this.#spawn(task, take).catch((error: NodeJS.ErrnoException) => {
      const isMissing = error.code === "ENOENT" && error.syscall?.startsWith("spawn");
      this.#complain(`task ${task.id} cannot start: ${isMissing ? `${error.path} was not found` : messageOf(error)}`);
      return { code: isMissing ? NOT_FOUND : NOT_STARTED };
    });
    this.#around.onExit({ id: task.id, ...exit });
  }

  async #spawn(task: TaskPlan, take: TakePipe): Promise<Omit<TaskExit, "id">> {
    const around = this.#around;
    const cwd = this.#folder;
    if (!fs.statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`there is no folder ${cwd}`);
    const terminal = task === this.#plan.tasks[0] ? around.terminal : undefined;
    const command = task.command ?? this.#plan.command;
    const variables = { ...variablesOfTask(around.own, this.#plan, task), PWD: cwd, [TASK_VARIABLE]: randomUUID() };
    const { argv, env } = terminal ? onTerminal(command, variables, terminal) : { argv: command, env: variables };
    const stdout = this.#sinkOf(task.stdout, around.stdout);
    const stderr = task.stderr === "stdout" ? stdout : this.#sinkOf(task.stderr, around.stderr);
    const inputFile = typeof task.stdin === "object" ? fs.openSync(path.resolve(cwd, task.stdin.file), "r") : undefined;

    const input = task.stdin === "caller" ? take("toChild") : undefined;
    const output = stdout && take("fromChild");
    // One pipe keeps the order in which the task wrote.
    const errors = stderr === stdout ? output : stderr && take("fromChild");
    const endOf = (pipe: Pipe | undefined, isUsed: unknown) => pipe?.theirs ?? (isUsed ? "pipe" : "ignore");
    const stdio = [inputFile ?? endOf(input, task.stdin === "caller"), endOf(output, stdout), endOf(errors, stderr)];
    const [file = "", ...args] = argv;
    let child: ReturnType<typeof spawn>;
    const copies = [this.#copy(output?.ours, stdout, task, terminal)];
    if (errors !== output) copies.push(this.#copy(errors?.ours, stderr, task));
    try {
      child = spawn(file, args, { cwd, env, detached: true, stdio: [...stdio, terminal ? "pipe" : "ignore"] });
    } finally {
      for (const fd of new Set(stdio)) if (typeof fd === "number") fs.closeSync(fd);
    }
    copies.push(this.#copy(child.stdout, stdout, task, terminal), this.#copy(child.stderr, stderr, task));
    child.stdio?.[3]?.on("data", (name) => this.#tty.resolve(`${name}`.trim()));
    const stdin = (input?.ours ?? child.stdin)?.on("error", () => {});
    if (stdin) around.stdin.pipe(stdin);

    const { pid } = child;
    if (pid !== undefined) for (const set of [this.#running, this.#leaders]) set.add(pid);
    const [code, signal] = await new Promise<[number | null, NodeJS.Signals | null]>((resolve, reject) => {
      child.on("exit", (...how) => resolve(how)).on("error", reject);
    }).finally(() => stdin?.destroy());
    this.#running.delete(pid ?? 0);
    // The pid of an empty session can come to mean another.
    if (!this.#isTerminating && !trySignal(-(pid as number), 0)) this.#leaders.delete(pid ?? 0);
    await Promise.race([Promise.all(copies), sleep(LINGER_MS)]);
    return signal ? { code: 128 + os.constants.signals[signal], signal } : { code: code ?? NOT_STARTED };
  }

  #sinkOf(place: Place, ofCaller: Writable): Writable | undefined {
    if (typeof place === "object") return this.#files.open(path.resolve(this.#folder, place.file));
    return place === "caller" ? ofCaller : undefined;
  }

  async #copy(source: Readable | null | undefined, sink: Writable | undefined, { label }: TaskPlan, terminal?: Terminal) {
    if (!source || !sink) return;
    const lines = wholeLines(terminal ? { isUnbuffered: true } : { label, isUnbuffered: this.#plan.isUnbuffered });
    source.on("error", () => {}).on("close", () => lines.end());
    source.pipe(lines, { end: false }).pipe(sink, { end: false });
    const passed = finished(lines);
    this.#outputs.push({ source: source as net.Socket, passed });
    await passed;
  }

  #complain(message: string): void {
    this.#around.stderr.write(`labq: ${this.#around.own.LABQ_WORKER}: ${message}\n`);
  }
}
