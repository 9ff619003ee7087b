import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { formatList, formatTime, plural } from "../../protocol/format.ts";
import { CLOSE } from "../../protocol/frames.ts";
import { DURATION_SECONDS_MAX } from "../../protocol/limits.ts";
import type { WorkerView } from "../../protocol/worker.ts";
import { advanceDrain, mayRunPast, nextDrainChangeMs } from "../../scheduling/lifecycle/drains.ts";
import { applyLoss } from "../../scheduling/lifecycle/transitions.ts";
import { withHistoryItem } from "../../scheduling/model/job.ts";
import {
  describeDrain,
  isOwnedBy,
  type PlannedDrain,
  type Worker,
  type WorkerRecord,
  withOwners,
} from "../../scheduling/model/worker.ts";
import type { Actor } from "../access/actor.ts";
import { tags } from "../host.ts";
import { reviewAwaitedOutputs } from "../jobs/dependencies.ts";
import type { Parts } from "../state/cluster.ts";
import { reconnectFileWatchers } from "../views/watchers.ts";
import { viewWorker } from "../views/workers.ts";
import { changeRanksOn, disconnect } from "../workers/connections.ts";

const CLOCK_SKEW_MS_MAX = 5 * 60_000;

type OfWorker = InputOf<"drainWorker">;

