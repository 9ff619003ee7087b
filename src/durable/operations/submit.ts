import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError, type Outcome, outcomeOf, unwrap } from "../../protocol/errors.ts";
import type { JobView } from "../../protocol/job.ts";
import { countDependencies, type JobSpec } from "../../protocol/job-spec.ts";
import { dependenciesOf } from "../../scheduling/lifecycle/dependencies.ts";
import { cancel, createJob } from "../../scheduling/lifecycle/transitions.ts";
import { rowsOf, type Work } from "../../scheduling/limits/allowance.ts";
import { grantTimeLimit } from "../../scheduling/limits/time-limit.ts";
import { type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import type { Actor } from "../access/actor.ts";
import { requireOwnJob } from "../access/lookups.ts";
import {
  requireAccess,
  requireCode,
  requireRoomForPool,
  requireRoomForShape,
  requireSecrets,
} from "../jobs/admission.ts";
import { findParents, requireKnownParents, withNamesake } from "../jobs/dependencies.ts";
import { dispatch } from "../jobs/dispatch.ts";
import { fixInputs } from "../jobs/inputs.ts";
import { Namesakes } from "../jobs/namesakes.ts";
import { isRepeatOf } from "../jobs/repeat.ts";
import { specOfRerun } from "../jobs/rerun.ts";
import { fixResumed } from "../jobs/resume.ts";
import { fixSetDependencies, keepCohorts } from "../jobs/set-references.ts";
import type { Parts } from "../state/cluster.ts";
import { Effort } from "../state/effort.ts";
import { requireAllowance, requireStorageShare } from "../state/spending.ts";
import { JobViewer } from "../views/jobs.ts";
import { Standings } from "../views/standings.ts";

/** Keys of large jobs make a small batch costly, since each earlier job is read and compared. */
const CHUNKS_FOR_REPEATS = 10;
const NO_WORK: Work = { jobs: 0, dependencies: 0 };

/** What one request has read so far. */
class Reads {
  readonly parents: Standings;
  readonly namesakes: Namesakes;
  readonly secrets = new Set<string>();
  readonly repeats = new Effort(CHUNKS_FOR_REPEATS);

  constructor(cluster: Parts<"stores" | "scheduling">) {
    this.parents = new Standings(cluster);
    this.namesakes = new Namesakes(cluster);
  }
}

export function submitJob(
  cluster: Parts<"host" | "stores" | "scheduling" | "offers" | "jobWriter" | "step">,
  actor: Actor,
  { body }: InputOf<"submitJob">,
): { job: JobView; isNew: boolean } {
  const reads = new Reads(cluster);
  requireRoomFor(cluster, actor, [body], NO_WORK, reads);
  const { job, isNew } = admit(cluster, actor, body, reads);
  // Before the job is shown, so that the answer says why it still waits.
  dispatch(cluster);
  return { job: new JobViewer(cluster, () => true).view(job), isNew };
}

export function rerunJob(
  cluster: Parts<"host" | "stores" | "scheduling" | "offers" | "jobWriter" | "step">,
  actor: Actor,
  { params, body }: InputOf<"rerunJob">,
): { job: JobView; isNew: boolean } {
  const spec = specOfRerun(cluster, actor.name, requireOwnJob(cluster, actor, params.id), body);
  return submitJob(cluster, actor, { body: spec } as InputOf<"submitJob">);
}

/**
 * The Worker has parsed each spec, and passes on its refusals so that they keep their places.
 * `later` is the rest of a batch that comes in parts. A Worker that sends it (0.1.0 does not) may be given
 * results for only the first specs, and then sends the others again.
 */
export function submitJobs(
  cluster: Parts<"host" | "stores" | "scheduling" | "jobWriter" | "step">,
  actor: Actor,
  { specs, later }: { specs: Outcome<JobSpec>[]; later?: Work },
): AnswerOf<"submitJobs"> {
  const reads = new Reads(cluster);
  const parsed = specs.flatMap((spec) => ("value" in spec ? spec.value : []));
  requireRoomFor(cluster, actor, parsed, later ?? NO_WORK, reads);
  const results: AnswerOf<"submitJobs">["results"] = [];
  for (const spec of specs) {
    if (later && reads.repeats.isSpent) break;
    const outcome = "error" in spec ? spec : outcomeOf(() => admit(cluster, actor, spec.value, reads));
    results.push("error" in outcome ? outcome : { id: outcome.value.job.id });
  }
  return { results };
}

function requireRoomFor(
  cluster: Parts<"host" | "stores" | "step">,
  actor: Actor,
  specs: JobSpec[],
  later: Work,
  reads: Reads,
): void {
  const isNew = ({ key }: JobSpec) => key === undefined || !cluster.stores.jobs.hasKey(actor.name, key);
  const workOf = (counted: JobSpec[], countOf: (spec: JobSpec) => number): Work => ({
    jobs: counted.length + later.jobs,
    dependencies: counted.reduce((sum, spec) => sum + countOf(spec), later.dependencies),
  });
  const atMost = workOf(specs, countDependencies);
  requireAllowance(cluster, actor, atMost, () => {
    const fresh = specs.filter(isNew);
    // A batch that begins with nothing but repeats is being sent again. Its later parts answer for themselves.
    if (fresh.length === 0) return NO_WORK;
    return workOf(fresh, (spec) => {
      const unmetIds = findParents(reads.parents, { spec }, cluster.step.nowMs).unmetKeys.length;
      return DEPENDENCY_LISTS.reduce(
        (sum, { ids }) => sum - (spec[ids]?.length ?? 0),
        countDependencies(spec) + unmetIds,
      );
    });
  });
  requireStorageShare(cluster, actor.name, specs, isNew);
}

function admit(
  cluster: Parts<"stores" | "scheduling" | "jobWriter" | "step">,
  actor: Actor,
  spec: JobSpec,
  reads: Reads,
): { job: Job; isNew: boolean } {
  const { stores, jobWriter, step } = cluster;
  const earlier = spec.key === undefined ? undefined : stores.jobs.findByKey(actor.name, spec.key);
  if (earlier) {
    reads.repeats.spendOnJob(earlier);
    if (isRepeatOf(earlier.spec, spec)) return { job: earlier, isNew: false };
    throw new ApiError("conflict", `key: job ${earlier.id} was submitted with this key and another spec`);
  }

  const queue = spec.queue ?? actor.name;
  const timeLimitSeconds = unwrap(grantTimeLimit(queue, requireAccess(cluster, actor, queue), spec.timeLimitSeconds));
  requireCode(cluster, actor.name, spec);
  requireSecrets(cluster, actor.name, spec, reads.secrets);
  const setDependencies = fixSetDependencies(cluster, actor, spec);
  const dependent = { spec, setDependencies, inputs: fixInputs(cluster, actor, spec) };
  const parents = findParents(reads.parents, dependent, step.nowMs);
  const { broken, inputs, openAlternatives } = parents;
  requireKnownParents(cluster, parents);
  if (broken?.dependency.condition === "outputs") throw new ApiError("conflict", broken.reason.message);
  const resumed = fixResumed(spec, (id) => requireOwnJob(cluster, actor, id));

  const id = stores.ids.next();
  const set = spec.jobSet === undefined ? undefined : stores.jobSets.find(queue, spec.jobSet);
  const jobSetId = spec.jobSet === undefined ? NO_JOB_SET : (set?.id ?? id);
  const submission = {
    id,
    owner: actor.name,
    queue,
    jobSetId,
    spec,
    ...(inputs && { inputs }),
    ...(resumed && { resumed }),
    ...(setDependencies.length > 0 && { setDependencies }),
    timeLimitSeconds,
    unmetDependencies: parents.unmetKeys.length,
    openAlternatives,
  };
  const created = cluster.scheduling.inOwnersLine(createJob(submission, step.nowMs));
  const { unmetKeys, namesake } = withNamesake(reads.namesakes, created, parents);
  const job = namesake ? { ...created, namesake, unmetDependencies: unmetKeys.length } : created;
  requireRoomForShape(cluster, job);
  requireRoomForPool(cluster, job);

  if (spec.jobSet !== undefined && !set) stores.jobSets.create(id, queue, spec.jobSet, step.nowMs);
  keepCohorts(cluster, dependenciesOf({ ...dependent, namesake, spec: {} }));
  jobWriter.add(step, job);
  stores.meter.charge(actor.name, rowsOf({ jobs: 1, dependencies: unmetKeys.length }), step.nowMs);
  if (broken)
    return {
      job: jobWriter.save(step, job, cancel(job, broken.reason, step.nowMs)),
      isNew: true,
    };
  stores.dependencies.add(unmetKeys, id);
  return { job, isNew: true };
}
