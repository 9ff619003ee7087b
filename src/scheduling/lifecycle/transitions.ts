// A job's transitions. Each returns the next job, or the same object when the event changes nothing,
// which is what makes repeated and stale frames harmless.

import type { Reason } from "../../protocol/fields.ts";
import type { AttemptRef, Exit } from "../../protocol/frames.ts";
import type { GpuUsage } from "../../protocol/job.ts";
import { hasEnded, isLive } from "../../protocol/job-states.ts";
import { mayUseSharedDir, nextSourcesOf, ownSourcesOf, type SharedDirUse } from "../model/checkpoints.ts";
import {
  type Attempt,
  isAttemptOf,
  isOpen,
  type Job,
  type Placement,
  startAtMsOf,
  withHistoryItem,
} from "../model/job.ts";
import type { Assignment } from "../model/worker.ts";
import { leaseSecondsOf } from "./lease.ts";
import { conclude, describeExitCode, judge, LEADER_FINISHED, REQUEUED } from "./verdicts.ts";

const FAILED_WORKERS_MAX = 8;
/** About what one rank of one attempt takes in storage, without its log. */
const PLACEMENT_BYTES = 500;

export type Submission = Pick<
  Job,
  | "id"
  | "owner"
  | "queue"
  | "jobSetId"
  | "spec"
  | "inputs"
  | "resumed"
  | "setDependencies"
  | "timeLimitSeconds"
  | "unmetDependencies"
  | "openAlternatives"
>;

export function createJob(submission: Submission, nowMs: number): Job {
  const job: Job = {
    ...submission,
    priority: submission.spec.priority,
    state: "queued",
    isHeld: submission.spec.held ?? false,
    isCancelled: false,
    notBeforeMs: null,
    retriesUsed: 0,
    attempt: null,
    reason: null,
    submittedAtMs: nowMs,
    finishedAtMs: null,
  };
  return awaitStartTime(job, nowMs);
}

export interface AcceptedOffer extends Pick<Attempt, "nonce" | "master" | "offeredAtMs" | "mustRunByMs"> {
  assignments: (Assignment & { workerName: string; sharedDirUse?: SharedDirUse })[];
}

export function beginAttempt(job: Job, { assignments, ...offer }: AcceptedOffer, nowMs: number): Job {
  const sources = nextSourcesOf(job);
  const placements = assignments.map(
    ({ sharedDirUse, ...assignment }, rank): Placement => ({
      ...assignment,
      ...(mayUseSharedDir(sources, rank) && sharedDirUse),
      state: "starting",
      isUnreachable: false,
      exitCode: null,
      finishedAtMs: null,
      log: "worker",
      outputs: job.spec.outputs?.length ? "worker" : undefined,
    }),
  );
  const attempt: Attempt = {
    number: (job.attempt?.number ?? 0) + 1,
    ...offer,
    placements,
    earlierCheckpoints: ownSourcesOf(job),
    leaseSeconds: leaseSecondsOf(job),
    verdict: null,
    startedAtMs: nowMs,
    finishedAtMs: null,
  };
  return { ...job, state: "starting", attempt, steps: undefined };
}

/** One worker's part in one attempt. */
export interface Rank {
  ref: AttemptRef;
  workerId: string;
}

export function applyStarted(job: Job, rank: Rank, nowMs: number): Job {
  return changeRank(job, rank, nowMs, ({ state }) => (state === "starting" ? { state: "running" } : null));
}

export function applyUsage(job: Job, rank: Rank, usage: GpuUsage, nowMs: number): Job {
  return changeRank(job, rank, nowMs, () => ({ usage }));
}

export function applyReachability(job: Job, rank: Rank, isUnreachable: boolean, nowMs: number): Job {
  return changeRank(job, rank, nowMs, (was) => (was.isUnreachable === isUnreachable ? null : { isUnreachable }));
}

