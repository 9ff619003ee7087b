import type { Group } from "../model/backlog.ts";
import type { Worker } from "../model/worker.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import { allCardsFor } from "../placement/fit.ts";
import { milliGpusOf } from "../placement/packing.ts";
import type { SchedulingState } from "../state.ts";

/** A cap that a job counts against: its set's, in jobs, or its queue's, in thousandths of a card. */
export interface Quota {
  code: "max_parallel" | "max_gpus";
  /** The set's id, or the queue's name. */
  of: number | string;
  max: number;
  held: number;
  wanted: number;
}

/** `milliGpus` is what the job would hold. A share's is known only once its card is. */
export function quotasOf(state: SchedulingState, group: Group, milliGpus?: number): Quota[] {
  const { parallelLimit, queue, shape } = group;
  const quotas = parallelLimit ? [setQuotaOf(state, parallelLimit)] : [];
  const { maxGpus } = state.policyOf(queue).settings;
  if (maxGpus !== null && !shape.isPreemptible && (shape.gpus > 0 || shape.isExclusive)) {
    const held = state.fleet.totalsOf(queue).firmMilliGpus;
    const wanted = milliGpus ?? milliGpusRangeOf(state, group).least;
    if (wanted > 0) quotas.push({ code: "max_gpus", of: queue, max: Math.round(maxGpus * 1000), held, wanted });
  }
  return quotas;
}

export function setQuotaOf({ fleet }: SchedulingState, { jobSetId, max }: NonNullable<Group["parallelLimit"]>): Quota {
  return { code: "max_parallel", of: jobSetId, max, held: fleet.jobsPlacedOfSet(jobSetId), wanted: 1 };
}

export function isExceeded({ held, wanted, max }: Quota): boolean {
  return held + wanted > max;
}

/** The quota, if any, that keeps the job waiting whatever room there is. */
export function findLimit(state: SchedulingState, group: Group, milliGpus?: number): Quota | undefined {
  return quotasOf(state, group, milliGpus).find(isExceeded);
}

/**
 * An exclusive job holds all of a worker's cards, so its quota rules out some workers. Those that the quota allows now,
 * or if there are none, those that it will allow once the queue's jobs have ended.
 */
export function affordableWorkers(state: SchedulingState, group: Group, workers: Worker[]): Worker[] {
  if (!group.shape.isExclusive) return workers;
  const quota = quotasOf(state, group, 1).find(({ code }) => code === "max_gpus");
  if (!quota) return workers;
  const within = (room: number) => (worker: Worker) => wholeMilliGpusOf(group, worker) <= Math.max(0, room);
  const isAnyNow =
    eligibleWorkers(state.fleet, group).filter(within(quota.max - quota.held)).length >= group.shape.nodes;
  return workers.filter(within(isAnyNow ? quota.max - quota.held : quota.max));
}

function wholeMilliGpusOf({ shape }: Group, { record }: Worker): number {
  return allCardsFor(shape, record).length * 1000 * shape.nodes;
}

/** What a job would hold. A share is a larger part of a smaller card. */
export function milliGpusRangeOf({ fleet }: SchedulingState, group: Group): { least: number; most: number } {
  const { shape } = group;
  const count = shape.gpus * shape.nodes;
  if (shape.isExclusive) {
    const amounts = eligibleWorkers(fleet, group).map((worker) => wholeMilliGpusOf(group, worker));
    const sorted = amounts.sort((a, b) => a - b);
    return { least: sorted[shape.nodes - 1] ?? count * 1000, most: sorted.at(-1) ?? count * 1000 };
  }
  if (shape.vramMiB === 0) return { least: count * 1000, most: count * 1000 };
  let [least, most] = [1000, 0];
  for (const { record } of eligibleWorkers(fleet, group)) {
    for (const card of record.condition.cards) {
      const milliGpus = Math.min(1000, milliGpusOf(shape, card));
      [least, most] = [Math.min(least, milliGpus), Math.max(most, milliGpus)];
    }
  }
  return { least: count * least, most: count * most };
}
