// Where a log is read from: its row, its agent through the Relay, or R2.

import type { InputOf } from "../../../protocol/endpoints.ts";
import { refOf } from "../../../scheduling/model/job.ts";
import type { Actor } from "../../access/actor.ts";
import { requireAttempt, requireRankNumber, requireReadableJob } from "../../access/lookups.ts";
import type { Parts } from "../../state/cluster.ts";
import { rankPathOf } from "../../storage/file-paths.ts";
import { hasFileExpired } from "../../views/file-states.ts";

export type LogPlace =
  | { kind: "inline"; base64: string }
  /** `path` is where it is in R2, whole or in segments. `isServed` if its agent has been asked to dial the Relay. */
  | { kind: "file"; path: string; isServed: boolean; expiresAtMs?: number };

type Input = InputOf<"streamLog"> & { relayTicket: string };

export function readLog(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { params, query, relayTicket }: Input,
): LogPlace {
  const job = requireReadableJob(cluster, actor, params.id);
  requireRankNumber(job, query.rank);
  const attempt = requireAttempt(cluster, job, query.attempt);
  const placement = attempt?.placements[query.rank];
  if (!attempt || !placement || hasFileExpired(cluster, job, attempt, query.rank, "log"))
    return { kind: "inline", base64: "" };
  if (typeof placement.log === "object") return { kind: "inline", base64: placement.log.inline };

  const ref = refOf(job.id, attempt);
  const holder =
    placement.log === "worker" ? cluster.scheduling.fleet.workers.get(placement.workerId)?.record : undefined;
  if (holder) cluster.step.outbox.tell(holder, { type: "serveLog", ref, ticket: relayTicket });
  return {
    kind: "file",
    path: rankPathOf("logs", ref, query.rank),
    expiresAtMs: actor.expiresAtMs,
    isServed: Boolean(holder?.connectionId),
  };
}

export const streamLog = readLog;
