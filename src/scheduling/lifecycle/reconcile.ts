import { type AttemptRef, type FrameOf, keyOf } from "../../protocol/frames.ts";
import { type Job, openPlacementOn, refOf } from "../model/job.ts";
import type { WorkerRecord } from "../model/worker.ts";
import { applyLoss, applyReachability } from "./transitions.ts";

export interface Reconciliation {
  /** The next state of each job that the scheduler had on the worker. */
  jobs: Job[];
  /** What the worker runs and the scheduler has given up, or never heard of. */
  abandoned: AttemptRef[];
}

/**
 * Compares what the scheduler believes a worker runs with what its journal lists.
 * Afterwards each open placement on the worker is in the journal, or has certainly never run.
 */
export function reconcile(worker: WorkerRecord, jobs: Job[], hello: FrameOf<"hello">, nowMs: number): Reconciliation {
  const listed = new Map(hello.attempts.map((attempt) => [keyOf(attempt.ref), attempt]));
  const expected = new Set<string>();
  // The journal is not synced to disk, so after a reboot an attempt that it lacks may still have run.
  const hasRebooted = hello.bootId !== worker.bootId;

  const next = jobs.map((job) => {
    const placement = openPlacementOn(job, worker.id);
    if (!job.attempt || !placement) return job;
    const rank = { ref: refOf(job.id, job.attempt), workerId: worker.id };
    expected.add(keyOf(rank.ref));
    const startNeverArrived = placement.state === "starting" && !hasRebooted;
    // An attempt that still runs has had no successor, whatever has happened since a backup.
    if (job.attempt.isFromBackup && listed.get(keyOf(rank.ref))?.hasExited === false)
      return applyReachability({ ...job, attempt: { ...job.attempt, isFromBackup: undefined } }, rank, false, nowMs);
    if (listed.has(keyOf(rank.ref)) || startNeverArrived) return applyReachability(job, rank, false, nowMs);
    return applyLoss(job, rank, `${worker.name} ${hasRebooted ? "rebooted" : "has no record of the attempt"}`, nowMs);
  });

  const abandoned = hello.attempts.filter(({ ref, hasExited }) => !hasExited && !expected.has(keyOf(ref)));
  return { jobs: next, abandoned: abandoned.map(({ ref }) => ref) };
}