export function listWorkers(cluster: Parts<"scheduling">): AnswerOf<"listWorkers"> {
  const workers = [...cluster.scheduling.fleet.workers.values()].map((worker) => viewWorker(cluster, worker));
  return { workers: workers.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

/** Asks the agents for readings, except those just asked. Readings are not stored, so the caller gathers them outside any step. */
export function listGpus(
  cluster: Parts<"scheduling" | "step">,
  _: Actor,
  { requestId, askedIds }: { requestId: string; askedIds?: string[] },
): { workers: WorkerView[]; asked: [id: string, name: string][] } {
  const asked = [...cluster.scheduling.fleet.workers.values()]
    .map(({ record }) => record)
    .filter(({ connectionId, condition }) => connectionId !== null && condition.cards.length > 0);
  const skipped = new Set(askedIds);
  for (const record of asked)
    if (!skipped.has(record.id)) cluster.step.outbox.tell(record, { type: "sample", requestId });
  return { ...listWorkers(cluster), asked: asked.map(({ id, name }) => [id, name]) };
}

export function changeWorker(
  cluster: Parts<"stores" | "scheduling" | "chores" | "workerWriter">,
  actor: Actor,
  input: InputOf<"changeWorker">,
): WorkerView {
  const { stores, scheduling, chores } = cluster;
  const worker = requireWorker(cluster, input);
  const owners = [...new Set(input.body.owners ?? worker.record.owners)];
  const added = owners.filter((owner) => !isOwnedBy(worker.record, owner));
  const stranger = added.find((owner) => owner !== actor.name && !stores.people.get(owner));
  if (stranger)
    throw new ApiError("invalid_request", `owners: there is no person ${stranger}; "labq user list" lists them`);
  const firstWaitingId = stores.jobs.firstQueuedId();
  for (const owner of added) {
    if (firstWaitingId === undefined || scheduling.fleet.isOwner(owner)) continue;
    const range = { jobSetId: null, owner, reachedId: firstWaitingId - 1, lastJobId: stores.ids.last };
    chores.add({ kind: "moveToOwnersLine", person: owner, ...range });
  }
  return change(cluster, worker, withOwners(worker.record, owners));
}

export function drainWorker(cluster: Parts<"scheduling" | "workerWriter">, actor: Actor, input: OfWorker): WorkerView {
  return change(cluster, requireOwnWorker(cluster, actor, input), { isDraining: true });
}

export function planDrain(
  cluster: Parts<"scheduling" | "deadlines" | "notices" | "jobWriter" | "workerWriter" | "step">,
  actor: Actor,
  input: InputOf<"planDrain">,
): WorkerView {
  const { nowMs } = cluster.step;
  const { at, forSeconds, reason = null } = input.body;
  const worker = requireOwnWorker(cluster, actor, input);
  const askedMs = at === undefined ? nowMs : Date.parse(at);
  if (askedMs < nowMs - CLOCK_SKEW_MS_MAX)
    throw new ApiError("invalid_request", `at: ${formatTime(askedMs)} has passed`);
  if (askedMs > nowMs + DURATION_SECONDS_MAX * 1000)
    throw new ApiError("invalid_request", `at: must be within ${DURATION_SECONDS_MAX / 86_400} days`);
  const atMs = Math.max(nowMs, askedMs);
  const untilMs = forSeconds === undefined ? null : atMs + Math.ceil(forSeconds * 1000);
  const plannedDrain = { atMs, untilMs, reason, by: actor.name, hasBegun: false };
  // A drain that begins now takes over from one that had no end.
  const record = advanceDrain(
    { ...worker.record, plannedDrain, isDraining: worker.record.isDraining && atMs > nowMs },
    nowMs,
  );
  cluster.deadlines.bringForward("plans", nextDrainChangeMs(record));
  if (atMs > nowMs) announceDrain(cluster, worker, plannedDrain);
  return change(cluster, worker, record);
}

/** Tells the owners of the jobs that may still be running when the drain begins. */
function announceDrain(
  { scheduling, notices, jobWriter, step }: Parts<"scheduling" | "notices" | "jobWriter" | "step">,
  worker: Worker,
  drain: PlannedDrain,
): void {
  const planned = `${drain.by} has planned to drain ${worker.record.name} from ${formatTime(drain.atMs)}${describeDrain(drain)}`;
  const fate = "labq stops no job then, but the machine may be shut down";
  const item = { code: "drain_planned", message: `${planned}; ${fate}` };
  const jobs = scheduling.jobsOn(worker).filter((job) => mayRunPast(job, drain.atMs, step.nowMs));
  for (const job of jobs) jobWriter.save(step, job, withHistoryItem(job, item, step.nowMs));
  for (const [owner, own] of Map.groupBy(jobs, (job) => job.owner)) {
    const ids = formatList(
      own.map(({ id }) => `${id}`),
      10,
    );
    notices.tellPerson(
      owner,
      `${planned}, when your ${own.length > 1 ? "jobs" : "job"} ${ids} may still be running; ${fate}`,
    );
  }
}

export function resumeWorker(cluster: Parts<"scheduling" | "workerWriter">, actor: Actor, input: OfWorker): WorkerView {
  return change(cluster, requireOwnWorker(cluster, actor, input), {
    isDraining: false,
    plannedDrain: undefined,
    quarantine: null,
    startFailures: [],
    failingSets: [],
  });
}

export function loseWorker(
  cluster: Parts<"stores" | "chores" | "scheduling" | "deadlines" | "jobWriter" | "workerWriter" | "step">,
  actor: Actor,
  input: InputOf<"loseWorker">,
): WorkerView {
  const worker = requireWorker(cluster, input);
  // A 0.1.0 Worker sends no query.
  const since = input.query?.offlineSince;
  if (since !== undefined && Date.parse(since) !== worker.record.offlineSinceMs)
    throw new ApiError("conflict", `${worker.record.name} has been in contact since then, so it is not lost`);
  const message = `${actor.name} declared ${worker.record.name} lost`;
  disconnect(cluster, worker, CLOSE.retry, "declared lost");
  changeRanksOn(cluster, worker, (job, rank) => applyLoss(job, rank, message, cluster.step.nowMs));
  reviewAwaitedOutputs(cluster);
  reconnectFileWatchers(cluster);
  return change(cluster, worker, { lostAtMs: cluster.step.nowMs });
}

export function removeWorker(
  cluster: Parts<"stores" | "chores" | "scheduling" | "workerWriter" | "step">,
  _: Actor,
  input: OfWorker,
): AnswerOf<"removeWorker"> {
  const { scheduling, workerWriter, step } = cluster;
  const worker = requireWorker(cluster, input);
  const { id, name } = worker.record;
  const jobs = scheduling.jobsOn(worker).length;
  if (jobs > 0)
    throw new ApiError("conflict", `${name} still has ${plural(jobs, "job")}; drain it and wait, or declare it lost`);
  workerWriter.remove(worker);
  reviewAwaitedOutputs(cluster);
  reconnectFileWatchers(cluster);
  step.outbox.close(tags.worker(id), CLOSE.revoked, "this worker has been removed from the cluster");
  return {};
}

function requireWorker({ scheduling }: Parts<"scheduling">, { params }: OfWorker): Worker {
  const worker = scheduling.findWorker(params.name);
  if (!worker) throw new ApiError("not_found", `there is no worker ${params.name}`);
  return worker;
}

function requireOwnWorker(cluster: Parts<"scheduling">, actor: Actor, input: OfWorker): Worker {
  const worker = requireWorker(cluster, input);
  const { name, owners } = worker.record;
  if (actor.role === "admin" || isOwnedBy(worker.record, actor.name)) return worker;
  const ofOwners = owners ? ` or its owners (${formatList([...owners])})` : "";
  throw new ApiError("forbidden", `only an admin${ofOwners} may drain or resume ${name}`);
}

function change(
  cluster: Parts<"scheduling" | "workerWriter">,
  worker: Worker,
  changed: Partial<WorkerRecord>,
): WorkerView {
  return viewWorker(cluster, cluster.workerWriter.save({ ...worker.record, ...changed }));
}
