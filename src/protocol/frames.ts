// What an agent and the Scheduler say to each other. Unknown fields and frames are ignored,
// because the two are upgraded months apart.

import * as z from "zod";
import { checkpointPlan, checkpointSource, clusterId } from "./checkpoints.ts";
import { fixedInput } from "./data/inputs.ts";
import { jobId, reason, withinBytes } from "./fields.ts";
import { gpuUsage } from "./job.ts";
import {
  CARDS_PER_WORKER_MAX,
  CONDITION_BYTES_MAX,
  INLINE_LOG_BYTES_MAX,
  SOCKET_MESSAGE_BYTES_MAX,
  SOCKET_MESSAGE_FRAMES_MAX,
  USAGE_BYTES_MAX,
} from "./limits.ts";
import { metricsSummary } from "./metrics.ts";
import { signalName, signalTarget } from "./signals.ts";
import { describeFlaw, findFlaw, tryParse } from "./validate.ts";
import { cardReading, condition, inventory, need } from "./worker.ts";

const PROTOCOL_VERSION = 1;

/** Keeps a message under the size limits, even when every frame carries a spec or a short log. */
export const FRAMES_PER_MESSAGE_MAX = 100;

/** Answered by the runtime, without waking the object. */
export const PING = "ping";
export const PONG = "pong";
export const PING_INTERVAL_MS = 15_000;

export const CLOSE = {
  done: 1000,
  /** Dial again. */
  retry: 4000,
  endOfLog: 4200,
  badMessage: 4400,
  revoked: 4401,
  /** Nothing listens on a tunnel's port. */
  refused: 4404,
  /** Another machine is connected with this credential. */
  duplicate: 4409,
} as const;

export const randomId = z.string().regex(/^[\w-]{1,64}$/);

/** Names an attempt. The nonce tells it from one with the same number that a database restore forgot. */
export const attemptRef = z.object({ jobId, attempt: z.int().positive(), nonce: randomId });
export type AttemptRef = z.infer<typeof attemptRef>;

export function keyOf({ jobId, attempt, nonce }: AttemptRef): string {
  return `${jobId}-${attempt}-${nonce}`;
}

function frame<Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) {
  return z.object({ type: z.literal(type), ...fields });
}

/** Sent until acknowledged. `seq` rises with each, so an older report never overwrites a newer one. */
function report<Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) {
  return frame(type, { seq: z.int(), ...fields });
}

/** Stops at the first bad item, because an error for each of thousands would take half of the Scheduler's memory. */
function longList<Item extends z.ZodType>(item: Item, lengthMax: number) {
  const upToFirstBad = (given: unknown) => {
    if (!Array.isArray(given) || given.length > lengthMax) return given;
    return given.slice(0, given.findIndex((each) => !item.safeParse(each).success) + 1 || given.length);
  };
  return z.preprocess(upToFirstBad, z.array(item).max(lengthMax));
}

const storableCondition = withinBytes(condition, CONDITION_BYTES_MAX);
const storableUsage = withinBytes(gpuUsage, USAGE_BYTES_MAX);

/** Rank 0 adds it to the reports that it sends anyway, once the job has written any. */
const metrics = metricsSummary.optional();

const exit = z.object({
  exitCode: z.int().nullable(),
  /** Why it was stopped or could not start. Null if the command exited by itself. */
  failure: reason.nullable(),
  /** The whole log in base64, if it is short. */
  log: z
    .base64()
    .refine(
      (log) => log.replaceAll("=", "").length <= Math.ceil((INLINE_LOG_BYTES_MAX * 4) / 3),
      `must have at most ${INLINE_LOG_BYTES_MAX} bytes`,
    )
    .optional(),
  usage: storableUsage.optional(),
  metrics,
  /** No outputs will follow. */
  neverRan: z.boolean().optional(),
  /** The failed start was the job's fault, so it does not count towards a quarantine. */
  isJobsFault: z.boolean().optional(),
  /** The failed start was the machine's fault, such as a broken disk, and would have met any program. */
  isWorkersFault: z.boolean().optional(),
  /** A retry elsewhere would leave no checkpoint behind. */
  hasNoCheckpoints: z.boolean().optional(),
});

export const agentFrame = z.discriminatedUnion("type", [
  frame("hello", {
    journalId: randomId,
    bootId: z.string().max(100),
    version: z.string().max(64),
    /** What it can do that 0.1.0 could not. */
    features: longList(z.string().max(64), 256).optional(),
    inventory,
    condition: storableCondition,
    attempts: longList(z.object({ ref: attemptRef, hasExited: z.boolean() }), 20_000),
  }),
  frame("accept", { nonce: randomId, masterPort: z.int().min(1).max(65_535).optional() }),
  report("decline", { nonce: randomId, message: z.string().max(500) }),
  frame("readings", { requestId: randomId, cards: z.array(cardReading).max(CARDS_PER_WORKER_MAX) }),
  /** Sent every few seconds while an attempt is being prepared, and never stored. */
  frame("preparing", { ref: attemptRef, message: z.string().max(500) }),
  frame("looked", { requestId: randomId, lack: need.optional() }),
  /** The answer to `askMetrics`. It is never stored. */
  frame("metrics", { ref: attemptRef, metrics }),
  report("condition", { condition: storableCondition }),
  report("started", { ref: attemptRef }),
  report("usage", { ref: attemptRef, usage: storableUsage, metrics }),
  /** `agoSeconds` is how long before the sending of this frame the attempt ended. */
  report("exited", { ref: attemptRef, exit, agoSeconds: z.number().min(0).optional() }),
  report("logStored", { ref: attemptRef, metrics }),
  report("outputsStored", { ref: attemptRef, isPartial: z.boolean() }),
]);

