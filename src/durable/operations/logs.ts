import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { AttemptRef } from "../../protocol/frames.ts";
import { isAttemptOf, refOf } from "../../scheduling/job.ts";
import { type Actor, requireOwnJob } from "../actor.ts";
import type { Cluster } from "../cluster.ts";

export type LogPlace =
  | { kind: "inline"; base64: string }
  /** `path` is where it is in R2, whole or in segments. `isServed` if its agent has been asked to dial the Relay. */
  | { kind: "file"; path: string; isServed: boolean };

type Input = InputOf<"streamLog"> & { relayTicket: string };

export function readLog(cluster: Cluster, actor: Actor, { params, query, relayTicket }: Input): LogPlace {
  const job = requireOwnJob(cluster, actor, params.id);
  if (query.rank >= job.spec.nodes) {
    throw new ApiError("not_found", `job ${job.id} has no rank ${query.rank}; its last is ${job.spec.nodes - 1}`);
  }
  const attempt = query.attempt === undefined ? job.attempt : cluster.findAttempt(job, query.attempt);
  if (attempt === undefined) {
    throw new ApiError(
      "not_found",
      `job ${job.id} has no attempt ${query.attempt}; it has had ${job.attempt?.number ?? 0}`,
    );
  }
  const placement = attempt?.placements[query.rank];
  if (!attempt || !placement) return { kind: "inline", base64: "" };
  if (typeof placement.log === "object") return { kind: "inline", base64: placement.log.inline };

  const ref = refOf(job.id, attempt);
  const holder = placement.log === "worker" ? cluster.fleet.workers.get(placement.workerId)?.record : undefined;
  if (holder) cluster.outbox.tell(holder, { type: "serveLog", ref, ticket: relayTicket });
  return { kind: "file", path: logPathOf(ref, query.rank), isServed: Boolean(holder?.connectionId) };
}

export const streamLog = readLog;

export function createLogTicket(
  cluster: Cluster,
  actor: Actor,
  { body: { ref } }: InputOf<"createLogTicket">,
): { path: string } {
  const job = cluster.findJob(ref.jobId);
  const attempt = (job && cluster.findAttempt(job, ref.attempt)) ?? null;
  const rank = isAttemptOf(ref, attempt) ? attempt.placements.findIndex(({ workerId }) => workerId === actor.id) : -1;
  if (rank < 0) throw new ApiError("not_found", `${actor.name} did not run attempt ${ref.attempt} of job ${ref.jobId}`);
  return { path: logPathOf(ref, rank) };
}

function logPathOf({ jobId, attempt, nonce }: AttemptRef, rank: number): string {
  return `logs/${jobId}/${attempt}-${nonce}/${rank}`;
}
