import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import type { JobView } from "../../protocol/job.ts";
import { isLive } from "../../protocol/job-states.ts";
import { type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import { type Actor, controls } from "../access/actor.ts";
import { requireJob } from "../access/lookups.ts";
import { admitWatcher } from "../access/watching.ts";
import { type Admission, tags } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import { sizeOf } from "../state/effort.ts";
import { searchJobs } from "../storage/job-search.ts";
import type { JobSummary } from "../storage/jobs.ts";
import { recordsOf } from "../views/history.ts";
import { JobViewer, viewAttempt, viewEarlierAttempts } from "../views/jobs.ts";
import { watchersViewer } from "../views/watchers.ts";

const RECORDS_PER_PAGE_MAX = 200;
/** Counted as stored, since a job costs its whole parsing even where its `env` is then hidden. */
const PAGE_BYTES_MAX = 4_000_000;

type Query = InputOf<"listJobs">["query"];
/** Newest first. Ends with the id to go on from, or with null after the last. */
type Matches = Generator<Pick<JobSummary, "bytes" | "load">, number | null>;

export function getJob(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { params }: InputOf<"getJob">,
): JobView {
  return new JobViewer(cluster, (job) => controls(actor, job)).view(requireJob(cluster, params.id));
}

export function watchJob(
  cluster: Parts<"host" | "stores" | "scheduling" | "step">,
  actor: Actor,
  { params, query }: InputOf<"watchJob">,
): Admission {
  const view = watchersViewer(cluster).view(requireJob(cluster, params.id));
  // An older Worker passes no query.
  const admission = admitWatcher(cluster, actor, tags.job(params.id), query?.files);
  return { ...admission, greetings: [...admission.greetings, JSON.stringify(view)] };
}

export function listAttempts(
  cluster: Parts<"stores" | "scheduling">,
  _: Actor,
  { params }: InputOf<"listAttempts">,
): AnswerOf<"listAttempts"> {
  const job = requireJob(cluster, params.id);
  return {
    attempts: job.attempt ? [...viewEarlierAttempts(cluster, job), viewAttempt(cluster, job, job.attempt)] : [],
  };
}

/** `reachedId` is null after the oldest job. */
export function readHistory(
  cluster: Parts<"stores" | "scheduling" | "step">,
  _: Actor,
  { beforeId }: { beforeId: number | null },
): { lines: string[]; reachedId: number | null } {
  const jobs = cluster.stores.jobs.someBefore(beforeId ?? Number.MAX_SAFE_INTEGER, RECORDS_PER_PAGE_MAX);
  const lines = recordsOf(cluster, jobs, false);
  return { lines, reachedId: jobs[lines.length - 1]?.id ?? null };
}

export function listJobs(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { query }: InputOf<"listJobs">,
): AnswerOf<"listJobs"> {
  const viewer = new JobViewer(cluster, (job) => controls(actor, job));
  const beforeId = Number(query.cursor ?? Number.MAX_SAFE_INTEGER);
  const matches = (query.state && isLive(query.state) ? findLive : findStored)(cluster, query, beforeId);
  const jobs: JobView[] = [];
  for (let bytes = 0; ; ) {
    const { done, value: match } = matches.next();
    if (done) return { jobs, cursor: match === null ? null : `${match}` };
    if (jobs.length === query.limit || bytes > PAGE_BYTES_MAX || viewer.isExhausted)
      return { jobs, cursor: `${jobs.at(-1)?.id}` };
    bytes += match.bytes;
    jobs.push(viewer.view(match.load()));
  }
}

function* findStored({ stores }: Parts<"stores" | "scheduling">, query: Query, beforeId: number): Matches {
  const { state, queue, owner, jobSet, standalone } = query;
  const startId = state === "succeeded" ? Math.min(beforeId, lastSucceededIdOf({ stores }, queue) + 1) : beforeId;
  const jobSetIds = jobSet === undefined ? undefined : stores.jobSets.idsNamed(jobSet, queue);
  return yield* searchJobs(stores.jobs, { phase: state, queue, owner, jobSetIds, standalone }, startId);
}

function lastSucceededIdOf({ stores }: Parts<"stores">, queue: string | undefined): number {
  const queues = stores.queues.all().filter(({ name }) => (queue ?? name) === name);
  return Math.max(0, ...queues.map(({ lastSucceededId }) => lastSucceededId));
}

function* findLive({ scheduling }: Parts<"stores" | "scheduling">, query: Query, beforeId: number): Matches {
  const jobs = [...scheduling.liveJobs.values()].filter((job) => job.id < beforeId && isMatch(job, query));
  for (const job of jobs.sort((a, b) => b.id - a.id)) yield { bytes: sizeOf(job), load: () => job };
  return null;
}

function isMatch(job: Job, { state, queue, owner, jobSet, standalone }: Query): boolean {
  const pairs = [
    [state, job.state],
    [queue, job.queue],
    [owner, job.owner],
    [jobSet, job.spec.jobSet],
    [standalone, job.jobSetId === NO_JOB_SET],
  ];
  return pairs.every(([wanted, found]) => wanted === undefined || wanted === found);
}