/**
 * All that a worker needs to run its rank of an attempt. Agents read the job's own fields from `spec`.
 * Those that are repeated beside it are for 0.1.0 agents, so a new field of the spec needs no entry here.
 */
const order = z.object({
  ref: attemptRef,
  /** The Worker has validated it. Absent from a 0.1.0 scheduler or journal; see `specOf`. */
  spec: z.record(z.string(), z.unknown()).optional(),
  /** For a job that was let in ahead of a reservation: how long its preparation may take. */
  prepareSeconds: z.number().optional(),
  inputs: z.array(fixedInput).readonly().optional(),
  checkpoints: checkpointPlan.optional(),
  /** Only for a rank whose checkpoints are under --shared-dir. */
  clusterId: clusterId.optional(),
  /** Only for a gang with a `warnSignal`: the scheduler's time at the attempt's start. */
  startedAtMs: z.number().optional(),
  /** The id of the first job of its set. */
  jobSetId: z.int().optional(),
  /** For a job with `leaderOnly`: each rank's `host`, as in the list of workers, and the CPUs and cards that it holds. */
  ranks: z.array(z.object({ host: z.string(), cpus: z.number(), gpus: z.int() })).optional(),
  owner: z.string(),
  /** The owner's Unix account, if an admin has recorded one. */
  unixUser: z.string().optional(),
  command: z.union([z.string(), z.array(z.string())]),
  code: z.string().optional(),
  workdir: z.string().optional(),
  conda: z.string().optional(),
  image: z.string().optional(),
  outputs: z.array(z.string()).optional(),
  hasSecrets: z.boolean().optional(),
  needsPort: z.boolean().optional(),
  memoryMiB: z.number().optional(),
  env: z.record(z.string(), z.string()),
  gpus: z.array(z.string()),
  vramMiB: z.number().nullable(),
  timeLimitSeconds: z.number().nullable(),
  graceSeconds: z.number(),
  leaseSeconds: z.number().nullable(),
  gang: z.object({ rank: z.int(), nodes: z.int(), masterAddress: z.string(), masterPort: z.int() }).nullable(),
});

export const schedulerFrame = z.discriminatedUnion("type", [
  /** `abandoned` are attempts that the scheduler has given up. The worker stops them before it takes more. */
  frame("welcome", { abandoned: z.array(attemptRef) }),
  frame("offer", { nonce: randomId, jobId, needsMasterPort: z.boolean(), needs: z.array(need).optional() }),
  frame("start", { order }),
  frame("stop", { ref: attemptRef }),
  frame("extend", { ref: attemptRef, timeLimitSeconds: z.number() }),
  frame("ack", { seq: z.int() }),
  /** Asks for a `condition` report. */
  frame("probe", {}),
  frame("sample", { requestId: randomId }),
  /** Asks which of these the worker lacks, for a job that has not been submitted. */
  frame("look", { requestId: randomId, needs: z.array(need) }),
  /** Sent once, since a signal that is repeated does its harm twice. */
  frame("signal", { ref: attemptRef, signal: signalName, target: signalTarget }),
  frame("serveLog", { ref: attemptRef, ticket: z.string() }),
  frame("askMetrics", { ref: attemptRef }),
  frame("serveMetrics", { ref: attemptRef, ticket: z.string() }),
  /** To LABQ_PORT, unless `port` is given. */
  frame("serveTunnel", { ref: attemptRef, ticket: z.string(), port: z.int().optional() }),
  /** `kind` is any text, so that an agent can refuse one that it does not know. */
  frame("serveVisit", { ref: attemptRef, ticket: z.string(), kind: z.string(), isResumed: z.boolean() }),
  frame("serveCheckpoints", {
    ticket: z.string(),
    isResumed: z.boolean(),
    source: checkpointSource,
    isGang: z.boolean(),
    owner: z.string(),
    unixUser: z.string().optional(),
  }),
]);

export type Order = z.infer<typeof order>;
export type Exit = z.infer<typeof exit>;
export type AgentFrame = z.infer<typeof agentFrame>;
export type SchedulerFrame = z.infer<typeof schedulerFrame>;
export type Report = Extract<AgentFrame, { seq: number }>;
export type FrameOf<Type> = Extract<AgentFrame | SchedulerFrame, { type: Type }>;

/** An attempt that ends with this reason is queued again, and uses no retry. */
export const PREPARATION_OVERRAN = "preparation_overran";

export class BadMessage extends Error {}

const envelope = z.object({
  protocol: z.int().positive(),
  frames: z.array(z.looseObject({ type: z.string() })).max(SOCKET_MESSAGE_FRAMES_MAX),
});

export function encodeFrames(frames: (AgentFrame | SchedulerFrame)[]): string {
  return JSON.stringify({ protocol: PROTOCOL_VERSION, frames });
}

export function decodeAgentFrames(message: string): AgentFrame[] {
  if (message.length > SOCKET_MESSAGE_BYTES_MAX)
    throw new BadMessage(`a message may have at most ${SOCKET_MESSAGE_BYTES_MAX} characters`);
  return knownFrames(message, agentFrame.options).map((each) => check(agentFrame, each));
}

export function decodeSchedulerFrames(message: string): SchedulerFrame[] {
  return knownFrames(message, schedulerFrame.options).map((each) => check(schedulerFrame, each));
}

function knownFrames(message: string, known: readonly { shape: { type: { value: string } } }[]): unknown[] {
  let json: unknown;
  try {
    json = JSON.parse(message);
  } catch {
    throw new BadMessage("the message is not JSON");
  }
  return check(envelope, json).frames.filter(({ type }) => known.some(({ shape }) => shape.type.value === type));
}

function check<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = tryParse(schema, input);
  if (!result.success) throw new BadMessage(describeFlaw(findFlaw(result.error), "the message"));
  return result.data;
}