/** `agoMs` is how long the report was delayed, for which the job is not charged. */
export function applyExit(job: Job, rank: Rank, exit: Exit, nowMs: number, agoMs = 0): Job {
  const failure = exit.failure ?? (exit.exitCode === 0 ? null : describeExitCode(exit.exitCode));
  const wasReleased = job.attempt?.verdict?.reason.code === LEADER_FINISHED.code;
  const change = (placement: Placement): Partial<Placement> => ({
    state: failure === null || wasReleased ? "succeeded" : job.attempt?.verdict ? "cancelled" : "failed",
    exitCode: exit.exitCode,
    finishedAtMs: Math.max(nowMs - agoMs, job.attempt?.startedAtMs ?? 0),
    isUnreachable: false,
    log: exit.log === undefined ? placement.log : { inline: exit.log },
    usage: exit.usage ?? placement.usage,
    outputs: exit.neverRan ? undefined : placement.outputs,
    checkpoints: checkpointsLeftBy(job, placement, exit),
  });
  const changed = changeRank(job, rank, nowMs, change, failure);
  if (changed === job) return job;
  const isUsual = job.attempt?.number === 1 && job.spec.nodes === 1;
  const bytes = (exit.log?.length ?? 0) + (isUsual ? 0 : PLACEMENT_BYTES);
  const exited = bytes === 0 ? changed : { ...changed, attemptBytes: (job.attemptBytes ?? 0) + bytes };
  const isToAvoid = exit.hasNoCheckpoints && failure?.code === "exit_code" && !job.attempt?.verdict;
  if (!(isToAvoid || job.failedOn)) return exited;
  const others = job.failedOn?.filter((id) => id !== rank.workerId) ?? [];
  return { ...exited, failedOn: isToAvoid ? [...others, rank.workerId].slice(-FAILED_WORKERS_MAX) : others };
}

export function applyLoss(job: Job, rank: Rank, message: string, nowMs: number): Job {
  const lost = { state: "failed", isUnreachable: false, isGivenUp: true, finishedAtMs: nowMs } as const;
  const change = (placement: Placement) => ({ ...lost, checkpoints: checkpointsLeftBy(job, placement) });
  return changeRank(job, rank, nowMs, change, { code: "worker_lost", message });
}

function checkpointsLeftBy(job: Job, { state, hasSharedDir }: Placement, exit?: Exit): Placement["checkpoints"] {
  // A rank that was cut off before it had fetched may have only older checkpoints in its folder.
  const wasFetching = state === "starting" && (exit?.exitCode ?? null) === null && job.attempt?.earlierCheckpoints;
  if (exit?.neverRan || wasFetching) return "untouched";
  if (hasSharedDir || exit?.hasNoCheckpoints === undefined) return undefined;
  return exit.hasNoCheckpoints ? "none" : "some";
}

/** Logs and outputs can arrive after their attempt has ended, even after the next has begun. */
export function applyStored<File extends "log" | "outputs">(
  attempt: Attempt,
  workerId: string,
  file: File,
  place: Placement[File],
): Attempt {
  const rank = attempt.placements.findIndex((each) => each.workerId === workerId && each[file] === "worker");
  const placement = attempt.placements[rank];
  return placement
    ? { ...attempt, placements: attempt.placements.with(rank, { ...placement, [file]: place }) }
    : attempt;
}

/** Call when `notBeforeMs` has come. The job may have been given a later start time during its backoff. */
export function endBackoff(job: Job): Job {
  return awaitStartTime(withoutDelay(job), job.notBeforeMs ?? 0);
}

/** A backoff that is under way runs to its end. */
export function withStartAt(job: Job, startAtMs: number | null, nowMs: number): Job {
  const isInBackoff = job.notBeforeMs !== null && !job.waitsForStartTime;
  return isInBackoff ? { ...job, startAtMs } : awaitStartTime({ ...withoutDelay(job), startAtMs }, nowMs);
}

function awaitStartTime(job: Job, nowMs: number): Job {
  const startAtMs = startAtMsOf(job);
  return startAtMs !== null && startAtMs > nowMs ? { ...job, notBeforeMs: startAtMs, waitsForStartTime: true } : job;
}

function withoutDelay(job: Job): Job {
  return { ...job, notBeforeMs: null, waitsForStartTime: undefined, waitsForBudget: undefined };
}

export function waitForBudget(job: Job, untilMs: number): Job {
  return { ...job, notBeforeMs: untilMs, waitsForStartTime: undefined, waitsForBudget: true };
}

