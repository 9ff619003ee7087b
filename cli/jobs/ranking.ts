// A set's jobs as a table of labels and metrics.

import { entryOf, labelNamesOf } from "../../src/client/ranking.ts";
import type { JobView } from "../../src/protocol/job.ts";
import { formatMetric, type MetricValue } from "../../src/protocol/metrics.ts";
import { shorten } from "../terminal/output.ts";
import type { Cell } from "../terminal/table.ts";

export const METRIC_COLUMNS_MAX = 12;
const TEXT_LENGTH_MAX = 40;

/** A header, and a row for each job with its labels and these metrics. */
export function rankingRows(jobs: JobView[], metrics: string[]): Cell[][] {
  const labels = labelNamesOf(jobs);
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
