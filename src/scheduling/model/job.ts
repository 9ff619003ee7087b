import { cacheKeysOf, type FixedInput } from "../../protocol/data/inputs.ts";
import { type DependencyFields, dependencyFieldsOf } from "../../protocol/dependencies.ts";
import { cacheKeyOfDeps } from "../../protocol/deps.ts";
import type { Reason } from "../../protocol/fields.ts";
import { isoTime } from "../../protocol/format.ts";
import type { AttemptRef } from "../../protocol/frames.ts";
import { type GpuUsage, HISTORY_ITEMS_MAX } from "../../protocol/job.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { hasEnded, isLive, type JobState } from "../../protocol/job-states.ts";
import type { MetricsSummary } from "../../protocol/metrics.ts";
import type { StepView } from "../../protocol/step.ts";
import { awaitedHoldersOf, type RankCheckpoints, type Sources } from "./checkpoints.ts";
import { type Shape, shapeOf } from "./shape.ts";
import type { Allocation, Assignment } from "./worker.ts";

export const NO_JOB_SET = 0;

/** What a job can wait for of a parent. Each has its rule in lifecycle/dependencies.ts. */
export const CONDITIONS = ["success", "end", "failure", "start", "outputs"] as const;
export type Condition = (typeof CONDITIONS)[number];

/** The parent is the job with this id or, with `lastJobId`, the jobs up to that one of the set with this id. */
export interface Dependency {
  readonly condition: Condition;
  readonly id: number;
  readonly lastJobId?: number;
}

/** A job as the scheduler keeps it. It is never changed in place: a transition returns the next one. */
export interface Job {
  readonly id: number;
  readonly owner: string;
  readonly queue: string;
  readonly jobSetId: number;
  /** As submitted. What a queue or a person can change later stands in the fields below. */
  readonly spec: JobSpec;
  /** Present if `spec` is abridged, and so unfit for an order or a view. */
  readonly wholeSpecBytes?: number;
  /** The spec's inputs, as they were fixed at the submit. */
  readonly inputs?: readonly FixedInput[];
  /** Of the job that the spec's `resume` names, as of the submit. */
  readonly resumed?: { readonly owner: string; readonly sources: Sources };
  /** The job sets that it waits for, as they were fixed when they were named. */
  readonly setDependencies?: readonly Dependency[];
  /** Present once it has been changed. Read it with `nameOf`. */
  readonly name?: string;
  /** Present once they have been changed, and then in place of all the spec's. */
  readonly dependencies?: DependencyFields;
  /** Present once it has been changed. Read it with `startAtMsOf`. */
  readonly startAtMs?: number | null;
  /** Present once it has been changed. Null for no limit. */
  readonly maxParallel?: number | null;
  readonly priority: number;
  readonly timeLimitSeconds: number | null;
  readonly state: JobState;
  readonly isHeld: boolean;
  readonly isCancelled: boolean;
  readonly unmetDependencies: number;
  /** With `anyDependency`: how many of the unmet ones it can choose from. 0 once one has been met. */
  readonly openAlternatives?: number;
  /** For a singleton: the earlier job or set of its name that it last had to wait for. */
  readonly namesake?: Dependency;
  /** The end of a backoff, or else its start time. */
  readonly notBeforeMs: number | null;
  /** `notBeforeMs` is its start time. */
  readonly waitsForStartTime?: true;
  /** Its backoff has been lengthened, because the day's write budget has no room for another attempt. */
  readonly waitsForBudget?: true;
  readonly retriesUsed: number;
  /** How often it has been requeued since an attempt last ran for long. */
  readonly requeuesInARow?: number;
  /** How often it has been preempted since an attempt last ran for long. */
  readonly preemptionsInARow?: number;
  /** The ids of the last few workers on which it failed with no checkpoint to go back for. */
  readonly failedOn?: readonly string[];
  /** It waits in a line of its job set's own, because a worker is held back from that set. */
  readonly isInSetsLine?: true;
  /** It waits in a line of its owner's own, because that person owns a worker. */
  readonly isInOwnersLine?: true;
  /** The latest attempt. */
  readonly attempt: Attempt | null;
  /** About what its attempts have added to the database, where that is more than the usual. */
  readonly attemptBytes?: number;
  /** For a retried job, the numbers of the last attempts whose log and outputs had expired by then. */
  readonly expiredAttempts?: { log: number; outputs: number };
  /** Oldest first, and capped. */
  readonly history?: readonly (Reason & { atMs: number })[];
  /** Of the latest attempt, oldest first, and capped. */
  readonly steps?: readonly StepView[];
  /** As last reported. The values are those of all its attempts. */
  readonly metrics?: MetricsSummary;
  /** Why it ended badly, or is about to. */
  readonly reason: Reason | null;
  readonly submittedAtMs: number;
  /** Present once it has been queued again. */
  readonly queuedAtMs?: number;
  /** When the scheduler learnt of its end, which retention counts from. `endedAtMsOf` gives the end itself. */
  readonly finishedAtMs: number | null;
}

