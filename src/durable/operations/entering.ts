// Letting a job's owner in: to a process of their own inside the job, or to a port.

import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { AttemptRef } from "../../protocol/frames.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { STEPS_FEATURE } from "../../protocol/step.ts";
import { VISITS_FEATURE, type VisitKind } from "../../protocol/visit.ts";
import { isOpen, type Job, refOf, withHistoryItem } from "../../scheduling/model/job.ts";
import type { WorkerRecord } from "../../scheduling/model/worker.ts";
import type { Actor } from "../access/actor.ts";
import { requireJob, requireRankNumber } from "../access/lookups.ts";
import type { Parts } from "../state/cluster.ts";
import { requireRowsForChange } from "../state/spending.ts";

type EnterParts = Parts<"host" | "stores" | "scheduling" | "jobWriter" | "step">;
type Relayed<Name extends "enterJob" | "forwardJob"> = InputOf<Name> & { relayTicket: string };

/** What the job's history says. Null for `sshKey`, which only prepares ssh, and for steps, which have records. */
const DEED_OF_KIND: Record<VisitKind, string | null> = {
  exec: "ran a command with exec",
  shell: "opened a shell",
  download: "copied files out with cp",
  upload: "copied files in with cp",
  sshKey: null,
  ssh: "connected with ssh",
  console: "connected to its input",
  step: null,
};

/** A browser opens many connections to a forwarded port, and each item of the history is a billed write. */
const SAME_FORWARD_MS = 10 * 60_000;

export function enterJob(cluster: EnterParts, actor: Actor, input: Relayed<"enterJob">): { expiresAtMs?: number } {
  const { kind, rank, resume } = input.query;
  const job = requireOwner(cluster, actor, input.params.id);
  if (kind === "console" && !job.spec.interactive)
    throw new ApiError("invalid_request", `job ${job.id} is not interactive`);
  // Rank 0's command may start a step while another rank is still being prepared.
  if (kind === "step" && job.attempt?.placements[rank]?.state === "starting")
    throw new ApiError("unavailable", `rank ${rank} of job ${job.id} is still being prepared`, 0);
  const { ref, worker } = requireRunning(cluster, job, rank);
  requireVisits(job, worker, kind === "step" ? STEPS_FEATURE : VISITS_FEATURE);
  const deed = DEED_OF_KIND[kind];
  if (deed && !resume) note(cluster, actor, job, describe(job, deed, rank));
  cluster.step.outbox.tell(worker, { type: "serveVisit", ref, ticket: input.relayTicket, kind, isResumed: resume });
  return { expiresAtMs: actor.expiresAtMs };
}

export function forwardJob(cluster: EnterParts, actor: Actor, input: Relayed<"forwardJob">): { expiresAtMs?: number } {
  // A 0.1.0 Worker sends no query.
  const { rank = 0, port } = input.query ?? {};
  const job = requireOwner(cluster, actor, input.params.id);
  if (port === undefined && job.spec.type !== "service")
    throw new ApiError("invalid_request", `job ${job.id} has no LABQ_PORT; only a service gets one, so name a port`);
  const { ref, worker } = requireRunning(cluster, job, rank);
  if (port !== undefined) requireVisits(job, worker);
  const message = describe(job, `forwarded ${port === undefined ? "LABQ_PORT" : `port ${port}`}`, rank);
  if (!job.history?.some((item) => item.message === message && cluster.step.nowMs - item.atMs < SAME_FORWARD_MS))
    note(cluster, actor, job, message);
  cluster.step.outbox.tell(worker, { type: "serveTunnel", ref, ticket: input.relayTicket, port });
  return { expiresAtMs: actor.expiresAtMs };
}

/** Not even an admin may enter, since whoever does can act as the owner's Unix user and read the owner's secrets. */
function requireOwner(cluster: EnterParts, actor: Actor, id: number): Job {
  const job = requireJob(cluster, id);
  if (job.owner !== actor.name) throw new ApiError("forbidden", `only its owner, ${job.owner}, may enter job ${id}`);
  return job;
}

function requireRunning({ scheduling }: EnterParts, job: Job, rank: number): { ref: AttemptRef; worker: WorkerRecord } {
  requireRankNumber(job, rank);
  const { id, state, attempt } = job;
  if (hasEnded(state)) throw new ApiError("conflict", `job ${id} has ended: its state is ${state}`);
  const placement = attempt?.placements[rank];
  if (state === "queued" || !attempt || !placement)
    throw new ApiError("conflict", `job ${id} has not started${attempt ? " again" : ""}; "labq why ${id}" says why`);
  const worker = scheduling.fleet.workers.get(placement.workerId)?.record;
  if (!worker || !isOpen(placement)) throw new ApiError("conflict", `rank ${rank} of job ${id} has ended`);
  if (placement.state === "starting")
    throw new ApiError("conflict", `job ${id} has not started: it is being prepared on ${worker.name}`);
  if (!worker.connectionId || placement.isUnreachable)
    throw new ApiError("unavailable", `job ${id} runs on ${worker.name}, which is out of contact`, 0);
  return { ref: refOf(id, attempt), worker };
}

function requireVisits({ id }: Job, { name, features }: WorkerRecord, feature = VISITS_FEATURE): void {
  if (features?.includes(feature)) return;
  throw new ApiError(
    "conflict",
    `job ${id} runs on ${name}, whose agent is too old to ${feature === STEPS_FEATURE ? "run steps" : "let anyone in"}; run "labq agent upgrade" there`,
  );
}

function describe({ owner, spec }: Job, deed: string, rank: number): string {
  return `${owner} ${deed}${spec.nodes > 1 ? `, on rank ${rank}` : ""}`;
}

function note(cluster: EnterParts, actor: Actor, job: Job, message: string): void {
  const { jobWriter, step } = cluster;
  requireRowsForChange(cluster, actor);
  jobWriter.save(step, job, withHistoryItem(job, { code: "entered", message }, step.nowMs));
}
