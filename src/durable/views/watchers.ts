// What the sockets of people who watch a job or a job set are told.

import { PAGE_ITEMS_MAX } from "../../protocol/limits.ts";
import type { EventPage } from "../../protocol/queue.ts";
import { tags } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import type { JobSet } from "../storage/job-sets.ts";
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
}
