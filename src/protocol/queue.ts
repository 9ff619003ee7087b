import * as z from "zod";
import { durationSeconds, jobId, name, reason, timestamp } from "./fields.ts";
import { jobState } from "./job.ts";
import { closedObject } from "./validate.ts";
import { webhookFailure, webhookUrl } from "./webhooks.ts";

const queueSettings = z.object({
  weight: z.number().min(1e-6).max(1e6).describe("Twice the weight is twice the share"),
  maxGpus: z.number().min(0).nullable(),
  members: z.array(name).max(1000),
  defaultTimeLimitSeconds: durationSeconds.nullable(),
  maxTimeLimitSeconds: durationSeconds.nullable(),
  idleLimitSeconds: durationSeconds
    .nullable()
    .optional()
    .describe("A job whose cards have been idle this long is cancelled, if another job waits for them"),
  shareLogs: z
    .boolean()
    .optional()
    .describe("Members may read the logs, metrics and outputs of the jobs submitted since this was set"),
});

const boostable = queueSettings.pick({ weight: true, maxGpus: true }).partial();

export const queueBoost = closedObject({ ...boostable.shape, forSeconds: durationSeconds }).refine(
  ({ weight, maxGpus }) => weight !== undefined || maxGpus !== undefined,
  "must have a weight or maxGpus",
);

/** A field left out keeps its value; null lifts a limit. */
export const queueChange = closedObject({
  ...queueSettings.partial().shape,
  webhookUrl: webhookUrl.describe("Where notices go. It is never read back").nullable().optional(),
});

const counts = z.record(jobState, z.int());

export const queueView = z
  .object({
    name: z.string(),
    ...queueSettings.shape,
    boost: z
      .object({ until: timestamp, before: boostable.describe("The values that it then goes back to") })
      .optional(),
    hasWebhook: z.boolean(),
    lastWebhookFailure: webhookFailure
      .optional()
      .describe("Shown to admins, if a delivery has failed since the webhook was set"),
    counts,
    gpus: z.number().describe("Cards held now; a share counts as its fraction"),
    share: z
      .number()
      .describe(
        "The largest fraction it holds of the connected workers' GPUs, CPUs or memory. Owners' use of their own workers is left out",
      ),
    fairShare: z.number().describe("Its weight over that of all queues with work"),
  })
  .meta({ id: "Queue" });

export const jobSetView = z
  .object({
    queue: z.string(),
    name: z.string(),
    owners: z.array(z.string()),
    counts,
    countsByOwner: z.record(z.string(), counts).optional().describe("Of a set with several owners"),
    lastSeq: z.int().describe("The counts are those after this event"),
    lastJobId: jobId,
    isRetrying: z.boolean().optional().describe("True while a retry of the set is under way. Not given in a list"),
    refusedRetries: z
      .object({ count: z.int(), jobId, message: z.string() })
      .optional()
      .describe("How many jobs the last retry of the set left out, and the first of them with its reason"),
    submittedAt: timestamp,
  })
  .meta({ id: "JobSet" });

const jobSetEvent = z
  .object({ seq: z.int(), jobId, attempt: z.int(), state: jobState, reason: reason.nullable(), at: timestamp })
  .meta({ id: "JobSetEvent" });

export const eventPage = z.object({ events: z.array(jobSetEvent), counts, lastSeq: z.int() });

export const usageRow = z.object({ owner: z.string(), queue: z.string(), gpuHours: z.number(), cpuHours: z.number() });
export const usageStep = usageRow.omit({ queue: true }).extend({ at: timestamp.describe("When the step begins") });

export const stats = z.object({
  queueDepth: z.record(z.string(), z.int()).describe("Waiting jobs by slot pool"),
  jobs: counts,
  workers: z.record(z.string(), z.int()).describe("Workers by state"),
  gpus: z.object({ total: z.int(), allocated: z.number() }).describe("Of the connected workers"),
  storageMiB: z.number().describe("Of the database, which R2 is not part of"),
  rowsWrittenToday: z.int().nullable().describe("Null unless `maxRowsWrittenPerDay` is set"),
});

export type QueueSettings = z.infer<typeof queueSettings> & { webhookUrl?: string | null };
export type Boostable = z.infer<typeof boostable>;
export type Counts = z.infer<typeof counts>;
export type QueueView = z.infer<typeof queueView>;
export type JobSetView = z.infer<typeof jobSetView>;
export type JobSetEvent = z.infer<typeof jobSetEvent>;
export type EventPage = z.infer<typeof eventPage>;
export type Stats = z.infer<typeof stats>;

export function byMostHeld(a: z.infer<typeof usageRow>, b: z.infer<typeof usageRow>): number {
  return b.gpuHours - a.gpuHours || b.cpuHours - a.cpuHours;
}

export function emptyCounts(): Counts {
  return { queued: 0, starting: 0, running: 0, unreachable: 0, stopping: 0, succeeded: 0, failed: 0, cancelled: 0 };
}
