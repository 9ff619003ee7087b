import * as z from "zod";
import { backend, boundedRecord, durationSeconds, jobId, labels, name, timestamp, withinBytes } from "./fields.ts";
import {
  CACHE_KEY_LENGTH_MAX,
  CACHE_KEYS_MAX,
  CARD_ID_BYTES_MAX,
  CARDS_PER_WORKER_MAX,
  LACKS_MAX,
  PATH_LENGTH_MAX,
} from "./limits.ts";
import { closedObject } from "./validate.ts";

const mebibytes = z.number().min(0).max(1e9);
const cardId = withinBytes(z.string().min(1), CARD_ID_BYTES_MAX);
const explanation = z.string().max(500);

/** A path, environment, runtime or tool that a job needs and only the worker can look for, as KIND:WHICH. */
export const need = z.string().max(PATH_LENGTH_MAX + 16);
export type NeedKind = "path" | "folder" | "conda" | "runtime" | "tool";

export function splitNeed(text: string): [kind: string, which: string] {
  return [text.slice(0, text.indexOf(":")), text.slice(text.indexOf(":") + 1)];
}

export const card = z.object({
  id: cardId,
  backend,
  model: z.string().max(100),
  memoryMiB: mebibytes.positive().describe("The total that the card reports"),
  usableMiB: mebibytes.describe("The total, less what the driver keeps"),
  sizeGb: z.number().positive().describe("The size it was sold with"),
  /** A MIG slice. It cannot be one of several cards in a job. */
  isSlice: z.boolean().optional(),
  /** The card shares the machine's memory, so a job's GPU memory is also booked as main memory. */
  isUnified: z.boolean().optional(),
  /** Memory held by processes that belong to no job on the card. */
  foreignMiB: mebibytes.optional(),
  /** Why no job may have the whole card now. */
  occupied: explanation.optional(),
  /** Why no job may have any of it now. */
  withheld: explanation.optional(),
});

/** What a machine has. It changes only when the agent restarts. */
export const inventory = z.object({
  cpus: z.number().positive().max(100_000),
  memoryMiB: mebibytes,
  slots: boundedRecord(name, z.int().min(0).max(10_000), 32),
  labels,
  /** The worker takes only jobs whose `workerLabels` name this label. */
  dedicatedTo: z.string().max(128).optional(),
  address: z.string().max(255).nullable(),
  /** A name that resolves to that address. */
  hostname: z.string().max(255).optional(),
  site: z.string().min(1).max(128).optional(),
  subnet: z.string().max(64).optional(),
  hasSharedDir: z.boolean(),
});

/** What can change while the agent runs, and bears on placement. */
export const condition = z.object({
  /** Why the worker takes no job now. */
  declining: explanation.nullable(),
  /** The needs that jobs have asked for and the worker lacks. It reports again when one appears. */
  lacks: z.array(need).max(LACKS_MAX).optional(),
  /** Keys of what its caches hold. A job that would like some of them prefers this worker. */
  cached: z.array(z.string().max(CACHE_KEY_LENGTH_MAX)).max(CACHE_KEYS_MAX).optional(),
  /** Why the worker takes no GPU job now. */
  gpuFault: explanation.nullable(),
  cards: z
    .array(card)
    .max(CARDS_PER_WORKER_MAX)
    .refine((cards) => new Set(cards.map(({ id }) => id)).size === cards.length, "must have distinct ids"),
});

export const cardReading = z.object({
  id: cardId,
  usedMiB: mebibytes.nullable(),
  utilizationPercent: z.number().nullable(),
  temperatureCelsius: z.number().nullable(),
  powerWatts: z.number().nullable(),
  byHand: z.array(z.object({ user: z.string().max(100), usedMiB: mebibytes.nullable() })).max(32),
  idleSeconds: z.number().min(0).optional().describe("For how long its jobs have been seen to leave it idle"),
});

const cardView = card.pick({ id: true, backend: true, model: true, memoryMiB: true, sizeGb: true }).extend({
  jobs: z.array(z.object({ id: jobId, owner: z.string(), reservedMiB: z.number() })),
  freeMiB: z.number().optional().describe("What another share could have"),
  reason: z.string().nullable().describe("Why it is not offered, other than the jobs on it"),
});

export const drainPlan = closedObject({
  at: z.iso.datetime({ offset: true }).optional().describe("Now unless given"),
  forSeconds: durationSeconds.optional().describe("Without it, the drain lasts until the worker is resumed"),
  reason: z.string().trim().min(1).max(200).optional(),
});

export const workerView = z
  .object({
    name: z.string(),
    state: z.enum(["online", "offline", "draining", "quarantined"]),
    reason: z.string().nullable().describe("Why it takes no jobs, or no GPU jobs"),
    version: z.string(),
    site: z.string(),
    address: z.string().nullable(),
    host: z.string().optional().describe("What other workers reach it by: a name that resolves, or else its address"),
    labels: z.record(z.string(), z.string()),
    cpus: z.number(),
    freeCpus: z.number(),
    memoryMiB: z.number(),
    freeMemoryMiB: z.number(),
    slots: z.record(z.string(), z.int()),
    freeSlots: z.record(z.string(), z.int()).optional(),
    gpus: z.array(cardView),
    jobs: z.array(jobId),
    offlineSince: timestamp.nullable(),
    owners: z.array(z.string()).optional().describe("Other people's jobs run here only if they are preemptible"),
    isDrained: z.boolean().optional().describe("Unlike `state`, it is true of an offline worker too"),
    plannedDrain: z
      .object({ at: timestamp, until: timestamp.nullable(), reason: z.string().nullable(), by: z.string() })
      .optional()
      .describe("To come, or under way"),
    needsUpgrade: z.boolean().optional().describe("Its agent lacks something that today's has"),
  })
  .meta({ id: "Worker" });

export const gpuView = z
  .object({ worker: z.string(), ...cardView.shape, ...cardReading.omit({ id: true }).shape })
  .meta({ id: "Gpu" });

export type Card = z.infer<typeof card>;
export type Inventory = z.infer<typeof inventory>;
export type Condition = z.infer<typeof condition>;
export type CardReading = z.infer<typeof cardReading>;
export type WorkerView = z.infer<typeof workerView>;
export type GpuView = z.infer<typeof gpuView>;
