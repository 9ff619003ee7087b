// Runs a step on all its nodes, for its caller.

import { randomUUID } from "node:crypto";
import { PassThrough, type Readable, type Writable } from "node:stream";
import { sleep } from "../../client/backoff.ts";
import type { Client } from "../../client/client.ts";
import { type NodePlan, RECORDED_STEPS_MAX, type StepView, type TaskExit } from "../../protocol/step.ts";
import type { Terminal } from "../../protocol/visit.ts";
import { RemoteTasks } from "./remote.ts";
import { type StepSignal, Tasks } from "./tasks.ts";
import { originOf, pickVariables } from "./variables.ts";
import { Watchdog } from "./watchdog.ts";

/** How long the end of a step waits for its record. */
const RECORD_MS_MAX = 2000;
const TIMER_MS_MAX = 2 ** 31 - 1;
const KILLED = { code: 128 + 9, signal: "SIGKILL" };

export const END_STEP_COMMAND = "end-step";

export interface StepPlan extends Pick<StepView, "number" | "name" | "cpus"> {
  jobId: number;
  nodes: { rank: number; plan: NodePlan }[];
}

export interface StepCaller {
  stdin: Readable | undefined;
  stdout: Writable;
  stderr: Writable;
  /** For the first task. */
  terminal?: Terminal;
  onExit?(exit: TaskExit, rank: number): void;
  onOutage(message: string): void;
}

/** The rank of that job of which this process is a part. What `labq exec` starts is no part of it. */
export function ownRankIn(jobId: number): number | undefined {
  const { LABQ_JOB_ID, LABQ_RUN, LABQ_NODE_RANK = 0 } = process.env;
  return LABQ_JOB_ID === `${jobId}` && LABQ_RUN && !LABQ_RUN.startsWith("visit.") ? Number(LABQ_NODE_RANK) : undefined;
}

/** The words that run this labq again. */
export function ownCommand(): string[] {
  return [process.execPath, ...process.execArgv, process.argv[1] ?? ""];
}

export class Step {
  /** Resolves after the last output, with each task's exit. Rejects if a node could not run its part. */
  readonly ended: Promise<TaskExit[]>;
  readonly #client: Client;
  readonly #plan: StepPlan;
  readonly #parts: (Tasks | RemoteTasks)[];
  readonly #exits = new Map<number, TaskExit>();
  readonly #startedAt = new Date().toISOString();
  #killing: Promise<NodeJS.Timeout | undefined> | undefined;

  constructor(client: Client, plan: StepPlan, caller: StepCaller) {
    this.#client = client;
    this.#plan = plan;
    const { jobId, nodes } = plan;
    const id = randomUUID();
    const ownRank = ownRankIn(jobId);
    const others = nodes.flatMap(({ rank }) => (rank === ownRank ? [] : `${rank}`));
    const watchdog = new Watchdog(
      others.length > 0 ? [...ownCommand(), END_STEP_COMMAND, `${jobId}`, id, ...others] : [],
    );
    const { stdout, stderr } = caller;
    caller.stdin?.setMaxListeners(0);
    this.#parts = nodes.map(({ rank, plan }, index) => {
      const stdin = new PassThrough();
      if (caller.stdin && plan.tasks.some((task) => task.stdin === "caller")) caller.stdin.pipe(stdin);
      else stdin.end();
      const onExit = (exit: TaskExit) => {
        this.#exits.set(exit.id, exit);
        // What this node no longer reads must not hold up the others' input.
        if (plan.tasks.every((task) => task.stdin !== "caller" || this.#exits.has(task.id)))
          caller.stdin?.unpipe(stdin);
        caller.onExit?.(exit, rank);
      };
      const streams = { stdin, stdout, stderr, terminal: index === 0 ? caller.terminal : undefined, onExit };
      if (rank !== ownRank) return new RemoteTasks(client, { jobId, rank, id }, plan, streams, caller.onOutage);
      const { PWD: workDir = ".", ...origin } = originOf(process.env);
      const own = { ...pickVariables(process.env), ...origin };
      return new Tasks(plan, { ...streams, own, workDir, onGroups: (groups) => watchdog.guard(groups) });
    });
    this.ended = this.#run().finally(() => watchdog.dismiss());
  }

  /** TERM is sent once, and KILL follows it after the job's grace period. */
  signal(name: StepSignal): void {
    for (const part of this.#parts) void part.signal(name);
    if (name !== "TERM") return;
    this.#killing ??= this.#client.call("getJob", { params: { id: this.#plan.jobId } }).then(
      ({ spec }) => setTimeout(() => this.signal("KILL"), Math.min(TIMER_MS_MAX, spec.graceSeconds * 1000)).unref(),
      () => undefined,
    );
  }

  resize(size: Omit<Terminal, "type">): void {
    this.#parts[0]?.resize(size);
  }

  async #run(): Promise<TaskExit[]> {
    void this.#record(null);
    const failures: unknown[] = [];
    await Promise.all(
      this.#parts.map((part) =>
        part.ended.catch((error: unknown) => {
          failures.push(error);
          this.signal("TERM");
        }),
      ),
    );
    const tasks = this.#plan.nodes.flatMap(({ plan }) => plan.tasks);
    const exits = tasks.map(({ id }) => this.#exits.get(id) ?? { id, ...KILLED });
    await Promise.race([this.#record(exitCodeOfStep(exits)), sleep(RECORD_MS_MAX)]);
    if (failures.length > 0) throw failures[0];
    return exits;
  }

  async #record(exitCode: number | null): Promise<void> {
    const { jobId, number, name, cpus, nodes } = this.#plan;
    if (number >= RECORDED_STEPS_MAX) return;
    const body = {
      ...{ name: name.slice(0, 64).toWellFormed(), cpus, exitCode, ranks: nodes.map(({ rank }) => rank) },
      tasks: nodes.reduce((sum, { plan }) => sum + plan.tasks.length, 0),
      ...{ startedAt: this.#startedAt, finishedAt: exitCode === null ? null : new Date().toISOString() },
    };
    const client = this.#client.with({ patienceMs: 0 });
    await client.call("recordStep", { params: { id: jobId, number }, body }).catch(() => {});
  }
}

/** The highest of its tasks', where a death by a signal ranks above any other. */
export function exitCodeOfStep(exits: TaskExit[]): number {
  const signalled = exits.filter(({ signal }) => signal);
  return (signalled.length > 0 ? signalled : exits).reduce((highest, { code }) => Math.max(highest, code), 0);
}
