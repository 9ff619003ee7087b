// An array's tasks that have not started are shown as one row, such as 12_[4-9%2].

import type { ListedJob } from "./jobs.ts";
import type { Reference } from "./references.ts";

/**
 * Tasks are folded only if they wait, and alike. The row is the first of them.
 * Where `references` pick tasks out of an array, one alone is shown as 12_3, and several without the array's %N.
 */
export function foldArrays(jobs: ListedJob[], references: Reference[]): ListedJob[] {
  const namedWhole = new Set(references.flatMap(({ id, ranges }) => (ranges ? [] : id)));
  return foldAlike(jobs).map((job) => {
    if (!job.array || !job.indexes || references.length === 0 || namedWhole.has(job.array.id)) return job;
    return job.indexes.length === 1 ? { ...job, indexes: undefined } : { ...job, maxParallel: undefined };
  });
}

function foldAlike(jobs: ListedJob[]): ListedJob[] {
  const folded = new Map<string, number[]>();
  return jobs.flatMap((job) => {
    const { array, state, reason, name, priority, timeLimitSeconds, notBeforeMs, restarts } = job;
    if (!array || state !== "queued" || restarts) return job;
    const key = [array.id, reason, priority, timeLimitSeconds, notBeforeMs, name].join();
    const indexes = folded.get(key) ?? [];
    folded.set(key, indexes);
    return indexes.push(array.index) === 1 ? { ...job, indexes } : [];
  });
}

/** Such as 12, 12_3 or 12_[4-9%2]. */
export function labelOf(job: ListedJob): string {
  if (!job.array) return `${job.id}`;
  return job.indexes ? `${job.array.id}_[${indexesOf(job)}]` : `${job.array.id}_${job.array.index}`;
}

export function indexesOf({ array, indexes, maxParallel }: ListedJob): string | undefined {
  if (!indexes) return array && `${array.index}`;
  return formatIndexes(indexes.toSorted((a, b) => a - b)) + (maxParallel ? `%${maxParallel}` : "");
}

const STEPPED_INDEXES_MIN = 6;

function formatIndexes(indexes: number[]): string {
  const [first = 0, second = 0] = indexes;
  const step = second - first;
  if (indexes.length >= STEPPED_INDEXES_MIN && step > 1 && indexes.every((index, at) => index === first + at * step))
    return `${first}-${indexes.at(-1)}:${step}`;
  const ranges: [first: number, last: number][] = [];
  for (const index of indexes) {
    const range = ranges.at(-1);
    if (range?.[1] === index - 1) range[1] = index;
    else ranges.push([index, index]);
  }
  return ranges.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(",");
}
