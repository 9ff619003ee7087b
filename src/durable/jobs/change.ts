import { type DependencyFields, dependencyFieldsOf } from "../../protocol/dependencies.ts";
import { ApiError, unwrap } from "../../protocol/errors.ts";
import { formatDuration, formatTime } from "../../protocol/format.ts";
import type { JobChanges } from "../../protocol/job-changes.ts";
import { jobSpec } from "../../protocol/job-spec.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { validate } from "../../protocol/validate.ts";
import { dependenciesOf, keyOfDependency } from "../../scheduling/lifecycle/dependencies.ts";
import { mayRunPast } from "../../scheduling/lifecycle/drains.ts";
import { cancel, extend, withStartAt } from "../../scheduling/lifecycle/transitions.ts";
import { grantTimeLimit } from "../../scheduling/limits/time-limit.ts";
import { currentSpecOf, type Job, NO_JOB_SET, nameOf } from "../../scheduling/model/job.ts";
import { describeDrain } from "../../scheduling/model/worker.ts";
import { findOvertaken } from "../../scheduling/sharing/current-reservations.ts";
import type { Parts } from "../state/cluster.ts";
import { type Requester, requireAllowance } from "../state/spending.ts";
import { DEFAULT_QUEUE_SETTINGS } from "../storage/queues.ts";
import { Standings } from "../views/standings.ts";
import { findParents, requireKnownParents, withNamesake } from "./dependencies.ts";
import { Namesakes } from "./namesakes.ts";
import { fixSetDependencies, keepCohorts } from "./set-references.ts";

type ChangeParts = Parts<"host" | "stores" | "scheduling" | "jobWriter" | "step">;

const ONLY_WHILE_WAITING = {
  priority: "priority",
  startAt: "start time",
  dependencies: "dependencies",
  maxParallel: "maxParallel",
} as const;

/** Makes all of the changes, or refuses and makes none. The job must have its whole spec. */
export function applyChanges(cluster: ChangeParts, requester: Requester, job: Job, changes: JobChanges): Job {
  const { stores, jobWriter, step } = cluster;
  const { name, priority = job.priority, timeLimitSeconds, startAt, dependencies, maxParallel } = changes;
  for (const [field, noun] of Object.entries(ONLY_WHILE_WAITING))
    if (changes[field as keyof JobChanges] !== undefined) requireWaiting(job, `have its ${noun} changed`);
  if (name !== undefined && hasEnded(job.state))
    throw new ApiError("conflict", `the state of job ${job.id} is ${job.state}; it is too late to rename it`);

  if (maxParallel && job.jobSetId === NO_JOB_SET) throw new ApiError("invalid_request", "maxParallel: needs a jobSet");

  let next: Job = { ...job, priority, name: name ?? job.name, ...(maxParallel !== undefined && { maxParallel }) };
  if (timeLimitSeconds !== undefined) next = withTimeLimit(cluster, next, timeLimitSeconds, changes.mayShorten);
  if (startAt !== undefined) next = withStartAt(next, startAt === null ? null : Date.parse(startAt), step.nowMs);
  const isRenamed = nameOf(next) !== nameOf(job);
  // A singleton that is renamed has other namesakes.
  if (dependencies || (isRenamed && job.state === "queued" && currentSpecOf(job).singleton))
    next = withDependencies(cluster, requester, next, dependencies);
  if (isRenamed) stores.jobSets.recordRename(job);
  return jobWriter.save(step, job, next);
}

export function requireWaiting(job: Job, what: string): void {
  if (job.state !== "queued")
    throw new ApiError("conflict", `the state of job ${job.id} is ${job.state}; only a waiting job can ${what}`);
}

function withTimeLimit(cluster: ChangeParts, job: Job, seconds: number | null, mayShorten = false): Job {
  const settings = cluster.stores.queues.find(job.queue)?.settings ?? DEFAULT_QUEUE_SETTINGS;
  if (job.state !== "queued" || (seconds !== null && !mayShorten)) requireExtensible(cluster, job, seconds);
  if (seconds !== null) return extend(job, unwrap(grantTimeLimit(job.queue, settings, seconds)) ?? seconds);
  if (settings.maxTimeLimitSeconds === null) return { ...job, timeLimitSeconds: null };
  const most = formatDuration(settings.maxTimeLimitSeconds);
  throw new ApiError("invalid_request", `timeLimitSeconds: queue ${job.queue} allows no job more than ${most}`);
}

