import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { plural } from "../../protocol/format.ts";
import { CLOSE } from "../../protocol/frames.ts";
import type { WorkerView } from "../../protocol/worker.ts";
import { applyLoss } from "../../scheduling/lifecycle/transitions.ts";
import { hostOf, stateOf, type Worker, type WorkerRecord } from "../../scheduling/model/worker.ts";
import type { Actor } from "../access/actor.ts";
import { tags } from "../host.ts";
import { reviewAwaitedOutputs } from "../jobs/dependencies.ts";
import type { Parts } from "../state/cluster.ts";
import { timeOrNull } from "../views/jobs.ts";
import { reconnectFileWatchers } from "../views/watchers.ts";
import { changeRanksOn, disconnect } from "../workers/connections.ts";

type OfWorker = InputOf<"drainWorker">;

export function listWorkers(cluster: Parts<"scheduling">): AnswerOf<"listWorkers"> {
  const workers = [...cluster.scheduling.fleet.workers.values()].map((worker) => view(cluster, worker));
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

export function drainWorker(cluster: Parts<"scheduling" | "workerWriter">, _: Actor, input: OfWorker): WorkerView {
  return change(cluster, requireWorker(cluster, input), { isDraining: true });
}

export function resumeWorker(cluster: Parts<"scheduling" | "workerWriter">, _: Actor, input: OfWorker): WorkerView {
  return change(cluster, requireWorker(cluster, input), {
    isDraining: false,
    quarantine: null,
    startFailures: [],
    failingSets: [],
  });
}

export function loseWorker(
  cluster: Parts<"stores" | "chores" | "scheduling" | "deadlines" | "jobWriter" | "workerWriter" | "step">,
  actor: Actor,
  input: OfWorker,
): WorkerView {
  const worker = requireWorker(cluster, input);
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

function change(
  cluster: Parts<"scheduling" | "workerWriter">,
  worker: Worker,
  changed: Partial<WorkerRecord>,
): WorkerView {
  return view(cluster, cluster.workerWriter.save({ ...worker.record, ...changed }));
}

function view({ scheduling }: Parts<"scheduling">, worker: Worker): WorkerView {
  const { record, room } = worker;
  const { inventory, condition } = record;
  const jobs = scheduling.jobsOn(worker);
  const gpus = condition.cards.map(({ id, backend, model, memoryMiB, sizeGb, withheld, occupied }) => ({
    id,
    backend,
    model,
    memoryMiB,
    sizeGb,
    jobs: jobs.flatMap((job) => {
      const occupant = worker.occupants.get(job.id);
      return occupant?.assignment.cardIds.includes(id)
        ? { id: job.id, owner: job.owner, reservedMiB: occupant.allocation.shape.vramMiB || memoryMiB }
        : [];
    }),
    reason: withheld ?? occupied ?? null,
  }));
  return {
    name: record.name,
    state: stateOf(record),
    reason:
      record.quarantine ??
      (worker.isUnresponsive ? "it has not answered an offer" : (condition.declining ?? condition.gpuFault)) ??
      record.failingSets?.findLast(({ heldBack }) => heldBack)?.heldBack ??
      null,
    version: record.version,
    site: record.site,
    address: inventory.address,
    host: hostOf(record),
    labels: inventory.labels,
    cpus: inventory.cpus,
    freeCpus: Math.max(0, room.milliCpus) / 1000,
    memoryMiB: inventory.memoryMiB,
    freeMemoryMiB: Math.max(0, room.memoryMiB),
    slots: inventory.slots,
    gpus,
    jobs: jobs.map(({ id }) => id),
    offlineSince: timeOrNull(record.offlineSinceMs),
  };
}