export function extend(job: Job, timeLimitSeconds: number): Job {
  const attempt = job.attempt && isLive(job.state) ? { ...job.attempt, isExtended: true as const } : job.attempt;
  return { ...job, timeLimitSeconds, attempt };
}

export function cancel(job: Job, reason: Reason, nowMs: number): Job {
  if (hasEnded(job.state) || job.isCancelled) return job;
  const cancelled = { ...job, isCancelled: true, reason };
  if (!job.attempt || job.state === "queued") {
    return { ...withoutDelay(cancelled), state: "cancelled", finishedAtMs: nowMs };
  }
  return deriveState(cancelled, { ...job.attempt, verdict: job.attempt.verdict ?? { reason, rank: null } }, nowMs);
}

export function cancelledBy(person: string): Reason {
  return { code: "cancelled", message: `cancelled by ${person}` };
}

export function preempt(job: Job, preemptedBy: number, nowMs: number): Job {
  if (!job.attempt || !isLive(job.state) || job.attempt.verdict) return job;
  const reason = { code: "preempted", message: `preempted to make room for job ${preemptedBy}` };
  return deriveState(job, { ...job.attempt, verdict: { reason, rank: null, preemptedBy } }, nowMs);
}

/** Stops the attempt, and queues the job again however the attempt then ends. Only a cancel overrides it. */
export function requeue(job: Job, message: string, nowMs: number): Job {
  const { attempt } = job;
  if (!attempt || !isLive(job.state) || job.isCancelled || attempt.verdict?.reason.code === REQUEUED) return job;
  const reason = { code: REQUEUED, message };
  const verdict = { ...attempt.verdict, reason, rank: null };
  return deriveState(withHistoryItem(job, reason, nowMs), { ...attempt, verdict }, nowMs);
}

/** Queues an ended job again under the same id, so that it finds its checkpoints. */
export function revive(job: Job, unmetDependencies: number, nowMs: number): Job {
  const fresh = {
    isCancelled: false,
    isHeld: false,
    retriesUsed: 0,
    reason: null,
    finishedAtMs: null,
    queuedAtMs: nowMs,
  };
  return awaitStartTime(
    { ...job, ...fresh, state: "queued", unmetDependencies, requeuesInARow: undefined, preemptionsInARow: undefined },
    nowMs,
  );
}

/** The cluster that was backed up may have run the job to its end, or again. So it is neither started nor queued here. */
export function markAsFromBackup(job: Job): Job {
  if (!job.attempt) return job;
  // A rank that counts as starting would be sent its order again.
  const placements = job.attempt.placements.map(
    (placement): Placement => (placement.state === "starting" ? { ...placement, state: "running" } : placement),
  );
  return { ...job, attempt: { ...job.attempt, placements, isFromBackup: true } };
}

function changeRank(
  job: Job,
  { ref, workerId }: Rank,
  nowMs: number,
  change: (placement: Placement) => Partial<Placement> | null,
  failure: Reason | null = null,
): Job {
  const { attempt } = job;
  // A worker that was given up may report after its replacement has started.
  if (!isAttemptOf(ref, attempt)) return job;
  const rank = attempt.placements.findIndex((each) => each.workerId === workerId && isOpen(each));
  const placement = attempt.placements[rank];
  const changed = placement && change(placement);
  if (!changed) return job;
  const placements = attempt.placements.with(rank, { ...placement, ...changed });
  const verdict = judge(job, { ...attempt, placements }, rank, failure);
  return deriveState(job, { ...attempt, placements, verdict }, nowMs);
}

/** Derives the job's state from its attempt. */
function deriveState(job: Job, attempt: Attempt, nowMs: number): Job {
  const open = attempt.placements.filter(isOpen);
  if (open.length === 0) return conclude(job, { ...attempt, finishedAtMs: nowMs }, nowMs);
  if (attempt.verdict) return { ...job, attempt, state: "stopping" };
  if (open.some(({ isUnreachable }) => isUnreachable)) return { ...job, attempt, state: "unreachable" };
  if (open.some(({ state }) => state === "starting")) return { ...job, attempt, state: "starting" };
  return { ...job, attempt: { ...attempt, runningAtMs: attempt.runningAtMs ?? nowMs }, state: "running" };
}
