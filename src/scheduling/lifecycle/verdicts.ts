// How an attempt ends: which failure is to blame, and whether its job ends too or runs again.

import type { Reason } from "../../protocol/fields.ts";
import { PREPARATION_OVERRAN } from "../../protocol/frames.ts";
import type { Attempt, Job, Verdict } from "../model/job.ts";

const BACKOFF_FIRST_MS = 1000;
const BACKOFF_MS_MAX = 60_000;
/** A service has no last retry, so one that can never start must come to cost almost nothing. */
const SERVICE_BACKOFF_MS_MAX = 3_600_000;
/** A service, or a requeued or preempted job, that ran this long starts its backoff afresh. */
const HEALTHY_RUN_MS = 600_000;
const PREEMPTIONS_WITHOUT_BACKOFF = 3;
export const REQUEUED = "requeued";
/** Why the other ranks of a job with `leaderOnly` are stopped when rank 0 has succeeded. */
export const LEADER_FINISHED: Reason = {
  code: "finished",
  message: "rank 0 has finished, and the others are being stopped",
};

/** The attempt's verdict, now that this rank has changed. */
export function judge(job: Job, attempt: Attempt, rank: number, failure: Reason | null): Verdict | null {
  const { verdict, placements, startedAtMs } = attempt;
  const [leader] = placements;
  const hasCrashed = verdict?.reason.code === "exit_code";
  // When a machine dies, the other ranks crash long before its loss is known, so the loss replaces their verdict.
  if (failure?.code === "worker_lost" && hasCrashed) return blame(failure, rank, attempt);
  if (!job.spec.leaderOnly || !leader) return verdict ?? (failure && blame(failure, rank, attempt));

  if (failure?.code === "time_limit") {
    // Each rank keeps the limit by itself, and a leader whose steps were stopped first crashes on that.
    const leaderRanMs = (leader.finishedAtMs ?? 0) - startedAtMs;
    if (!verdict || (hasCrashed && leaderRanMs >= (job.timeLimitSeconds ?? 0) * 1000))
      return { reason: failure, rank: 0 };
  }
  if (verdict || failure) return verdict ?? (failure && blame(failure, rank, attempt));
  return leader.state === "succeeded" ? { reason: LEADER_FINISHED, rank: 0 } : null;
}

function blame(failure: Reason, rank: number, { placements }: Attempt): Verdict {
  const culprit = placements.length > 1 ? `rank ${rank} on ${placements[rank]?.workerName}: ` : "";
  return { reason: { code: failure.code, message: culprit + failure.message }, rank };
}

export function exitCodeOf({ placements, verdict, finishedAtMs }: Attempt): number | null {
  if (finishedAtMs === null) return null;
  return placements[verdict?.rank ?? 0]?.exitCode ?? null;
}

/** Call once every rank has ended. */
export function conclude(job: Job, attempt: Attempt, nowMs: number): Job {
  const next = afterAttempt(job, attempt, nowMs);
  if (!attempt.isFromBackup || !attempt.verdict || next.state !== "queued") return next;
  const { code, message } = attempt.verdict.reason;
  const why = `it was running at a backup and may have run since, so only "labq retry ${job.id}" starts it again`;
  return { ...job, attempt, state: "failed", reason: { code, message: `${message}; ${why}` }, finishedAtMs: nowMs };
}

function afterAttempt(job: Job, attempt: Attempt, nowMs: number): Job {
  const ended = { ...job, attempt, finishedAtMs: nowMs };
  if (job.isCancelled) return { ...ended, state: "cancelled" };
  if (attempt.verdict?.reason.code === REQUEUED) return afterRequeue(job, attempt, nowMs);
  if (!attempt.verdict || hasSucceeded(job, attempt)) {
    return { ...ended, attempt: { ...attempt, verdict: null }, state: "succeeded" };
  }
  const { reason } = attempt.verdict;
  const requeued: Job = { ...job, attempt, state: "queued", queuedAtMs: nowMs };
  if (reason.code === PREPARATION_OVERRAN) return requeued;
  if (job.spec.preemptible && reason.code === "worker_lost") return requeued;
  if (job.spec.preemptible && reason.code === "preempted") return afterPreemption(requeued, attempt, nowMs);
  // A service is restarted after any failure except its time limit, which is how its owner makes it end.
  const isService = job.spec.type === "service";
  if (isService ? reason.code === "time_limit" : job.retriesUsed >= job.spec.retries)
    return { ...ended, state: "failed", reason };
  const retriesUsed = isService && nowMs - attempt.startedAtMs > HEALTHY_RUN_MS ? 0 : job.retriesUsed;
  const backoffMs = Math.min(BACKOFF_FIRST_MS * 2 ** retriesUsed, isService ? SERVICE_BACKOFF_MS_MAX : BACKOFF_MS_MAX);
  return { ...requeued, retriesUsed: retriesUsed + 1, notBeforeMs: nowMs + backoffMs };
}

/** A verdict does not rule out success: the job may have finished before a preemption reached it. */
function hasSucceeded({ spec }: Job, { placements, verdict }: Attempt): boolean {
  const isLeaderEnough = spec.leaderOnly && [LEADER_FINISHED.code, "preempted"].includes(verdict?.reason.code ?? "");
  return (isLeaderEnough ? placements.slice(0, 1) : placements).every(({ state }) => state === "succeeded");
}

/** The first requeue is at once. Those that follow soon back off, which also subjects them to the write budget. */
function afterRequeue(job: Job, attempt: Attempt, nowMs: number): Job {
  const earlier = nowMs - attempt.startedAtMs > HEALTHY_RUN_MS ? 0 : (job.requeuesInARow ?? 0);
  const notBeforeMs = earlier === 0 ? null : nowMs + Math.min(BACKOFF_FIRST_MS * 2 ** (earlier - 1), BACKOFF_MS_MAX);
  return { ...job, attempt, state: "queued", queuedAtMs: nowMs, requeuesInARow: earlier + 1, notBeforeMs };
}

/**
 * A stream of short, urgent jobs can preempt a job as fast as it starts, at a cost in rows each time. So its starts
 * are spaced out. The backoff counts from the start, so a job that got to work never waits.
 */
function afterPreemption(job: Job, attempt: Attempt, nowMs: number): Job {
  const earlier = nowMs - attempt.startedAtMs > HEALTHY_RUN_MS ? 0 : (job.preemptionsInARow ?? 0);
  const doublings = earlier - PREEMPTIONS_WITHOUT_BACKOFF;
  const atMs = attempt.startedAtMs + Math.min(BACKOFF_FIRST_MS * 2 ** doublings, BACKOFF_MS_MAX);
  return { ...job, preemptionsInARow: earlier + 1, notBeforeMs: doublings >= 0 && atMs > nowMs ? atMs : null };
}

const EXIT_CODE_HINTS: Record<number, string> = {
  126: "a program could not be run",
  127: "a program was not found",
  134: "SIGABRT",
  137: "SIGKILL, which the kernel sends when memory runs out",
  139: "SIGSEGV",
  143: "SIGTERM",
};

export function describeExitCode(exitCode: number | null): Reason {
  const hint = EXIT_CODE_HINTS[exitCode ?? 0];
  return { code: "exit_code", message: `exited with code ${exitCode}${hint ? ` (${hint})` : ""}` };
}
