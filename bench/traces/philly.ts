// A job list in the form of the adaptdl extract of Microsoft's Philly trace.
import { type Row, readRows } from "./csv.ts";

export interface TraceJob {
  /** From 1, in order of submission. */
  id: number;
  queue: string;
  /** From the first submission. */
  submittedAtMs: number;
  durationMs: number;
  gpus: number;
}

export function readJobs(file: string): TraceJob[] {
  const jobs = readRows(file, ["timestamp", "duration", "num_gpus"])
    .map((row) => ({
      queue: row.text("cluster") || "default",
      submittedAtMs: timestampOf(row),
      durationMs: Math.round(row.number("duration", { isWhole: false }) * 1000),
      gpus: row.number("num_gpus", { min: 1 }),
    }))
    .sort((a, b) => a.submittedAtMs - b.submittedAtMs);
  const firstMs = jobs[0]?.submittedAtMs ?? 0;
  return jobs.map((job, index) => ({ ...job, id: index + 1, submittedAtMs: job.submittedAtMs - firstMs }));
}

/** Read as UTC, so that the result does not depend on where it is run. */
function timestampOf(row: Row): number {
  const match = /^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d(?:\.\d+)?)Z?$/.exec(row.text("timestamp"));
  const timeMs = match ? Date.parse(`${match[1]}T${match[2]}Z`) : Number.NaN;
  // Date.parse reads 30 February as a day in March.
  if (Number.isNaN(timeMs) || new Date(timeMs).toISOString().slice(0, 10) !== match?.[1]) {
    throw row.error("timestamp", "a time such as 2017-10-09 07:01:55");
  }
  return timeMs;
}
