// What a Slurm job may do with the credential in its environment. It acts as its owner, on Slurm jobs alone.

import type { Caller } from "../../protocol/access.ts";
import type { EndpointName } from "../../protocol/endpoints.ts";
import { ApiError, type Outcome } from "../../protocol/errors.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { isLive } from "../../protocol/job-states.ts";
import { isAttemptOf, type Job } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import type { JobSet } from "../storage/job-sets.ts";
import { describeMissing } from "../views/missing.ts";

type Lookups = Parts<"stores" | "scheduling">;

interface Input {
  params?: { id?: number; queue?: string; set?: string };
  body?: JobSpec;
  /** A batch, as the Worker has parsed it. */
  specs?: Outcome<JobSpec>[];
}

type Rule = (cluster: Lookups, holder: Job, input: Input) => void;

/** Each of these would hand the new job something of the owner's that the first job was never given. */
const FORBIDDEN_FIELDS = ["secrets", "inputs", "code", "resume"] as const;

const ALLOWED: [Rule, EndpointName[]][] = [
  [() => {}, ["createBundle", "checkJob", "listSlurmJobs", "listWorkers", "getSettings", "getCaller"]],
  [requireSlurmSpecs, ["submitJob", "submitJobs"]],
  [requireSlurmJob, ["getJob", "watchJob", "cancelJob", "holdJob", "releaseJob"]],
  [requireSlurmJob, ["changeJob", "requeueJob", "signalJob"]],
  [requireArray, ["getJobSet", "listEvents", "cancelJobSet"]],
  [requireItself, ["enterJob", "recordStep"]],
];
const RULES = new Map(ALLOWED.flatMap(([rule, endpoints]) => endpoints.map((endpoint) => [endpoint, rule])));

/** The job whose credential this is, while that attempt lives. `rootName` is the one owner who is in no list of people. */
export function requireHolder(
  { stores, scheduling }: Lookups,
  { ref }: Caller & { kind: "job" },
  rootName: string,
): Job {
  const job = scheduling.findJob(ref.jobId);
  if (!job || !isLive(job.state) || !isAttemptOf(ref, job.attempt))
    throw new ApiError("unauthorized", `this credential ended with attempt ${ref.attempt} of job ${ref.jobId}`);
  if (job.owner !== rootName && !stores.people.get(job.owner))
    throw new ApiError("unauthorized", `${job.owner}, who owns job ${job.id}, has been removed`);
  return job;
}

export function requireJobsRight(cluster: Lookups, jobId: number, endpoint: EndpointName, input: unknown): void {
  const rule = RULES.get(endpoint);
  if (!rule) throw refusal("serves only Slurm's commands");
  rule(cluster, cluster.scheduling.getJob(jobId), input ?? {});
}

function requireSlurmSpecs(cluster: Lookups, { owner }: Job, { body, specs }: Input): void {
  const checkedSets = new Set<number>();
  for (const spec of specs?.flatMap((each) => ("value" in each ? each.value : [])) ?? [body]) {
    if (!spec?.slurm) throw refusal("submits only Slurm jobs");
    const field = FORBIDDEN_FIELDS.find((name) => spec[name] !== undefined);
    if (field) throw refusal(`cannot submit a job with ${field}`);
    const set = spec.jobSet === undefined ? undefined : cluster.stores.jobSets.find(spec.queue ?? owner, spec.jobSet);
    if (!set || checkedSets.has(set.id)) continue;
    if (!isArrayOf(cluster, owner, set)) throw refusal(`adds only to the job arrays of ${owner}`);
    checkedSets.add(set.id);
  }
}

function requireSlurmJob(cluster: Lookups, { owner }: Job, { params: { id = 0 } = {} }: Input): void {
  const job = cluster.scheduling.findJob(id);
  if (!job) throw new ApiError("not_found", describeMissing(cluster, id));
  if (!isSlurmJobOf(cluster, owner, job)) throw refusal(`reaches only the Slurm jobs of ${owner}`);
}

function requireArray(cluster: Lookups, { owner }: Job, { params: { queue = "", set: name = "" } = {} }: Input): void {
  const set = cluster.stores.jobSets.find(queue, name);
  if (!set) throw new ApiError("not_found", `queue ${queue} has no job set ${name}`);
  if (!isArrayOf(cluster, owner, set)) throw refusal(`reaches only the job arrays of ${owner}`);
}

function requireItself(_: Lookups, { id }: Job, { params }: Input): void {
  if (params?.id !== id) throw refusal(`enters only its own job, ${id}`);
}

/** By its first and last jobs, since reading all would be billed. The first may have expired. */
function isArrayOf(cluster: Lookups, owner: string, { id, lastJobId, owners }: JobSet): boolean {
  const ends = [id, lastJobId].flatMap((each) => cluster.scheduling.findJob(each) ?? []);
  return (
    owners.every((each) => each === owner) && ends.length > 0 && ends.every((job) => isSlurmJobOf(cluster, owner, job))
  );
}

function isSlurmJobOf({ stores }: Lookups, owner: string, job: Job): boolean {
  return job.owner === owner && (job.spec.slurm ?? stores.jobs.unabridge(job).spec.slurm) !== undefined;
}

function refusal(limit: string): ApiError {
  return new ApiError("forbidden", `a job's credential ${limit}`);
}
