import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { JobView } from "../../protocol/job.ts";
import type { Job } from "../../scheduling/job.ts";
import { brokenDependency, cancel, cancelledBy } from "../../scheduling/lifecycle.ts";
import { type Actor, requireOwnJob } from "../actor.ts";
import type { Cluster } from "../cluster.ts";
import { reviveJob } from "../dependencies.ts";
import { dispatch } from "../dispatch.ts";
import { saveJob } from "../save.ts";
import { JobViewer } from "../views.ts";

export function cancelJob(cluster: Cluster, actor: Actor, { params }: InputOf<"cancelJob">): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  return show(cluster, saveJob(cluster, job, cancel(job, cancelledBy(actor.name), cluster.nowMs)));
}

export function holdJob(cluster: Cluster, actor: Actor, { params }: InputOf<"holdJob">): JobView {
  return changeWaiting(cluster, requireOwnJob(cluster, actor, params.id), { isHeld: true }, "be held");
}

export function releaseJob(cluster: Cluster, actor: Actor, { params }: InputOf<"releaseJob">): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  // Repeating a release is no error, even though the job may have started since.
  return job.isHeld ? changeWaiting(cluster, job, { isHeld: false }, "be released") : show(cluster, job);
}

export function changeJob(cluster: Cluster, actor: Actor, { params, body }: InputOf<"changeJob">): JobView {
  return changeWaiting(cluster, requireOwnJob(cluster, actor, params.id), body, "have its priority changed");
}

export function retryJob(cluster: Cluster, actor: Actor, { params }: InputOf<"retryJob">): JobView {
  const job = requireOwnJob(cluster, actor, params.id);
  if (job.state !== "failed" && job.state !== "cancelled") {
    throw new ApiError(
      "conflict",
      `the state of job ${job.id} is ${job.state}; only a failed or cancelled job can be retried`,
    );
  }
  const broken = reviveJob(cluster, job);
  if (broken) throw new ApiError("conflict", `${brokenDependency(broken).message}; retry that one first`);
  return show(cluster, cluster.getJob(job.id));
}

function changeWaiting(
  cluster: Cluster,
  job: Job,
  change: Partial<Pick<Job, "isHeld" | "priority">>,
  what: string,
): JobView {
  if (job.state !== "queued") {
    throw new ApiError("conflict", `the state of job ${job.id} is ${job.state}; only a waiting job can ${what}`);
  }
  return show(cluster, saveJob(cluster, job, { ...job, ...change }));
}

function show(cluster: Cluster, job: Job): JobView {
  dispatch(cluster);
  return new JobViewer(cluster, () => true).view(job);
}