export interface Attempt {
  readonly number: number;
  readonly nonce: string;
  /** One for each rank, in order. */
  readonly placements: readonly Placement[];
  /** Where the job's earlier attempts have left checkpoints. */
  readonly earlierCheckpoints?: Sources;
  readonly master: { address: string; port: number } | null;
  readonly leaseSeconds: number | null;
  /** Its time limit has grown since it began. */
  readonly isExtended?: true;
  /** It was live in a backup that has been restored, and no worker has said since that it still runs. */
  readonly isFromBackup?: true;
  /** The first thing that went wrong. From then on the attempt is being stopped. */
  readonly verdict: Verdict | null;
  readonly offeredAtMs?: number;
  /** When the attempt was committed, and its preparation began. */
  readonly startedAtMs: number;
  /** When every rank's command had started. The time limit counts from about here. */
  readonly runningAtMs?: number;
  /** It was let in ahead of a reservation or a drain, and ends in time only if its command starts by then. */
  readonly mustRunByMs?: number;
  /** When its owner was last warned that its cards are idle. */
  readonly idleWarnedAtMs?: number;
  readonly finishedAtMs: number | null;
}

export interface Verdict {
  readonly reason: Reason;
  /** The rank that failed, whose exit code becomes the job's. */
  readonly rank: number | null;
  readonly preemptedBy?: number;
}

export interface Placement extends Assignment, RankCheckpoints {
  readonly workerName: string;
  readonly state: "starting" | "running" | "succeeded" | "failed" | "cancelled";
  readonly isUnreachable: boolean;
  /** The scheduler ended it without a report from its worker. */
  readonly isGivenUp?: true;
  readonly exitCode: number | null;
  readonly finishedAtMs: number | null;
  /** Where the whole log is: still on the worker, in R2, or right here in base64. */
  readonly log: "worker" | "stored" | { inline: string };
  /** Absent when there are none to wait for. */
  readonly outputs?: "worker" | "complete" | "partial";
  readonly usage?: GpuUsage;
  /** It has a series of metrics, on its worker or in R2. */
  readonly hasMetrics?: true;
}

export function nameOf(job: Job): string | undefined {
  return job.name ?? job.spec.name;
}

export function startAtMsOf({ startAtMs, spec }: Job): number | null {
  if (startAtMs !== undefined) return startAtMs;
  return spec.startAt === undefined ? null : Date.parse(spec.startAt);
}

/** The spec, with the changes that have been made to the job since. */
export function currentSpecOf(job: Job): JobSpec {
  const { spec, name, startAtMs, maxParallel, dependencies } = job;
  if (name === undefined && startAtMs === undefined && maxParallel === undefined && !dependencies) return spec;
  return {
    ...spec,
    ...(name !== undefined && { name }),
    ...(startAtMs !== undefined && { startAt: startAtMs === null ? undefined : isoTime(startAtMs) }),
    ...(maxParallel !== undefined && { maxParallel: maxParallel ?? undefined }),
    ...(dependencies && dependencyFieldsOf(dependencies)),
  };
}

