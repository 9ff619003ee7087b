// A labq job in Slurm's terms.

import path from "node:path";
import { SetupError } from "../../../src/node/setup-error.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { expandFileName } from "../../../src/protocol/slurm/file-names.ts";
import { USUAL_PRIORITY } from "../../../src/protocol/slurm/job.ts";
import type { ListedJob } from "./jobs.ts";
import { memory, secondsBetween, splitList } from "./values.ts";

/** How long an ended job is listed without being named. */
export const RECENT_SECONDS = 300;

/** No job under labq reaches those of the second group, but tools name them in filters. */
export const STATE_CODES = {
  ...{ PENDING: "PD", RUNNING: "R", COMPLETING: "CG", COMPLETED: "CD", CANCELLED: "CA", FAILED: "F" },
  ...{ TIMEOUT: "TO", NODE_FAIL: "NF", OUT_OF_MEMORY: "OOM", PREEMPTED: "PR" },

  ...{ SUSPENDED: "S", BOOT_FAIL: "BF", DEADLINE: "DL", CONFIGURING: "CF", RESIZING: "RS", RESV_DEL_HOLD: "RD" },
  ...{ REQUEUED: "RQ", REQUEUE_FED: "RF", REQUEUE_HOLD: "RH", REVOKED: "RV", SIGNALING: "SI", SPECIAL_EXIT: "SE" },
  ...{ STAGE_OUT: "SO", STOPPED: "ST" },
};
export type State = keyof typeof STATE_CODES;

/** By the code of labq's reason. Any other failure is FAILED. */
const FAILURES: Record<string, [state: State, reason: string]> = {
  time_limit: ["TIMEOUT", "TimeLimit"],
  worker_lost: ["NODE_FAIL", "NodeDown"],
  memory_exceeded: ["OUT_OF_MEMORY", "OutOfMemory"],
  vram_exceeded: ["OUT_OF_MEMORY", "OutOfMemory"],
  preempted: ["PREEMPTED", "None"],
  start_failed: ["FAILED", "JobLaunchFailure"],
};

/** By the code of labq's reason. With any other, the job waits its turn. */
const WAITS: Record<string, string> = {
  held: "JobHeldUser",
  dependency: "Dependency",
  start_time: "BeginTime",
  max_parallel: "JobArrayTaskLimit",
  resources_busy: "Resources",
  no_matching_worker: "ReqNodeNotAvail",
  queue_limit: "AssocGrpGRES",
  offered: "None",
};

export function stateOf({ state, reason = "" }: ListedJob): State {
  if (state === "queued") return "PENDING";
  if (state === "failed") return FAILURES[reason]?.[0] ?? "FAILED";
  if (hasEnded(state)) return state === "succeeded" ? "COMPLETED" : "CANCELLED";
  return state === "stopping" ? "COMPLETING" : "RUNNING";
}

/** By name or code, in any case. */
export function parseStates(text: string): Set<State> {
  const all = Object.keys(STATE_CODES) as State[];
  const states = splitList(text).flatMap((typed) => {
    const found = all.filter((state) => ["ALL", state, STATE_CODES[state]].includes(typed.toUpperCase()));
    if (found.length === 0) throw new SetupError(`Invalid job state specified: ${typed}; give one of ${all.join(",")}`);
    return found;
  });
  return new Set(states);
}

export function reasonOf({ state, reason = "" }: ListedJob): string {
  if (state === "queued") return WAITS[reason] ?? "Priority";
  if (state === "failed") return FAILURES[reason]?.[1] ?? "NonZeroExitCode";
  return state === "cancelled" && reason.startsWith("dependency") ? "DependencyNeverSatisfied" : "None";
}

const SIGNAL_NUMBER_MAX = 64;

/** A shell reports death by signal N as 128 + N. */
export function exitOf(exitCode: number | null | undefined): [code: number, signal: number] {
  const signal = (exitCode ?? 0) - 128;
  return signal > 0 && signal <= SIGNAL_NUMBER_MAX ? [0, signal] : [exitCode ?? 0, 0];
}

