// Finds the job or attempt that a request names, or refuses the request. The job comes with its whole spec.

import { ApiError } from "../../protocol/errors.ts";
import type { AttemptRef } from "../../protocol/frames.ts";
import { type Attempt, isAttemptOf, type Job, openPlacementOn } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import { describeMissing } from "../views/missing.ts";
import { type Actor, controls } from "./actor.ts";

export function requireJob(cluster: Parts<"stores" | "scheduling">, id: number): Job {
  const job = cluster.scheduling.findJob(id);
  if (!job) throw new ApiError("not_found", describeMissing(cluster, id));
  return cluster.stores.jobs.unabridge(job);
}

export function requireOwnJob(cluster: Parts<"stores" | "scheduling">, actor: Actor, id: number): Job {
  const job = requireJob(cluster, id);
  if (!controls(actor, job)) throw new ApiError("forbidden", `job ${id} belongs to ${job.owner}`);
  return job;
}

/** For its log, metrics and outputs, which its queue may share. */
export function requireReadableJob(cluster: Parts<"stores" | "scheduling">, actor: Actor, id: number): Job {
  const job = requireJob(cluster, id);
  if (controls(actor, job) || cluster.stores.queues.isSharedWith(actor.name, job)) return job;
  throw new ApiError("forbidden", `job ${id} belongs to ${job.owner}`);
}

export function requireRankNumber({ id, spec }: Job, rank: number): void {
  if (rank >= spec.nodes)
    throw new ApiError("not_found", `job ${id} has no rank ${rank}; its last is ${spec.nodes - 1}`);
}

/** The latest unless a number is given. Null for a job that has not started. */
export function requireAttempt({ stores }: Parts<"stores">, job: Job, number: number | undefined): Attempt | null {
  const attempt = number === undefined ? job.attempt : stores.attempts.find(job, number);
  if (attempt === undefined)
    throw new ApiError("not_found", `job ${job.id} has no attempt ${number}; it has had ${job.attempt?.number ?? 0}`);
  return attempt;
}

/** A worker gets at an attempt's files and secrets only if it is one of its ranks. */
export function requireRank(
  { stores, scheduling }: Parts<"stores" | "scheduling">,
  actor: Actor,
  ref: AttemptRef,
): { job: Job; attempt: Attempt; rank: number } {
  const job = scheduling.findJob(ref.jobId);
  const attempt = (job && stores.attempts.find(job, ref.attempt)) ?? null;
  const rank = isAttemptOf(ref, attempt) ? attempt.placements.findIndex(({ workerId }) => workerId === actor.id) : -1;
  if (!job || !attempt || rank < 0)
    throw new ApiError("not_found", `${actor.name} did not run attempt ${ref.attempt} of job ${ref.jobId}`);
  return { job: stores.jobs.unabridge(job), attempt, rank };
}

/** What is sealed goes only to a worker on which the attempt is still live. */
export function requireLiveRank(cluster: Parts<"stores" | "scheduling">, actor: Actor, ref: AttemptRef): Job {
  const { job } = requireRank(cluster, actor, ref);
  if (isAttemptOf(ref, job.attempt) && openPlacementOn(job, actor.id)) return job;
  throw new ApiError("conflict", "the attempt has ended");
}
