// Who may have which checkpoints. The bytes go from their holder through the Relay.

import { type CheckpointSource, RECONNECT_MS } from "../../../protocol/checkpoints.ts";
import type { InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { ownSourcesOf, planFor } from "../../../scheduling/model/checkpoints.ts";
import type { Job } from "../../../scheduling/model/job.ts";
import { whyCannotSend } from "../../../scheduling/model/worker.ts";
import type { Actor } from "../../access/actor.ts";
import { requireOwnJob, requireRank, requireRankNumber } from "../../access/lookups.ts";
import type { Parts } from "../../state/cluster.ts";

type Needed = Parts<"stores" | "scheduling" | "step">;
type Relayed<Name extends "readCheckpoints" | "fetchCheckpoints"> = InputOf<Name> & { relayTicket: string };

export function readCheckpoints(
  cluster: Needed,
  actor: Actor,
  { params, query: { rank, resume }, relayTicket }: Relayed<"readCheckpoints">,
): { expiresAtMs?: number } {
  const job = requireOwnJob(cluster, actor, params.id);
  requireRankNumber(job, rank);
  const source = ownSourcesOf(job)?.[rank]?.[0];
  if (!source) throw new ApiError("no_checkpoints", `job ${job.id} has no checkpoints`);
  askHolder(cluster, job, source, {
    ticket: relayTicket,
    isResumed: resume,
    patienceMs: resume ? Number.POSITIVE_INFINITY : 0,
  });
  return { expiresAtMs: actor.expiresAtMs };
}

/** A worker gets only what its order names, and only while it prepares that attempt. */
export function fetchCheckpoints(
  cluster: Needed,
  actor: Actor,
  { query: { source: index, resume, ...ref }, relayTicket }: Relayed<"fetchCheckpoints">,
): { expiresAtMs?: number } {
  const { job, attempt, rank } = requireRank(cluster, actor, ref);
  const isPreparing = attempt.number === job.attempt?.number && attempt.placements[rank]?.state === "starting";
  const source = isPreparing ? planFor(job, rank)?.sources[index] : undefined;
  if (!source) throw new ApiError("forbidden", `${actor.name} is starting no attempt that needs these checkpoints`);
  askHolder(cluster, job, source, { ticket: relayTicket, isResumed: resume, patienceMs: RECONNECT_MS });
  return {};
}

/** A holder that has been offline for less than `patienceMs` is reported as an outage, which clients wait out. */
function askHolder(
  { stores, scheduling, step }: Needed,
  job: Job,
  source: CheckpointSource,
  { patienceMs, ...visit }: { ticket: string; isResumed: boolean; patienceMs: number },
): void {
  const { workers } = scheduling.fleet;
  const where = `the checkpoints of job ${source.jobId} are on ${source.workerName}`;
  const sharers = source.isShared ? [...workers.values()].filter(({ record }) => record.inventory.hasSharedDir) : [];
  const writer = workers.get(source.workerId);
  const holder = [writer, ...sharers].find((each) => each && whyCannotSend(each.record) === null) ?? writer;
  if (!holder) throw new ApiError("not_found", `${where}, which has been removed from the cluster`);
  const why = whyCannotSend(holder.record);
  if (why !== null) {
    const { offlineSinceMs, lostAtMs } = holder.record;
    if (offlineSinceMs === null) throw new ApiError("conflict", `${where}, which ${why}`);
    const mayReturn = step.nowMs - offlineSinceMs < patienceMs && (lostAtMs ?? 0) < offlineSinceMs;
    throw new ApiError(
      mayReturn ? "unavailable" : "worker_offline",
      `${where}, which ${why}`,
      mayReturn ? 1 : undefined,
    );
  }
  const owner = source.jobId === job.id ? job.owner : (job.resumed?.owner ?? job.owner);
  const unixUser = stores.people.get(owner)?.unixUser ?? undefined;
  const isGang = job.spec.nodes > 1;
  step.outbox.tell(holder.record, { type: "serveCheckpoints", ...visit, source, isGang, owner, unixUser });
}