/** A failed job never shows 0:0, even if its command did not start. */
export function exitOfJob(job: ListedJob): [code: number, signal: number] {
  return exitOf(job.exitCode || Number(stateOf(job) === "FAILED"));
}

/** The highest of its steps'. */
export function derivedExitOf({ steps = [] }: ListedJob): [code: number, signal: number] {
  return exitOf(Math.max(0, ...steps.map(({ exitCode }) => exitCode ?? 0)));
}

export function nameOf(job: ListedJob): string {
  return job.name ?? "(null)";
}

export function priorityOf({ priority, state, reason }: ListedJob): number {
  return state === "queued" && reason === "held" ? 0 : Math.max(1, USUAL_PRIORITY + priority);
}

export function cpusOf({ cpus, nodes, allocatedCpus }: ListedJob): number {
  return allocatedCpus ?? Math.ceil(cpus) * nodes;
}

export function elapsedOf({ startedAtMs, finishedAtMs, nowMs }: ListedJob): number {
  return startedAtMs === undefined ? 0 : secondsBetween(startedAtMs, finishedAtMs ?? nowMs);
}

export function eligibleAtMsOf({ state, reason, notBeforeMs, submittedAtMs }: ListedJob): number | undefined {
  return state === "queued" && (reason === "held" || reason === "dependency")
    ? undefined
    : (notBeforeMs ?? submittedAtMs);
}

/** What it was, or is expected to be. A job that was cancelled while it waited starts when it ends. */
export function startMsOf(job: ListedJob): number | undefined {
  return job.startedAtMs ?? job.finishedAtMs ?? job.notBeforeMs;
}

/** What it was, or is at the latest. */
export function endMsOf(job: ListedJob): number | undefined {
  const startMs = startMsOf(job);
  const { finishedAtMs, timeLimitSeconds } = job;
  return finishedAtMs ?? (startMs && timeLimitSeconds ? startMs + timeLimitSeconds * 1000 : undefined);
}

export function dependencyOf({ dependency, state, reason }: ListedJob): string | undefined {
  if (!dependency || state !== "queued" || (reason !== "dependency" && reason !== "held")) return undefined;
  return dependency.replace(/[^,?]+/g, (clause) => {
    const [kind, ...ids] = clause.split(":");
    const items = ids.length > 0 ? ids.map((id) => `${kind}:${id}`) : [kind];
    return items.map((item) => `${item}(unfulfilled)`).join(dependency.includes("?") ? "?" : ",");
  });
}

export interface Resources {
  cpus: number;
  memoryMiB: number;
  nodes: number;
  gpus: number;
}

export function resourcesOf(job: ListedJob): Resources {
  const { nodes, memoryMiB, gpus, allocatedGpus } = job;
  return { cpus: cpusOf(job), memoryMiB: memoryMiB * nodes, nodes, gpus: allocatedGpus || gpus * nodes };
}

/** As NAME=AMOUNT, without those of which there is none. */
export function tresOf({ cpus, memoryMiB, nodes, gpus }: Resources, unit?: string): string[] {
  const amounts = {
    cpu: cpus,
    mem: memoryMiB && memory(memoryMiB, unit),
    node: nodes,
    billing: cpus,
    "gres/gpu": gpus,
  };
  return Object.entries(amounts).flatMap(([name, amount]) => (amount ? `${name}=${amount}` : []));
}

export function gresOf({ gres, gpus }: ListedJob): string | undefined {
  return gres || gpus ? `gres:${gres ?? `gpu:${gpus}`}` : undefined;
}

export function fileOf(job: ListedJob, stream: "stdin" | "stdout" | "stderr"): string {
  const pattern = job[stream] ?? (stream === "stderr" ? job.stdout : undefined);
  if (pattern === undefined) return "/dev/null";
  const { id, user, array, hosts, workdir } = job;
  const name = expandFileName(pattern, { jobId: id, jobName: nameOf(job), user, array, host: hosts[0] });
  return workdir === undefined ? name : path.posix.resolve(workdir, name);
}
