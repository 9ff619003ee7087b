// A cohort is a set's jobs up to some id: what "the set" meant when a job that depends on it was submitted.
// Its counts are kept in the set's own row, so a dependency costs the same however large the set is.
import type { EndedState } from "../../protocol/job-states.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { isAfter, type Mark } from "../../scheduling/limits/retention.ts";
import { hasPartialOutputs, isUnstarted, isUploading, type Job, nameOf } from "../../scheduling/model/job.ts";
import type { JobStore } from "./jobs.ts";

export type Cohort = { lastJobId: number; jobs: number; unstarted?: number } & Record<EndedState, number>;

const STRETCHES_MAX = 32;

/** The part of a set's record that dependencies read. 0.1.0 kept none of it. */
export interface CohortBook {
  /** Oldest first. */
  cohorts?: Cohort[];
  /** How many of the queued members have had an attempt. */
  waitingAgain?: number;
  /** The name that every member has, if they have the same. It is empty for members without one. */
  jobName?: string;
  /** The longest ranges of ids that hold only members, oldest first. A search for other jobs leaps over them. */
  stretches?: [firstId: number, lastId: number][];
  withoutOutputs?: number;
  /**
   * The members that have succeeded, and whose workers have yet to store their outputs. It is exact within the kept
   * cohorts. Any other upload is not worth a write of the set, so those ids stay until `pruneUploads` finds them.
   */
  uploadingIds?: number[];
  /** The lowest id among the members that succeeded and left some outputs out. */
  firstPartialId?: number;
  /** The member whose outputs expire first. */
  firstOutputs?: Mark;
}

export function wholeCohortOf(
  set: CohortBook & { lastJobId: number; counts: Record<EndedState | "queued", number> },
): Cohort {
  const { queued, succeeded, failed, cancelled } = set.counts;
  const jobs = Object.values(set.counts).reduce((sum, count) => sum + count, 0);
  return { lastJobId: set.lastJobId, jobs, unstarted: queued - (set.waitingAgain ?? 0), succeeded, failed, cancelled };
}

export function cohortsOf({ cohorts = [] }: CohortBook, jobId: number): Cohort[] {
  return cohorts.filter(({ lastJobId }) => jobId <= lastJobId);
}

/** The first id of the stretch that holds this one. */
export function stretchStartOf(book: CohortBook | undefined, id: number): number | undefined {
  return book?.stretches?.find(([firstId, lastId]) => firstId <= id && id <= lastId)?.[0];
}

function addMember(book: CohortBook, job: Job): void {
  const name = nameOf(job) ?? "";
  book.jobName = job.id === job.jobSetId || book.jobName === name ? name : undefined;
  const { stretches = [] } = book;
  const last = stretches.at(-1);
  if (last?.[1] === job.id - 1) {
    last[1] = job.id;
    return;
  }
  const lengths = stretches.map(([firstId, lastId]) => lastId - firstId);
  if (stretches.length >= STRETCHES_MAX) stretches.splice(lengths.indexOf(Math.min(...lengths)), 1);
  book.stretches = [...stretches, [job.id, job.id]];
}

/** Call when a member is added, changes its state, or has stored its outputs. */
export function countInCohorts(book: CohortBook, before: Job | null, job: Job): void {
  const changeIn = (holds: (each: Job) => boolean) => Number(holds(job)) - Number(before !== null && holds(before));
  if (!before) addMember(book, job);
  const waitingAgain = changeIn(({ state, attempt }) => state === "queued" && attempt !== null);
  if (waitingAgain !== 0) book.waitingAgain = Math.max(0, (book.waitingAgain ?? 0) + waitingAgain);
  for (const cohort of cohortsOf(book, job.id)) {
    cohort.unstarted = (cohort.unstarted ?? 0) + changeIn(isUnstarted);
    if (before && hasEnded(before.state)) cohort[before.state]--;
    if (hasEnded(job.state)) cohort[job.state]++;
  }
  if (!job.spec.outputs?.length) {
    if (!before) book.withoutOutputs = (book.withoutOutputs ?? 0) + 1;
    return;
  }
  if (job.state !== "succeeded") return;
  const others = book.uploadingIds?.filter((id) => id !== job.id) ?? [];
  book.uploadingIds = isUploading(job) ? [...others, job.id] : others;
  if (hasPartialOutputs(job)) book.firstPartialId = Math.min(book.firstPartialId ?? job.id, job.id);
  const mark: Mark = [job.finishedAtMs ?? 0, job.id];
  if (!book.firstOutputs || isAfter(book.firstOutputs, mark)) book.firstOutputs = mark;
}

/** Looks at the first `count` of `uploadingIds`, and moves to the end those that are still uploading. */
export function pruneUploads(book: CohortBook, jobs: JobStore, count = Number.POSITIVE_INFINITY): void {
  const checked = book.uploadingIds?.splice(0, count) ?? [];
  for (const id of checked) {
    const job = jobs.getAbridged(id);
    if (job && isUploading(job)) book.uploadingIds?.push(id);
  }
}
