// What the sockets of people who watch a job or a job set are told.

import { CLOSE } from "../../protocol/frames.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { PAGE_ITEMS_MAX } from "../../protocol/limits.ts";
import type { EventPage } from "../../protocol/queue.ts";
import { type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import { tags } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import type { JobSet } from "../storage/job-sets.ts";
import { fileStateOfAttempt } from "./file-states.ts";
import { JobViewer } from "./jobs.ts";

/** Everybody who watches a job gets the same message, so it hides the values of `env`. */
export function watchersViewer(cluster: Parts<"stores" | "scheduling" | "step">): JobViewer {
  return new JobViewer(cluster, () => false);
}

export function eventPageOf({ stores }: Parts<"stores">, set: JobSet, afterSeq: number): EventPage {
  return {
    events: stores.jobSets.eventsAfter(set, afterSeq, PAGE_ITEMS_MAX),
    counts: set.counts,
    lastSeq: set.lastSeq,
  };
}

export function notifyWatchers(
  cluster: Parts<"host" | "stores" | "scheduling" | "step">,
  changedSets: { set: JobSet; seqBefore: number }[],
): void {
  const { host, step } = cluster;
  const { outbox } = step;
  for (const job of step.changedJobs.values()) {
    if (host.hasSockets(tags.job(job.id))) outbox.publish(tags.job(job.id), () => watchersViewer(cluster).view(job));
  }
  for (const { set, seqBefore } of changedSets) {
    if (!host.hasSockets(tags.jobSet(set.id))) continue;
    for (let seq = seqBefore; seq < set.lastSeq; seq += PAGE_ITEMS_MAX)
      outbox.publish(tags.jobSet(set.id), eventPageOf(cluster, set, seq));
  }
  notifyFileWatchers(cluster);
}

/** A lost worker's files stop being pending with no change to any job, so those who wait for files must look again. */
export function reconnectFileWatchers({ step }: Parts<"step">): void {
  step.outbox.close(tags.files, CLOSE.retry, "a worker has gone; connect again");
}

/** This is no event of the set, so it writes no row, and reaches only the sockets that asked. */
function notifyFileWatchers(cluster: Parts<"host" | "stores" | "scheduling" | "step">): void {
  const { host, scheduling, step } = cluster;
  for (const { id } of step.storedJobs.values()) {
    const tag = tags.filesOf(tags.job(id));
    const job = host.hasSockets(tag) && scheduling.findJob(id);
    if (job) step.outbox.publish(tag, () => watchersViewer(cluster).view(job));
  }
  const touched = new Map([...step.changedJobs, ...step.storedJobs]).values();
  for (const [setId, jobs] of Map.groupBy(touched, ({ jobSetId }) => jobSetId)) {
    const tag = tags.filesOf(tags.jobSet(setId));
    if (setId === NO_JOB_SET || !host.hasSockets(tag)) continue;
    const latestOf = (id: number) => (step.storedJobs.has(id) ? scheduling.findJob(id) : step.changedJobs.get(id));
    const settledIds = jobs.map(({ id }) => id).filter((id) => isSettled(cluster, latestOf(id)));
    if (settledIds.length > 0) step.outbox.publish(tag, { settledIds });
  }
}

/** Whether it has ended, and neither its log nor its outputs are pending. */
function isSettled(cluster: Parts<"stores" | "scheduling">, job: Job | undefined): boolean {
  if (!job || !hasEnded(job.state)) return false;
  return (["log", "outputs"] as const).every(
    (file) => fileStateOfAttempt(cluster, job, job.attempt, file) !== "pending",
  );
}
