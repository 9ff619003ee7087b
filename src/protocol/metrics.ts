// What a job writes to LABQ_METRICS: the last values, which are kept with the job, and the limits of the series.

import * as z from "zod";
import { boundedRecord, jsonBytesOf, withinBytes } from "./fields.ts";
import { KIB, MIB } from "./limits.ts";

/** An agent that has it answers `askMetrics` and `serveMetrics`. No job needs it. */
export const METRICS_FEATURE = "metrics";

export const METRICS_MAX = 200;
export const METRIC_TEXT_LENGTH_MAX = 200;
export const METRICS_BYTES_MAX = 10 * KIB;
export const METRIC_LINE_BYTES_MAX = 64 * KIB;
export const SERIES_BYTES_MAX = 64 * MIB;
/** Each attempt takes a few calls to R2, and one request may make only 1,000. */
export const SERIES_ATTEMPTS_MAX = 200;

const text = z.string().max(METRIC_TEXT_LENGTH_MAX);
const metricValue = z.union([z.number(), text, z.boolean(), z.null()]);
export const metricValues = z.record(z.string(), metricValue);

/** What an agent knows of one attempt's metrics. */
export const metricsSummary = z.object({
  values: withinBytes(boundedRecord(text, metricValue, METRICS_MAX), METRICS_BYTES_MAX),
  skippedLines: z.int().min(0),
  warnings: z.array(text).max(4),
});

export type MetricValue = z.infer<typeof metricValue>;
export type MetricValues = z.infer<typeof metricValues>;
export type MetricsSummary = z.infer<typeof metricsSummary>;

/** As long as the longest number in JSON, so that a name which has a number always has room for its next. */
const VALUE_BYTES_MIN = 25;

/** The last value of each name, within the limits. The names that come first get the room. */
export class LastValues {
  readonly #values = new Map<string, MetricValue>();
  #bytes = "{}".length;

  /** Takes as many of the values as fit. */
  constructor(values: MetricValues = {}) {
    for (const [name, value] of Object.entries(values)) this.set(name, value);
  }

  /** False if the value is not kept. The name then has none, since its earlier value is no longer the last. */
  set(name: string, value: unknown): boolean {
    const before = this.#values.get(name);
    if (typeof before === "number" && typeof value === "number" && Number.isFinite(value)) {
      this.#values.set(name, value);
      return true;
    }
    if (before !== undefined) this.#bytes -= bytesOf(name, before);
    const hasPlace = before !== undefined || this.#values.size < METRICS_MAX;
    const kept = hasPlace && name.length <= METRIC_TEXT_LENGTH_MAX && name !== "__proto__" ? keptOf(value) : undefined;
    if (kept === undefined || this.#bytes + bytesOf(name, kept) > METRICS_BYTES_MAX) {
      this.#values.delete(name);
      return false;
    }
    this.#bytes += bytesOf(name, kept);
    this.#values.set(name, kept);
    return true;
  }

  toJSON(): MetricValues {
    return Object.fromEntries(this.#values);
  }
}

/** An attempt's summary, with those of the earlier values that it has not replaced and that still fit. */
export function continuing(earlier: MetricValues | undefined, summary: MetricsSummary): MetricsSummary {
  if (!earlier) return summary;
  const values = new LastValues(summary.values);
  for (const [name, value] of Object.entries(earlier))
    if (!Object.hasOwn(summary.values, name)) values.set(name, value);
  return { ...summary, values: values.toJSON() };
}

/** The fields of a job's view. */
export function viewMetrics(summary: MetricsSummary | undefined) {
  return {
    metrics: summary?.values ?? {},
    metricsSkippedLines: summary?.skippedLines,
    metricsWarnings: summary?.warnings,
  };
}

/** Six significant digits, which are enough to compare runs by. */
export function formatMetric(value: MetricValue): string {
  return `${typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value}`;
}

function keptOf(value: unknown): MetricValue | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value === "string") return value.length <= METRIC_TEXT_LENGTH_MAX ? value : undefined;
  return value === null || typeof value === "boolean" ? value : undefined;
}

function bytesOf(name: string, value: MetricValue): number {
  const valueBytes = typeof value === "string" ? jsonBytesOf(value) : 0;
  return jsonBytesOf(name) + ":,".length + Math.max(VALUE_BYTES_MIN, valueBytes);
}
