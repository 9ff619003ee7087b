import * as z from "zod";
import { boundedRecord, durationSeconds, labels, name } from "./fields.ts";
import { DURATION_SECONDS_MAX } from "./limits.ts";

const DAY_SECONDS = 24 * 3600;

const retentionSeconds = z
  .number()
  .min(1)
  .max(100 * DURATION_SECONDS_MAX)
  .nullable();

export const dataLimitGb = z.number().min(0).max(1e6).nullable();

/** Null lifts a limit. */
export const clusterSettings = z
  .object({
    usageHalfLifeSeconds: durationSeconds.describe("How fast past usage is forgiven"),
    jobRetentionSeconds: retentionSeconds.describe("From a job's end until it is archived and its key is freed"),
    logRetentionSeconds: retentionSeconds.describe("From a job's end. A log never outlasts its job"),
    outputRetentionSeconds: retentionSeconds.describe("From a job's end. Outputs never outlast their job"),
    snapshotRetentionSeconds: retentionSeconds.describe("From a snapshot's last use"),
    storageLimitGb: z.number().positive().max(10).describe("The database's size. Submits are refused near it"),
    dataLimitGb: dataLimitGb.describe(
      "What each person's datasets may take in R2, unless they have a limit of their own",
    ),
    slurmPartitions: boundedRecord(name, labels, 100)
      .optional()
      .describe("For Slurm's commands: the labels that the workers of each partition have"),
    maxRowsWrittenPerDay: z.int().min(100).nullable().describe("Submits are refused near it, until 00:00 UTC"),
    maxRequestsPerSecond: z.number().min(1).nullable().describe("Per token, with bursts of ten seconds' worth"),
  })
  .meta({ id: "Settings" });

export type ClusterSettings = z.infer<typeof clusterSettings>;

export const DEFAULT_SETTINGS: ClusterSettings = {
  usageHalfLifeSeconds: DAY_SECONDS,
  jobRetentionSeconds: 90 * DAY_SECONDS,
  logRetentionSeconds: 90 * DAY_SECONDS,
  outputRetentionSeconds: 90 * DAY_SECONDS,
  snapshotRetentionSeconds: 90 * DAY_SECONDS,
  // What the free plan gives one object.
  storageLimitGb: 1,
  dataLimitGb: 25,
  maxRowsWrittenPerDay: null,
  maxRequestsPerSecond: 300,
};