/** Whether it waits for its first attempt. */
export function isUnstarted({ state, attempt }: Job): boolean {
  return state === "queued" && attempt === null;
}

export function isOpen(placement: Placement): boolean {
  return !hasEnded(placement.state);
}

/** When the last rank ended, which may be long before its worker could report it. */
export function attemptEndMsOf({ finishedAtMs, placements }: Attempt): number | null {
  return finishedAtMs === null ? null : Math.max(...placements.map((each) => each.finishedAtMs ?? finishedAtMs));
}

export function endedAtMsOf({ attempt, finishedAtMs }: Job): number | null {
  return attempt?.finishedAtMs === finishedAtMs ? attemptEndMsOf(attempt) : finishedAtMs;
}

/** Whether it has succeeded, and a worker has yet to store its outputs. */
export function isUploading({ state, attempt }: Job): boolean {
  return state === "succeeded" && (attempt?.placements.some(({ outputs }) => outputs === "worker") ?? false);
}

export function hasPartialOutputs({ attempt }: Job): boolean {
  return attempt?.placements.some(({ outputs }) => outputs === "partial") ?? false;
}

/** Whether only room stands between the job and its start. */
export function isReady(job: Job): boolean {
  return job.state === "queued" && !job.isHeld && job.unmetDependencies === 0 && job.notBeforeMs === null;
}

export function withHistoryItem(job: Job, item: Reason, nowMs: number): Job {
  return { ...job, history: [...(job.history ?? []), { ...item, atMs: nowMs }].slice(-HISTORY_ITEMS_MAX) };
}

export function refOf(jobId: number, attempt: Attempt): AttemptRef {
  return { jobId, attempt: attempt.number, nonce: attempt.nonce };
}

export function isAttemptOf(ref: AttemptRef, attempt: Attempt | null): attempt is Attempt {
  return attempt?.number === ref.attempt && attempt.nonce === ref.nonce;
}

export function openPlacementOn(job: Job, workerId: string): Placement | undefined {
  return job.attempt?.placements.find((placement) => placement.workerId === workerId && isOpen(placement));
}

export function shapeOfJob(job: Job): Shape {
  const shape = shapeOf(job.spec, job.timeLimitSeconds);
  const holders = awaitedHoldersOf(job);
  if (holders.length > 0) shape.checkpointHolders = holders;
  if (job.isInOwnersLine) shape.owner = job.owner;
  return job.isInSetsLine ? { ...shape, jobSetId: job.jobSetId } : shape;
}

export function programOf({ command }: JobSpec): string {
  return typeof command === "string" ? "sh" : (command[0] ?? "");
}

/** Keys of what the job would find ready on a worker that reports them as cached. */
export function wantedKeysOf({ owner, spec, inputs = [] }: Job): string[] {
  return [...inputs.flatMap(cacheKeysOf), ...(spec.deps === undefined ? [] : [cacheKeyOfDeps(owner, spec.deps)])];
}

/** What the job holds now. Each rank frees its own assignment when it ends. */
export function allocationOf(job: Job): Allocation | null {
  if (!job.attempt || !isLive(job.state)) return null;
  return {
    jobId: job.id,
    owner: job.owner,
    queue: job.queue,
    jobSetId: job.jobSetId,
    priority: job.priority,
    shape: shapeOfJob(job),
    isService: job.spec.type === "service",
    assignments: job.attempt.placements.filter(isOpen),
    startedAtMs: job.attempt.startedAtMs,
    runningAtMs: runningAtMsOf(job.attempt),
    status: job.attempt.verdict ? "stopping" : "running",
  };
}

function runningAtMsOf({ runningAtMs, startedAtMs, placements }: Attempt): number | null {
  return runningAtMs ?? (placements.some(({ state }) => state === "starting") ? null : startedAtMs);
}
