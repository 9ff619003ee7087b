// Doing the chores: changes to any number of jobs, a chunk at a time.

import { outcomeOf } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/fields.ts";
import { countDependencies } from "../../protocol/job-spec.ts";
import { type EndedState, hasEnded } from "../../protocol/job-states.ts";
import { cancel } from "../../scheduling/lifecycle/transitions.ts";
import { currentSpecOf, type Job } from "../../scheduling/model/job.ts";
import { type Chore, isInRange, type JobRange } from "../state/chores.ts";
import type { Parts } from "../state/cluster.ts";
import { Effort } from "../state/effort.ts";
import { tellDependents } from "./dependencies.ts";
import { Namesakes } from "./namesakes.ts";
import { reviveJob } from "./retry.ts";

/** Live jobs hold machines, so a cancel may spend more on them at once than on the waiting ones. */
const CHUNKS_FOR_LIVE_JOBS = 5;

/** Each chunk of a walk writes its chore, and sets the alarm for the next. */
const ROWS_PER_CHUNK = 2;

export type ChoreParts = Parts<"host" | "stores" | "scheduling" | "chores" | "jobWriter" | "step">;

export function takeChoreTurn(cluster: ChoreParts): void {
  cluster.chores.takeTurn((chore, effort) => advance(cluster, chore, effort));
}

function advance(cluster: ChoreParts, chore: Chore, effort: Effort): boolean {
  const { stores, jobWriter, step } = cluster;
  if (chore.kind !== "tellDependents") stores.meter.charge(chore.person ?? "", ROWS_PER_CHUNK, step.nowMs);
  switch (chore.kind) {
    case "tellDependents":
      return tellDependents(cluster, chore, effort);
    case "cancel":
      return walk(cluster, chore, effort, (job) => jobWriter.save(step, job, cancel(job, chore.reason, step.nowMs)));
    case "retry":
      return retryRange(cluster, chore, effort);
    case "moveToOwnersLine":
      return walk(cluster, chore, effort, (job) => jobWriter.save(step, job, cluster.scheduling.inOwnersLine(job)));
  }
}

/** In order of id, so a job is back in the queue before those that depend on it. A job that is refused stays as it is, and its set says why. */
function retryRange(cluster: ChoreParts, range: JobRange & { states: EndedState[] }, effort: Effort): boolean {
  // Only an admin's range covers every owner.
  const role = range.owner === null ? "admin" : "user";
  const foundSecrets = new Set<string>();
  const namesakes = new Namesakes(cluster);
  return walk(cluster, range, effort, (job) => {
    const readsBefore = namesakes.reads;
    if (!hasEnded(job.state) || !range.states.includes(job.state)) return;
    const outcome = outcomeOf(() => reviveJob(cluster, { name: job.owner, role }, job, foundSecrets, namesakes));
    if ("error" in outcome) cluster.stores.jobSets.noteRefusedRetry(job, outcome.error.message);
    // Each parent's state is read, and then its row is written.
    effort.spendOnDependencies(2 * countDependencies(currentSpecOf(job)) + namesakes.reads - readsBefore);
  });
}

/** Returns whether it reached the end. Jobs are read singly, since a hundred large ones are too much for a step. */
function walk({ stores }: Parts<"stores">, range: JobRange, effort: Effort, visit: (job: Job) => void): boolean {
  const filter = range.jobSetId === null ? { owner: range.owner } : { job_set_id: range.jobSetId };
  while (!effort.isSpent) {
    const [job] = stores.jobs.after(filter, range.reachedId, 1);
    if (!job || job.id > range.lastJobId) return true;
    if (isInRange(range, job)) visit(job);
    range.reachedId = job.id;
    effort.spendOnJob(job);
  }
  return range.reachedId === range.lastJobId;
}

/** Stops the live jobs at once, unless they are very many, and leaves the rest to a chore of `person`. */
export function cancelAll(cluster: ChoreParts, person: string, jobs: JobRange, reason: Reason): void {
  const { scheduling, chores, jobWriter, step } = cluster;
  const effort = new Effort(CHUNKS_FOR_LIVE_JOBS);
  for (const job of [...scheduling.liveJobs.values()]) {
    if (effort.isSpent) break;
    if (job.isCancelled || !isInRange(jobs, job)) continue;
    jobWriter.save(step, job, cancel(job, reason, step.nowMs));
    effort.spendOnJob(job);
  }
  chores.add({ kind: "cancel", person, reason, ...jobs });
  takeChoreTurn(cluster);
}
