// What a singleton waits for. It waits for one namesake at a time, and looks again when that has ended,
// so a chain of singletons stores one dependency for each job and not one for each pair.

import { type Dependency, type Job, NO_JOB_SET, nameOf } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import { stretchStartOf } from "../storage/cohorts.ts";
import type { JobSet } from "../storage/job-sets.ts";
import { hasRoomForCohort } from "./set-references.ts";

/** Finds, within one step, an owner's earlier unfinished jobs of one name. Jobs of one set are no namesakes of each other. */
export class Namesakes {
  /** How many waiting jobs have been read so far. */
  reads = 0;
  readonly #cluster: Parts<"stores" | "scheduling">;
  readonly #sets = new Map<number, JobSet | undefined>();
  readonly #found = new Map<string, Dependency | undefined>();

  constructor(cluster: Parts<"stores" | "scheduling">) {
    this.#cluster = cluster;
  }

  /** The end of the newest one, or of its whole set. Undefined too if `reads` has passed `readsMax`. */
  find(job: Job, readsMax = Number.POSITIVE_INFINITY): Dependency | undefined {
    // An array's tasks have consecutive ids, and so share one search.
    const ownSet = job.jobSetId === NO_JOB_SET ? undefined : this.#cluster.stores.jobSets.get(job.jobSetId);
    const beforeId = stretchStartOf(ownSet, job.id - 1) ?? job.id;
    const key = JSON.stringify([job.owner, nameOf(job), job.jobSetId, beforeId]);
    if (!this.#found.has(key)) {
      const namesake = this.#findWaiting(job, beforeId, readsMax) ?? this.#findLive(job, beforeId);
      if (this.reads > readsMax) return undefined;
      this.#found.set(key, namesake && this.#endOf(namesake, beforeId));
    }
    return this.#found.get(key);
  }

  #findWaiting(job: Job, beforeId: number, readsMax: number): Job | undefined {
    const { stores, scheduling } = this.#cluster;
    this.#sets.clear();
    for (let cursor = beforeId; this.reads++ < readsMax; ) {
      const other = stores.dependencies.waitingBefore(cursor);
      if (!other) break;
      const set = this.#setOf(other.jobSetId);
      const mayHoldOne =
        !set ||
        (set.id !== job.jobSetId && set.owners.includes(job.owner) && (set.jobName ?? nameOf(job)) === nameOf(job));
      const candidate = mayHoldOne && other.owner === job.owner ? scheduling.getJob(other.id) : undefined;
      if (candidate && isNamesake(job, candidate)) return candidate;
      cursor = (mayHoldOne ? undefined : stretchStartOf(set, other.id)) ?? other.id;
    }
    return undefined;
  }

  #findLive(job: Job, beforeId: number): Job | undefined {
    let newest: Job | undefined;
    for (const other of this.#cluster.scheduling.liveJobs.values())
      if (other.id < beforeId && other.id > (newest?.id ?? 0) && isNamesake(job, other)) newest = other;
    return newest;
  }

  #endOf({ id, jobSetId }: Job, beforeId: number): Dependency {
    const set = jobSetId === NO_JOB_SET ? undefined : this.#cluster.stores.jobSets.get(jobSetId);
    const isAllNamesakes = set?.jobName !== undefined && set.owners.length === 1 && set.lastJobId < beforeId;
    return isAllNamesakes && hasRoomForCohort(this.#cluster, set)
      ? { condition: "end", id: set.id, lastJobId: set.lastJobId }
      : { condition: "end", id };
  }

  #setOf(id: number): JobSet | undefined {
    if (id !== NO_JOB_SET && !this.#sets.has(id)) this.#sets.set(id, this.#cluster.stores.jobSets.get(id));
    return this.#sets.get(id);
  }
}

function isNamesake(job: Job, other: Job): boolean {
  const isOfSameSet = job.jobSetId !== NO_JOB_SET && job.jobSetId === other.jobSetId;
  return other.owner === job.owner && nameOf(other) === nameOf(job) && !isOfSameSet;
}
