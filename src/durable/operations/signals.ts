import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { JobView } from "../../protocol/job.ts";
import { isLive } from "../../protocol/job-states.ts";
import { SIGNALS_FEATURE } from "../../protocol/signals.ts";
import { isOpen, type Placement, refOf } from "../../scheduling/model/job.ts";
import type { WorkerRecord } from "../../scheduling/model/worker.ts";
import type { Actor } from "../access/actor.ts";
import { requireOwnJob } from "../access/lookups.ts";
import type { Parts } from "../state/cluster.ts";
import { JobViewer } from "../views/jobs.ts";

/** Every open rank is sent the signal, or none is. Nothing is stored, so a signal is never delivered late. */
export function signalJob(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { params, body }: InputOf<"signalJob">,
): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  const { id, state, attempt } = job;
  if (!attempt || !isLive(state))
    throw new ApiError("conflict", `the state of job ${id} is ${state}; only a running job can be sent a signal`);
  const workers = attempt.placements.filter(isOpen).map((placement) => requireListening(cluster, id, placement));
  for (const worker of workers) cluster.step.outbox.tell(worker, { type: "signal", ref: refOf(id, attempt), ...body });
  return new JobViewer(cluster, () => true).view(job);
}

function requireListening({ scheduling }: Parts<"scheduling">, id: number, placement: Placement): WorkerRecord {
  const { workerId, workerName: name } = placement;
  const worker = scheduling.fleet.workers.get(workerId)?.record;
  if (!worker?.connectionId || placement.isUnreachable)
    throw new ApiError("worker_offline", `job ${id} runs on ${name}, which is out of contact; no signal was sent`);
  if (placement.state === "starting")
    throw new ApiError("conflict", `job ${id} has not started: it is being prepared on ${name}`);
  if (worker.features?.includes(SIGNALS_FEATURE)) return worker;
  throw new ApiError(
    "conflict",
    `job ${id} runs on ${name}, whose agent is too old to send signals; run "labq agent upgrade" there`,
  );
}
