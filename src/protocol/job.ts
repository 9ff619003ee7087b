import * as z from "zod";
import { jobId, reason, timestamp } from "./fields.ts";
import { jobSpec } from "./job-spec.ts";
import { JOB_STATES } from "./job-states.ts";
import { metricValues } from "./metrics.ts";
import { stepView } from "./step.ts";

export const jobState = z.enum(JOB_STATES).meta({ id: "JobState" });

export const HISTORY_ITEMS_MAX = 20;
export const USAGE_POINTS_MAX = 120;
const amount = z.number().min(0).max(1e12);

/** What a job did with its GPUs. Memory is that of its fullest card. */
export const gpuUsage = z
  .object({
    peakVramMiB: amount,
    meanVramMiB: amount,
    peakUtilizationPercent: amount.nullable(),
    meanUtilizationPercent: amount.nullable(),
    series: z
      .array(z.tuple([amount, amount, amount.nullable()]))
      .max(USAGE_POINTS_MAX)
      .describe("Points of [seconds since the start, MiB, percent]"),
    warnings: z.array(reason).max(4),
  })
  .meta({ id: "GpuUsage" });

const fileState = z.enum(["pending", "complete", "partial", "expired"]);

const placementView = z.object({
  worker: z.string(),
  rank: z.int(),
  gpus: z.array(z.string()),
  state: jobState,
  exitCode: z.int().nullable(),
});

export const attemptView = z
  .object({
    attempt: z.int(),
    exitCode: z.int().nullable(),
    reason: reason.nullable(),
    placements: z.array(placementView),
    usage: gpuUsage.partial(),
    logState: fileState,
    outputsState: fileState,
    startedAt: timestamp.nullable(),
    finishedAt: timestamp.nullable(),
  })
  .meta({ id: "Attempt" });

export const jobView = z
  .object({
    id: jobId,
    state: jobState,
    spec: jobSpec,
    owner: z.string(),
    shareLogs: z.boolean().optional().describe("The members of its queue may read its logs, metrics and outputs"),
    inputs: z
      .record(z.string(), z.string())
      .optional()
      .describe("The spec's inputs, each with the version that it got"),
    ...attemptView.shape,
    submittedAt: timestamp,
    queuedAt: timestamp.optional().describe("When it last joined the queue: at its submit, or for another attempt"),
    metrics: metricValues.optional().describe("The last value of each name that it has written to LABQ_METRICS"),
    metricsSkippedLines: z.int().optional().describe("The bad lines of the last attempt that wrote metrics"),
    metricsWarnings: z.array(z.string()).optional().describe("The limits on metrics that this attempt passed"),
    steps: z.array(stepView).optional().describe("The first steps of its latest attempt"),
    history: z
      .array(z.object({ at: timestamp, ...reason.shape }))
      .optional()
      .describe(
        `The last ${HISTORY_ITEMS_MAX} things of note, oldest first, such as each time that its owner entered it`,
      ),
  })
  .meta({ id: "Job" });

export type GpuUsage = z.infer<typeof gpuUsage>;
export type FileState = z.infer<typeof fileState>;
export type AttemptView = z.infer<typeof attemptView>;
export type JobView = z.infer<typeof jobView>;
