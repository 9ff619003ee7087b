import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { JobView } from "../../protocol/job.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { cancel, cancelledBy, requeue } from "../../scheduling/lifecycle/transitions.ts";
import { rowsOf } from "../../scheduling/limits/allowance.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Actor } from "../access/actor.ts";
import { requireOwnJob } from "../access/lookups.ts";
import { applyChanges, requireWaiting } from "../jobs/change.ts";
import { dispatch } from "../jobs/dispatch.ts";
import { reviveJob } from "../jobs/retry.ts";
import type { Parts } from "../state/cluster.ts";
import { JobViewer } from "../views/jobs.ts";

type ControlParts = Parts<"host" | "stores" | "scheduling" | "offers" | "jobWriter" | "step">;

export function cancelJob(cluster: ControlParts, actor: Actor, { params }: InputOf<"cancelJob">): JobView {
  const { jobWriter, step } = cluster;
  const job = requireOwnJob(cluster, actor, params.id);
  return show(cluster, jobWriter.save(step, job, cancel(job, cancelledBy(actor.name), step.nowMs)));
}

export function holdJob(cluster: ControlParts, actor: Actor, { params }: InputOf<"holdJob">): JobView {
  return setHeld(cluster, requireOwnJob(cluster, actor, params.id), true);
}

export function releaseJob(cluster: ControlParts, actor: Actor, { params }: InputOf<"releaseJob">): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  // Repeating a release is no error, even though the job may have started since.
  return job.isHeld ? setHeld(cluster, job, false) : show(cluster, job);
}

export function changeJob(cluster: ControlParts, actor: Actor, { params, body }: InputOf<"changeJob">): JobView {
  return show(cluster, applyChanges(cluster, actor, requireOwnJob(cluster, actor, params.id), body));
}

export function requeueJob(
  cluster: ControlParts & Parts<"chores">,
  actor: Actor,
  { params, body }: InputOf<"requeueJob">,
): JobView {
  const { stores, jobWriter, step } = cluster;
  const job = requireOwnJob(cluster, actor, params.id);
  const latest = job.attempt?.number ?? 0;
  const { attempt = latest, reason, held } = body;
  if (attempt > latest) throw new ApiError("conflict", `job ${job.id} has no attempt ${attempt}; it has had ${latest}`);
  if (attempt < latest) return show(cluster, job);
  // Other jobs may have taken a succeeded job's outputs as their inputs.
  if (body.evenIfEnded && hasEnded(job.state) && !(job.state === "succeeded" && job.spec.outputs?.length)) {
    const revived = reviveJob(cluster, actor, job);
    cluster.chores.spare(revived);
    return held ? setHeld(cluster, revived, true) : show(cluster, revived);
  }
  if (job.isCancelled || hasEnded(job.state) || latest === 0) {
    const state = job.isCancelled ? "cancelled" : job.state;
    throw new ApiError("conflict", `the state of job ${job.id} is ${state}; only a running job can be requeued`);
  }
  const requeued = requeue(job, `requeued by ${actor.name}${reason ? `: ${reason}` : ""}`, step.nowMs);
  if (requeued !== job) stores.meter.charge(actor.name, rowsOf({ jobs: 1, dependencies: 0 }), step.nowMs);
  return show(cluster, jobWriter.save(step, job, held && !job.isHeld ? { ...requeued, isHeld: true } : requeued));
}

export function retryJob(
  cluster: ControlParts & Parts<"chores">,
  actor: Actor,
  { params }: InputOf<"retryJob">,
): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  if (job.state !== "failed" && job.state !== "cancelled") {
    throw new ApiError(
      "conflict",
      `the state of job ${job.id} is ${job.state}; only a failed or cancelled job can be retried`,
    );
  }
  const revived = reviveJob(cluster, actor, job);
  cluster.chores.spare(revived);
  return show(cluster, revived);
}

function setHeld(cluster: ControlParts, job: Job, isHeld: boolean): JobView {
  const { jobWriter, step } = cluster;
  // A job that is requeued and held can be released before it has stopped.
  if (isHeld || hasEnded(job.state)) requireWaiting(job, isHeld ? "be held" : "be released");
  return show(cluster, jobWriter.save(step, job, { ...job, isHeld }));
}

function show(cluster: ControlParts, job: Job): JobView {
  dispatch(cluster);
  return new JobViewer(cluster, () => true).view(job);
}
