// A set's jobs in the order of one metric.

import type { JobView } from "../../src/protocol/job.ts";
import { formatMetric, type MetricValue } from "../../src/protocol/metrics.ts";
import { shorten } from "../terminal/output.ts";
import type { Cell } from "../terminal/table.ts";

export const METRIC_COLUMNS_MAX = 12;
const TEXT_LENGTH_MAX = 40;

/** Jobs without a value go last in either direction, so that a run whose loss became NaN is never the best. */
export function rankBy(jobs: JobView[], metric: string, isDescending: boolean): JobView[] {
  const kindOf = (value: MetricValue) => (value === null ? 2 : typeof value === "string" ? 1 : 0);
  return jobs.toSorted((one, other) => {
    const [a, b] = [sortKeyOf(one, metric), sortKeyOf(other, metric)];
    const order = a === null || b === null || a === b ? 0 : a < b ? -1 : 1;
    return kindOf(a) - kindOf(b) || (isDescending ? -order : order) || one.id - other.id;
  });
}

/** A script may have put a number in quotes, and as text "10" would come before "9". */
function sortKeyOf({ metrics }: JobView, metric: string): MetricValue {
  const value = entryOf(metrics, metric) ?? null;
  return typeof value === "string" && value.trim() !== "" && Number.isFinite(Number(value)) ? Number(value) : value;
}

export function metricNamesOf(jobs: JobView[]): string[] {
  return [...new Set(jobs.flatMap(({ metrics = {} }) => Object.keys(metrics)))];
}

/** A header, and a row for each job with its labels and these metrics. */
export function rankingRows(jobs: JobView[], metrics: string[]): Cell[][] {
  const labels = [...new Set(jobs.flatMap(({ spec }) => Object.keys(spec.labels ?? {})))];
  const cellOf = (value: MetricValue | undefined) =>
    value === undefined ? null : shorten(formatMetric(value), TEXT_LENGTH_MAX);
  return [
    ["ID", "STATE", ...labels, ...metrics.map((name) => (labels.includes(name) ? `metric_${name}` : name))],
    ...jobs.map((job) => [
      job.id,
      job.state,
      ...labels.map((name) => cellOf(entryOf(job.spec.labels, name))),
      ...metrics.map((name) => cellOf(entryOf(job.metrics, name))),
    ]),
  ];
}

/** A name such as `constructor` must not find what every object inherits. */
function entryOf<Value>(record: Record<string, Value> | undefined, name: string): Value | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}