function requireExtensible({ scheduling, step }: ChangeParts, job: Job, seconds: number | null): void {
  if (hasEnded(job.state) || job.state === "stopping")
    throw new ApiError("conflict", `the state of job ${job.id} is ${job.state}; it is too late to extend it`);
  const why = job.state === "queued" ? "unless mayShorten is given" : "once it has started";
  if (job.timeLimitSeconds === null)
    throw new ApiError("conflict", `job ${job.id} has no time limit to extend, and cannot get one ${why}`);
  if (seconds === null || seconds < job.timeLimitSeconds) {
    const rule = `must be at least the present ${job.timeLimitSeconds} ${why}`;
    throw new ApiError("invalid_request", `timeLimitSeconds: ${rule}`);
  }
  for (const { workerId } of job.state === "queued" ? [] : (job.attempt?.placements ?? [])) {
    const { name, plannedDrain: drain } = scheduling.fleet.workers.get(workerId)?.record ?? {};
    if (
      drain &&
      seconds > job.timeLimitSeconds &&
      mayRunPast({ ...job, timeLimitSeconds: seconds }, drain.atMs, step.nowMs)
    )
      throw new ApiError(
        "conflict",
        `job ${job.id} runs on ${name}, which is drained from ${formatTime(drain.atMs)}${describeDrain(drain)}`,
      );
  }
  const overtakenId = seconds > job.timeLimitSeconds ? findOvertaken(scheduling, job.id, step.nowMs) : undefined;
  if (overtakenId !== undefined)
    throw new ApiError("conflict", `job ${job.id} started ahead of job ${overtakenId}, which has reserved its room`);
}

/** It writes the dependencies' rows, so nothing may be refused after it. */
function withDependencies(cluster: ChangeParts, requester: Requester, job: Job, given?: DependencyFields): Job {
  const { stores, step } = cluster;
  let next: Job = { ...job, namesake: undefined };
  if (given) {
    const spec = validate(jobSpec, { ...currentSpecOf(job), ...dependencyFieldsOf(given) });
    const setDependencies = fixSetDependencies(cluster, requester, { ...spec, queue: job.queue });
    next = { ...next, dependencies: given, setDependencies };
    requireEarlierParents(next);
  }
  // An input that has arrived is fixed, and is not looked at again.
  const awaited = new Set(stores.dependencies.keysOf(job.id, dependenciesOf(job).map(keyOfDependency)));
  const standings = new Standings(cluster);
  let parents = findParents(standings, { ...next, inputs: undefined }, step.nowMs);
  if (given) requireKnownParents(cluster, parents);
  const awaitedInputs = dependenciesOf({ spec: {}, inputs: job.inputs }).map(keyOfDependency);
  parents = { ...parents, unmetKeys: [...parents.unmetKeys, ...awaitedInputs.filter((key) => awaited.has(key))] };
  const { unmetKeys, broken, openAlternatives, namesake } = withNamesake(new Namesakes(cluster), next, parents);
  requireAllowance(cluster, requester, { jobs: Math.min(1, unmetKeys.length), dependencies: unmetKeys.length });

  keepCohorts(cluster, dependenciesOf({ spec: {}, setDependencies: next.setDependencies, namesake }));
  stores.dependencies.replace([...awaited, ...unmetKeys], unmetKeys, job.id);
  next = { ...next, namesake, openAlternatives, unmetDependencies: unmetKeys.length };
  return broken ? cancel(next, broken.reason, step.nowMs) : next;
}

/** A submit can only name earlier jobs. Keeping to that rules out cycles. */
function requireEarlierParents(job: Job): void {
  const later = dependenciesOf(job).find(({ id, lastJobId = id }) => lastJobId >= job.id);
  if (!later) return;
  const whose = later.lastJobId === undefined ? `job ${later.id}` : `job ${later.lastJobId}, of a set that it names,`;
  throw new ApiError("invalid_request", `dependencies: ${whose} was not submitted before job ${job.id}`);
}
