// The checks that a job must pass to be queued, by a submit or a retry.

import { ApiError } from "../../protocol/errors.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { POOLS_PER_QUEUE_MAX, QUEUES_MAX, SHAPES_PER_QUEUE_MAX } from "../../protocol/limits.ts";
import type { QueueSettings } from "../../protocol/queue.ts";
import type { Job } from "../../scheduling/model/job.ts";
import { poolOf } from "../../scheduling/model/shape.ts";
import { useSnapshot } from "../expiry/snapshots.ts";
import type { Parts } from "../state/cluster.ts";
import type { Requester } from "../state/spending.ts";
import { DEFAULT_QUEUE_SETTINGS } from "../storage/queues.ts";

export function requireAccess({ stores }: Parts<"stores">, actor: Requester, queue: string): QueueSettings {
  const settings = stores.queues.find(queue)?.settings;
  if (actor.role !== "admin" && queue !== actor.name && !settings?.members.includes(actor.name)) {
    const why = settings ? `${actor.name} is not a member of queue ${queue}` : `there is no queue ${queue}`;
    throw new ApiError("forbidden", `queue: ${why}; an admin can change that`);
  }
  if (!settings && stores.queues.size >= QUEUES_MAX) {
    throw new ApiError("conflict", `queue: a cluster has at most ${QUEUES_MAX} queues`);
  }
  return settings ?? DEFAULT_QUEUE_SETTINGS;
}

export function requireCode(cluster: Parts<"stores" | "step">, owner: string, { code, slurm }: JobSpec): void {
  if (slurm && !useSnapshot(cluster, { owner, sha256: slurm.bundle })) {
    const remedy = "it may have expired, so submit the script again";
    throw new ApiError("invalid_request", `slurm.bundle: ${owner} has no such environment stored; ${remedy}`);
  }
  if (code === undefined || useSnapshot(cluster, { owner, sha256: code })) return;
  throw new ApiError("invalid_request", `code: ${owner} has no snapshot with this hash; upload it first`);
}

/** `found` holds the secrets that have been looked up, so that a step reads each secret once. */
export function requireSecrets(
  { stores }: Parts<"stores">,
  owner: string,
  { secrets }: JobSpec,
  found = new Set<string>(),
): void {
  for (const name of secrets ?? []) {
    if (!found.has(`${owner} ${name}`) && !stores.secrets.get(owner, name)) {
      const remedy = `store it with "labq secret set ${name}"`;
      throw new ApiError("invalid_request", `secrets: ${owner} has no secret ${name}; ${remedy}`);
    }
    found.add(`${owner} ${name}`);
  }
}

/** A queue's row counts its jobs by pool, and held jobs do not count against the limit on shapes. */
export function requireRoomForPool({ stores }: Parts<"stores">, { queue, spec }: Job): void {
  const pools = stores.queues.find(queue)?.unfinished ?? [];
  if (pools.length < POOLS_PER_QUEUE_MAX || pools.some(([pool]) => pool === poolOf(spec))) return;
  throw new ApiError("limit_reached", `slotPool: queue ${queue} already has jobs in ${POOLS_PER_QUEUE_MAX} pools`);
}

export function requireRoomForShape({ scheduling }: Parts<"scheduling">, job: Job): void {
  if (scheduling.backlog.hasRoomFor(job)) return;
  throw new ApiError(
    "limit_reached",
    `queue ${job.queue} already has waiting jobs with ${SHAPES_PER_QUEUE_MAX} different sets of needs; let some start, or round the amounts`,
  );
}
