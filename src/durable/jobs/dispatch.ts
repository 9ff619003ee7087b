// Offer, accept, start.

import type { FrameOf } from "../../protocol/frames.ts";
import { beginAttempt, cancel, preempt } from "../../scheduling/lifecycle/transitions.ts";
import { sharedDirUseOf } from "../../scheduling/model/checkpoints.ts";
import type { Worker } from "../../scheduling/model/worker.ts";
import { runPass } from "../../scheduling/pass/pass.ts";
import type { Parts } from "../state/cluster.ts";

const OVERFLOWED_JOBS_PER_PASS_MAX = 100;

export function dispatch({
  scheduling,
  offers,
  jobWriter,
  step,
}: Parts<"scheduling" | "offers" | "jobWriter" | "step">): void {
  if (offers.areTooMany) return;
  const hasMoreToLineUp = lineUpOverflowed({ scheduling, jobWriter, step });
  const plan = runPass(scheduling, step.nowMs);
  if (hasMoreToLineUp) scheduling.backlog.hasChanged = true;
  if (!plan) return;
  for (const placing of plan.placings) offers.make(step, placing);
  for (const job of plan.movingToSetsLine.map((id) => scheduling.getJob(id)))
    jobWriter.save(step, job, { ...job, isInSetsLine: true });
  for (const { victimId, forJobId } of plan.preemptions) {
    const victim = scheduling.getJob(victimId);
    jobWriter.save(step, victim, preempt(victim, forJobId, step.nowMs));
  }
}

/** Gives lines to jobs that found none: those that have emptied, and the spare ones. Tells whether more jobs could follow. */
function lineUpOverflowed({ scheduling, jobWriter, step }: Parts<"scheduling" | "jobWriter" | "step">): boolean {
  let left = OVERFLOWED_JOBS_PER_PASS_MAX;
  // Moving a job that a bulk cancel is about to reach would double the cancel's writes.
  for (const id of scheduling.backlog.takeOverflowed((id) => !scheduling.isBeingCancelled(id))) {
    if (left-- === 0) return true;
    const job = scheduling.getJob(id);
    jobWriter.save(step, job, { ...job });
  }
  for (const id of scheduling.takeReviewed()) {
    if (left-- === 0) return true;
    const job = scheduling.getJob(id);
    if (scheduling.isRunnable(job) && !scheduling.isBeingCancelled(id)) jobWriter.save(step, job, { ...job });
  }
  return false;
}

export function onAccept(
  {
    stores,
    scheduling,
    offers,
    chores,
    jobWriter,
    workerWriter,
    step,
  }: Parts<"stores" | "scheduling" | "offers" | "chores" | "jobWriter" | "workerWriter" | "step">,
  worker: Worker,
  { nonce, masterPort }: FrameOf<"accept">,
): void {
  const offer = offers.find(nonce);
  if (!offer?.awaited.delete(worker.record.id)) return;
  if (offer.assignments.length > 1 && offer.assignments[0]?.workerId === worker.record.id) {
    const { address } = worker.record.inventory;
    if (address === null || masterPort === undefined) {
      workerWriter.saveDeclining(worker, "it gave no address and port to lead a gang");
      return;
    }
    offer.master = { address, port: masterPort };
  }
  if (offer.awaited.size > 0) return;

  const job = scheduling.getJob(offer.entry.id);
  const cancelled = chores.pendingCancelOf(job);
  if (cancelled) {
    jobWriter.save(step, job, cancel(job, cancelled, step.nowMs));
    return;
  }
  offers.close(offer);
  const assignments = offer.assignments.map((assignment) => {
    const record = scheduling.fleet.workers.get(assignment.workerId)?.record;
    const sharedDirUse = record && sharedDirUseOf(record, job.spec, stores.clusterId);
    return { ...assignment, workerName: record?.name ?? "", sharedDirUse };
  });
  const { master, madeAtMs: offeredAtMs, mustRunByMs } = offer;
  jobWriter.save(step, job, beginAttempt(job, { nonce, assignments, master, offeredAtMs, mustRunByMs }, step.nowMs));
}
