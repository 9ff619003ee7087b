// A set's jobs in the order of one value.

import type { JobView } from "../protocol/job.ts";
import type { MetricValue } from "../protocol/metrics.ts";

/** Jobs without a value go last in either direction, so that a run whose loss became NaN is never the best. */
export function rankBy(
  jobs: JobView[],
  read: (job: JobView) => MetricValue | undefined,
  isDescending: boolean,
): JobView[] {
  const kindOf = (value: MetricValue) => (value === null ? 2 : typeof value === "string" ? 1 : 0);
  return jobs.toSorted((one, other) => {
    const [a, b] = [sortKeyOf(read(one)), sortKeyOf(read(other))];
    const order = a === null || b === null || a === b ? 0 : a < b ? -1 : 1;
    return kindOf(a) - kindOf(b) || (isDescending ? -order : order) || one.id - other.id;
  });
}

/** A script may have put a number in quotes, and as text "10" would come before "9". */
function sortKeyOf(value: MetricValue = null): MetricValue {
  return typeof value === "string" && value.trim() !== "" && Number.isFinite(Number(value)) ? Number(value) : value;
}

export function metricNamesOf(jobs: JobView[]): string[] {
  return [...new Set(jobs.flatMap(({ metrics = {} }) => Object.keys(metrics)))];
}

export function labelNamesOf(jobs: JobView[]): string[] {
  return [...new Set(jobs.flatMap(({ spec }) => Object.keys(spec.labels ?? {})))];
}

/** A name such as `constructor` must not find what every object inherits. */
export function entryOf<Value>(record: Record<string, Value> | undefined, name: string): Value | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}
