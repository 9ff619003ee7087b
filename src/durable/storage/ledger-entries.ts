// What the ledger keeps of a Slurm job.

import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import { gpusOf } from "../../protocol/job-spec.ts";
import { isLive } from "../../protocol/job-states.ts";
import { MIB_PER_GB } from "../../protocol/limits.ts";
import type { SlurmJob } from "../../protocol/slurm/job.ts";
import type { Submission, Task } from "../../protocol/slurm/ledger.ts";
import { exitCodeOf } from "../../scheduling/lifecycle/verdicts.ts";
import { type Attempt, attemptEndMsOf, endedAtMsOf, isReady, type Job } from "../../scheduling/model/job.ts";

const COMMAND_LENGTH_MAX = 1024;
/** With ids of 15 digits, they still fit the field's 1,024 characters. */
const CLAUSES_MAX = 32;
const SLURM_CONDITIONS = { success: "afterok", end: "afterany", failure: "afternotok", start: "after" };

/** Why a ready job waits changes with no change to the job. So its entry names its line, which is asked at a listing. */
export type Entry = Omit<Task, "notBefore" | "startedAt" | "finishedAt"> & {
  line?: number;
  notBeforeMs?: number;
  startedAtMs?: number;
  finishedAtMs?: number;
};

export type StoredSubmission = Omit<Submission, "submittedAt"> & { submittedAtMs: number };

/** `job` has its whole spec. */
export function submissionOf(job: Job, { bundle, array, ...slurm }: SlurmJob): StoredSubmission {
  const { spec } = job;
  return {
    ...slurm,
    owner: job.owner,
    queue: job.queue,
    jobSet: spec.jobSet,
    arrayId: array && (job.jobSetId || undefined),
    submittedAtMs: job.submittedAtMs,
    name: spec.name,
    command: slurm.kind === "script" ? [spec.command].flat().join(" ").slice(0, COMMAND_LENGTH_MAX) : undefined,
    workdir: spec.workdir,
    nodes: spec.nodes,
    cpus: spec.cpus,
    gpus: gpusOf(spec),
    memoryMiB: Math.ceil(spec.memoryGb * MIB_PER_GB),
    exclusive: spec.exclusive,
    onlyWorkers: spec.workers,
    excludeWorkers: spec.excludeWorkers,
    maxParallel: spec.maxParallel,
    priority: spec.priority,
    timeLimitSeconds: spec.timeLimitSeconds ?? null,
  };
}

/** A start that was reported only after the attempt had ended tells nothing of when it was. */
function runStartMsOf(run: Attempt): number {
  const { startedAtMs, runningAtMs = startedAtMs } = run;
  return runningAtMs > (attemptEndMsOf(run) ?? runningAtMs) ? startedAtMs : runningAtMs;
}

export function ledgerEntryOf(job: Job, submission: number, groupKey: string | null): Entry {
  const { id, state, spec, attempt, priority, timeLimitSeconds } = job;
  // The attempt of a job that was queued again is no longer the job's run.
  const run = attempt && state !== "queued" && attempt.finishedAtMs === job.finishedAtMs ? attempt : undefined;
  const reason = job.reason ?? run?.verdict?.reason;
  const cards = run?.placements.map(({ cardIds }) => cardIds);
  return {
    id,
    submission,
    index: spec.slurm?.array?.index,
    state,
    reason: state === "queued" ? waitOf(job) : reason?.code,
    line: groupKey === null ? undefined : lineNumberOf(groupKey),
    cancelledBy: reason?.code === "cancelled" ? /^cancelled by (\S+)/.exec(reason.message)?.[1] : undefined,
    notBeforeMs: job.notBeforeMs ?? undefined,
    startedAtMs: run && runStartMsOf(run),
    finishedAtMs: endedAtMsOf(job) ?? undefined,
    exitCode: (run && exitCodeOf(run)) ?? undefined,
    restarts: (attempt?.number ?? 0) - (run ? 1 : 0) || undefined,
    workers: run?.placements.map(({ workerName }) => workerName),
    cards: isLive(state) ? cards : undefined,
    allocatedGpus: cards?.flat().length || undefined,
    allocatedCpus:
      run?.placements.reduce((sum, { milliCpus = 0 }) => sum + Math.floor(milliCpus / 1000), 0) || undefined,
    steps: run && job.steps?.length ? [...job.steps] : undefined,
    name: job.name,
    maxParallel: job.maxParallel === null ? 0 : job.maxParallel,
    dependency: changedDependencyOf(job),
    priority: priority === spec.priority ? undefined : priority,
    timeLimitSeconds: timeLimitSeconds === (spec.timeLimitSeconds ?? null) ? undefined : timeLimitSeconds,
  };
}

/** In Slurm's words, where an array's id stands for its set. */
function changedDependencyOf({ dependencies, setDependencies = [] }: Job): string | undefined {
  if (!dependencies) return undefined;
  const clauses = DEPENDENCY_LISTS.flatMap(({ condition, ids }) => {
    const sets = setDependencies.filter((each) => each.condition === condition).map(({ id }) => id);
    return [...(dependencies[ids] ?? []), ...sets].map((id) => `${SLURM_CONDITIONS[condition]}:${id}`);
  });
  if (dependencies.singleton) clauses.push("singleton");
  return clauses.slice(0, CLAUSES_MAX).join(dependencies.anyDependency ? "?" : ",");
}

function waitOf(job: Job): string | undefined {
  if (isReady(job)) return undefined;
  if (job.isHeld) return "held";
  return job.unmetDependencies > 0 ? "dependency" : "start_time";
}

/** The FNV-1a hash of a line's key, which is long. Two lines with one hash only show the same reason. */
export function lineNumberOf(groupKey: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < groupKey.length; at++) hash = Math.imul(hash ^ groupKey.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}
