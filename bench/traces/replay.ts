// Plays a job list against a policy in virtual time. Starting and ending a job take no time.
import type { TraceJob } from "./philly.ts";

export interface Cluster {
  nodes: number;
  gpusPerNode: number;
}

export interface Policy {
  submit(job: TraceJob, nowMs: number): void;
  finish(job: TraceJob, nowMs: number): void;
  /** The jobs that start now. */
  start(nowMs: number): TraceJob[];
}

export interface Run {
  job: TraceJob;
  startedAtMs: number;
  endedAtMs: number;
}

/** A job too large for one node is a gang of equal parts, which can round its GPUs up. */
export function layoutOf({ gpus }: TraceJob, { gpusPerNode }: Cluster): { nodes: number; gpus: number } {
  const nodes = Math.ceil(gpus / gpusPerNode);
  return { nodes, gpus: Math.ceil(gpus / nodes) };
}

/** `jobs` are in order of submission, and each fits the empty cluster. The runs come back in order of start. */
export function replay(jobs: TraceJob[], policy: Policy): Run[] {
  const runs: Run[] = [];
  /** The last to end comes first, so that taking the next is a pop. */
  const running: Run[] = [];
  let submitted = 0;
  while (submitted < jobs.length || running.length > 0) {
    const nowMs = Math.min(jobs[submitted]?.submittedAtMs ?? Infinity, running.at(-1)?.endedAtMs ?? Infinity);
    for (let run = running.at(-1); run?.endedAtMs === nowMs; run = running.at(-1)) {
      policy.finish(run.job, nowMs);
      running.pop();
    }
    for (let job = jobs[submitted]; job?.submittedAtMs === nowMs; job = jobs[++submitted]) policy.submit(job, nowMs);
    for (const job of policy.start(nowMs)) {
      const run = { job, startedAtMs: nowMs, endedAtMs: nowMs + job.durationMs };
      runs.push(run);
      running.splice(running.findLastIndex(({ endedAtMs }) => endedAtMs > run.endedAtMs) + 1, 0, run);
    }
  }
  if (runs.length < jobs.length) throw new Error(`${jobs.length - runs.length} jobs still wait on an empty cluster`);
  return runs;
}
