// A cohort is a set's jobs up to some id: what "the set" meant when a job that depends on it was submitted.
// Its counts are kept in the set's own row, so a dependency costs the same however large the set is.
import type { EndedState } from "../../protocol/job.ts";
import { hasEnded } from "../../protocol/job.ts";
import { isAfter, type Mark } from "../../scheduling/limits/retention.ts";
import { hasPartialOutputs, isUploading, type Job } from "../../scheduling/model/job.ts";
import type { JobStore } from "./jobs.ts";

export type Cohort = { lastJobId: number; jobs: number } & Record<EndedState, number>;

/** The part of a set's record that dependencies read. 0.1.0 kept none of it. */
export interface CohortBook {
  /** Oldest first. */
  cohorts?: Cohort[];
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

export function wholeCohortOf(set: { lastJobId: number; counts: Record<EndedState, number> }): Cohort {
  const { succeeded, failed, cancelled } = set.counts;
  const jobs = Object.values(set.counts).reduce((sum, count) => sum + count, 0);
  return { lastJobId: set.lastJobId, jobs, succeeded, failed, cancelled };
}

export function cohortsOf({ cohorts = [] }: CohortBook, jobId: number): Cohort[] {
  return cohorts.filter(({ lastJobId }) => jobId <= lastJobId);
}

/** Call when a member is added, changes its state, or has stored its outputs. */
export function countInCohorts(book: CohortBook, before: Job | null, job: Job): void {
  for (const cohort of cohortsOf(book, job.id)) {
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
