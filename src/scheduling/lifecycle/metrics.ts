import { jsonBytesOf } from "../../protocol/fields.ts";
import { continuing, type MetricsSummary } from "../../protocol/metrics.ts";
import { isAttemptOf, type Job } from "../model/job.ts";
import type { Rank } from "./transitions.ts";

/** Adds a report's metrics to what the report made of the job. They change no job by themselves, and so cost no write. */
export function withMetrics(before: Job, job: Job, { ref, workerId }: Rank, summary: MetricsSummary | undefined): Job {
  const { attempt } = job;
  const leader = attempt?.placements[0];
  if (job === before || !summary || !isAttemptOf(ref, attempt) || leader?.workerId !== workerId) return job;
  const metrics = continuing(job.metrics?.values, summary);
  return {
    ...job,
    metrics,
    attempt: { ...attempt, placements: attempt.placements.with(0, { ...leader, hasMetrics: true }) },
    attemptBytes: (job.attemptBytes ?? 0) + jsonBytesOf(metrics) - (job.metrics ? jsonBytesOf(job.metrics) : 0),
  };
}
