import type { Caller, Role } from "../../protocol/access.ts";
import { type EndpointName, endpoints } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { CLOSE } from "../../protocol/frames.ts";
import type { Job } from "../../scheduling/model/job.ts";
import { tags } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import { EndedSessions } from "../storage/ended-sessions.ts";
import { requireHolder, requireJobsRight } from "./job-credential.ts";

export const ROOT: Actor = { id: "root", name: "admin", role: "admin" };

/** A caller whose token is neither revoked nor expired. */
export interface Actor {
  /** The token's id, or the worker's. */
  id: string;
  name: string;
  role: Role | "worker";
  /** When the token or session expires. Sockets opened with it are closed then. */
  expiresAtMs?: number;
  /** Set when the caller is this job, with its own credential. */
  jobId?: number;
  /** Set when a browser's session stands in for the token. */
  session?: { id: string; endsAtMs: number };
}

export function authorize(
  cluster: Parts<"host" | "stores" | "scheduling" | "rateLimiter" | "step">,
  caller: Caller,
  endpoint: EndpointName,
  input?: unknown,
): Actor {
  const { host, stores, rateLimiter, step } = cluster;
  const actor = identify(cluster, caller);
  const rate = stores.settings.value.maxRequestsPerSecond;
  // An admin who has set the rate too low must still be able to raise it, and anybody to sign out.
  const isLimited = endpoint !== "changeSettings" && endpoint !== "endSession";
  if (rate !== null && isLimited && !rateLimiter.admits(actor.id, rate, step.nowMs)) {
    throw new ApiError(
      "rate_limited",
      `a token may make ${rate} requests a second, and a large one counts as several; slow down, or submit in batches`,
    );
  }
  const roles: readonly string[] = endpoints[endpoint].roles;
  if (!roles.includes(actor.role)) {
    throw new ApiError("forbidden", `this needs the role ${roles.join(" or ")}; the token's role is ${actor.role}`);
  }
  if (actor.jobId !== undefined) requireJobsRight(cluster, actor.jobId, endpoint, input);
  const { sessionEndsAtMs, sessionId = "" } = caller;
  if (sessionEndsAtMs === undefined) return actor;
  if (sessionEndsAtMs <= step.nowMs) throw new ApiError("unauthorized", "the session has expired");
  if (new EndedSessions(host.sql).has(sessionId, sessionEndsAtMs))
    throw new ApiError("unauthorized", "the session has been signed out");
  const expiresAtMs = Math.min(sessionEndsAtMs, actor.expiresAtMs ?? sessionEndsAtMs);
  return { ...actor, expiresAtMs, session: { id: sessionId, endsAtMs: sessionEndsAtMs } };
}

function identify({ stores, scheduling, step }: Parts<"stores" | "scheduling" | "step">, caller: Caller): Actor {
  if (caller.kind === "root") return ROOT;
  if (caller.kind === "job") {
    const { id, owner } = requireHolder({ stores, scheduling }, caller, ROOT.name);
    return { id: caller.id, name: owner, role: "user", jobId: id };
  }
  if (caller.kind === "token") {
    const token = stores.tokens.get(caller.id);
    if (!token) throw new ApiError("unauthorized", "the token has been revoked");
    const expiresAtMs = token.expiresAt === null ? undefined : Date.parse(token.expiresAt);
    if (expiresAtMs !== undefined && expiresAtMs <= step.nowMs)
      throw new ApiError("unauthorized", `the token expired at ${token.expiresAt}`);
    return { ...token, expiresAtMs };
  }
  const worker = scheduling.fleet.workers.get(caller.id);
  if (!worker) throw new ApiError("unauthorized", "this worker has been removed from the cluster");
  return { id: caller.id, name: worker.record.name, role: "worker" };
}

export function controls(actor: Actor, job: Job): boolean {
  return actor.role === "admin" || (actor.role === "user" && actor.name === job.owner);
}

/** Revoking a token closes the sockets that have this tag. */
export function tagOf(actor: Actor): string {
  return tags.token(actor.id);
}

export function revoke({ stores, step }: Parts<"stores" | "step">, tokenId: string): void {
  stores.tokens.delete(tokenId);
  step.outbox.close(tags.token(tokenId), CLOSE.revoked, "the token has been revoked");
}
