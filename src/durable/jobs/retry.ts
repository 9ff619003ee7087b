import { ApiError, unwrap } from "../../protocol/errors.ts";
import type { QueueSettings } from "../../protocol/queue.ts";
import { dependenciesOf, describeBroken, keyOfDependency } from "../../scheduling/lifecycle/dependencies.ts";
import { revive } from "../../scheduling/lifecycle/transitions.ts";
import { rowsOf } from "../../scheduling/limits/allowance.ts";
import { lastExpiredAttempt } from "../../scheduling/limits/retention.ts";
import { grantTimeLimit } from "../../scheduling/limits/time-limit.ts";
import type { Job } from "../../scheduling/model/job.ts";
import { useSnapshot } from "../expiry/snapshots.ts";
import type { Parts } from "../state/cluster.ts";
import { type Requester, requireAllowance } from "../state/spending.ts";
import { Standings } from "../views/standings.ts";
import { requireAccess, requireRoomForPool, requireRoomForShape, requireSecrets } from "./admission.ts";
import { findParents, type Parents, ruleOnArchived, withNamesake } from "./dependencies.ts";
import { requireInputsKept } from "./inputs.ts";
import { Namesakes } from "./namesakes.ts";
import { keepCohorts } from "./set-references.ts";

/** Queues an ended job again if it passes every check that a submit makes. Otherwise it throws, and the job stays. */
export function reviveJob(
  cluster: Parts<"host" | "stores" | "scheduling" | "jobWriter" | "step">,
  requester: Requester,
  job: Job,
  foundSecrets?: Set<string>,
  namesakes = new Namesakes(cluster),
): Job {
  const { stores, jobWriter, step } = cluster;
  const timeLimitSeconds = regrantTimeLimit(job, requireQueueForRetry(cluster, requester, job.queue, [job.owner]));
  const parents = requireParents(cluster, { ...job, namesake: undefined });
  const { unmetKeys, inputs, openAlternatives, namesake } = withNamesake(namesakes, job, parents);
  const work = { jobs: 1, dependencies: unmetKeys.length };
  requireAllowance(cluster, requester, work);
  const { code, slurm } = job.spec;
  if (code !== undefined && !useSnapshot(cluster, { owner: job.owner, sha256: code }))
    throw new ApiError("conflict", `the code of job ${job.id} has expired; submit it anew`);
  if (slurm && !useSnapshot(cluster, { owner: job.owner, sha256: slurm.bundle }))
    throw new ApiError("conflict", `the script and environment of job ${job.id} have expired; submit it anew`);
  requireSecrets(cluster, job.owner, job.spec, foundSecrets);
  requireInputsKept(cluster, job);

  const { log, outputs } = stores.expired.value;
  const expiredAttempts = {
    log: lastExpiredAttempt(job, "log", log),
    outputs: lastExpiredAttempt(job, "outputs", outputs),
  };
  const revived = {
    ...revive(job, unmetKeys.length, step.nowMs),
    inputs,
    openAlternatives,
    namesake,
    timeLimitSeconds,
    expiredAttempts,
  };
  requireRoomForShape(cluster, revived);
  requireRoomForPool(cluster, revived);
  if (namesake) keepCohorts(cluster, [namesake]);
  stores.dependencies.replace([...dependenciesOf(job).map(keyOfDependency), ...unmetKeys], unmetKeys, job.id);
  stores.meter.charge(requester.name, rowsOf(work), step.nowMs);
  return jobWriter.save(step, job, revived);
}

/** A person's own queue is made on first use. Any other that is gone was removed on purpose, and stays removed. */
export function requireQueueForRetry(
  cluster: Parts<"stores">,
  requester: Requester,
  queue: string,
  owners: string[],
): QueueSettings {
  const settings = requireAccess(cluster, requester, queue);
  if (cluster.stores.queues.find(queue) || owners.includes(queue)) return settings;
  throw new ApiError("conflict", `queue ${queue} has been removed; an admin can make it again with "labq queue set"`);
}

/** The job keeps the limit that it had, extensions included, as far as its queue now allows. */
function regrantTimeLimit({ queue, spec, timeLimitSeconds }: Job, settings: QueueSettings): number | null {
  const granted = unwrap(grantTimeLimit(queue, settings, spec.timeLimitSeconds));
  const wasLifted = spec.timeLimitSeconds !== undefined && settings.maxTimeLimitSeconds === null;
  if (timeLimitSeconds === null) return wasLifted ? null : granted;
  return Math.min(timeLimitSeconds, settings.maxTimeLimitSeconds ?? timeLimitSeconds);
}

function requireParents(cluster: Parts<"stores" | "scheduling" | "step">, job: Job): Parents {
  const parents = findParents(new Standings(cluster), job, cluster.step.nowMs);
  if (parents.broken) {
    const { dependency, reason } = parents.broken;
    const remedy = dependency.lastJobId === undefined ? "retry that one first" : "retry the set first";
    throw new ApiError(
      "conflict",
      dependency.condition === "success" ? `${reason.message}; ${remedy}` : reason.message,
    );
  }
  for (const dependency of parents.missing) {
    const { condition, id, lastJobId } = dependency;
    if (lastJobId !== undefined && cluster.stores.jobSets.get(id))
      throw new ApiError("conflict", `a job set that job ${job.id} waits for has changed too much; submit it anew`);
    const ruling = ruleOnArchived(dependency);
    // Unless a dependency ended the job, a parent that had to succeed or fail is taken to have done so.
    if (ruling.state !== "broken" || (condition !== "outputs" && job.reason?.code !== "dependency")) continue;
    throw new ApiError("conflict", `${describeBroken(job, dependency, ruling.text).message}; submit this one anew`);
  }
  return parents;
}
