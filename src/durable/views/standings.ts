// How far the parents of dependencies have come, from their rows and their sets' counts.

import { type EndedState, hasEnded } from "../../protocol/job-states.ts";
import {
  type DependencyKey,
  keyOfDependency,
  type Ruling,
  rule,
  type Standing,
  unfinishedOf,
} from "../../scheduling/lifecycle/dependencies.ts";
import { isAfter } from "../../scheduling/limits/retention.ts";
import { type Dependency, hasPartialOutputs, isUnstarted, isUploading, type Job } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import { wholeCohortOf } from "../storage/cohorts.ts";
import type { ParentState } from "../storage/dependencies.ts";
import { fileStateOfAttempt } from "./file-states.ts";

type Needed = Parts<"stores" | "scheduling">;

/** Rules on dependencies within one step, and reads each parent once. */
export class Standings {
  readonly #cluster: Needed;
  readonly #rulings = new Map<DependencyKey, Ruling>();

  constructor(cluster: Needed) {
    this.#cluster = cluster;
  }

  /** In the same order. Undefined for a parent that does not exist, or that has been archived. */
  ruleOn(dependencies: Dependency[]): (Ruling | undefined)[] {
    const unread = dependencies.filter((each) => !this.#rulings.has(keyOfDependency(each)));
    const ids = unread.filter(isDecidedByState).map(({ id }) => id);
    const rows = ids.length > 0 ? this.#cluster.stores.dependencies.statesOf(ids) : [];
    const states = new Map(rows.map(({ id, state }) => [id, state]));
    for (const dependency of unread) {
      const standing = this.#standingOf(dependency, states.get(dependency.id));
      if (standing) this.#rulings.set(keyOfDependency(dependency), rule(dependency.condition, standing));
    }
    return dependencies.map((each) => this.#rulings.get(keyOfDependency(each)));
  }

  #standingOf(dependency: Dependency, state: ParentState | undefined): Standing | undefined {
    const { id, lastJobId } = dependency;
    if (isDecidedByState(dependency)) return state && standingOfState(id, state);
    if (lastJobId !== undefined) return this.#standingOfCohort(dependency, lastJobId);
    const job = this.#cluster.scheduling.findJob(id);
    if (!job) return undefined;
    const standing = standingOfState(id, hasEnded(job.state) ? job.state : "unfinished");
    if (dependency.condition === "start") return { ...standing, unstarted: Number(isUnstarted(job)) };
    if (!job.spec.outputs?.length) return { ...standing, outputsFault: `job ${id} was submitted with no outputs` };
    if (job.state !== "succeeded") return standing;
    const isPending = fileStateOfAttempt(this.#cluster, job, job.attempt, "outputs") === "pending";
    return { ...standing, uploading: Number(isPending), outputsFault: findOutputsFault(this.#cluster, job) };
  }

  #standingOfCohort({ condition, id }: Dependency, lastJobId: number): Standing | undefined {
    const { stores, scheduling } = this.#cluster;
    const set = stores.jobSets.get(id);
    const cohort =
      set?.lastJobId === lastJobId ? wholeCohortOf(set) : set?.cohorts?.find((each) => each.lastJobId === lastJobId);
    if (!set || !cohort) return undefined;
    const label = `job set ${set.name}`;
    const standing = { ...cohort, label, isSet: true, uploading: 0 };
    if (condition !== "outputs") return standing;

    const { firstPartialId = Number.POSITIVE_INFINITY, firstOutputs, withoutOutputs, uploadingIds = [] } = set;
    if (withoutOutputs === wholeCohortOf(set).jobs)
      return { ...standing, outputsFault: `no job of ${label} was submitted with outputs` };
    const suspectIds = [
      ...(firstPartialId <= lastJobId ? [firstPartialId] : []),
      ...(firstOutputs && firstOutputs[1] <= lastJobId && !isAfter(firstOutputs, stores.expired.value.outputs)
        ? [firstOutputs[1]]
        : []),
      ...(unfinishedOf(cohort) === 0 ? uploadingIds.filter((each) => each <= lastJobId) : []),
    ];
    for (const suspectId of suspectIds) {
      const member = scheduling.findJob(suspectId);
      const outputsFault = member ? findOutputsFault(this.#cluster, member) : describeExpired(suspectId);
      if (outputsFault) return { ...standing, outputsFault };
      if (member && isUploading(member)) standing.uploading++;
    }
    return standing;
  }
}

function isDecidedByState({ condition, lastJobId }: Dependency): boolean {
  return lastJobId === undefined && condition !== "outputs" && condition !== "start";
}

export function standingOfState(id: number, state: ParentState): Standing {
  const count = (ended: EndedState) => Number(state === ended);
  const counts = { succeeded: count("succeeded"), failed: count("failed"), cancelled: count("cancelled") };
  return { label: `job ${id}`, isSet: false, jobs: 1, ...counts, uploading: 0 };
}

/** Why the outputs of a job that has succeeded cannot be had whole. */
export function findOutputsFault(cluster: Needed, job: Job): string | undefined {
  const state = fileStateOfAttempt(cluster, job, job.attempt, "outputs");
  if (state === "expired") return describeExpired(job.id);
  if (state !== "partial") return undefined;
  const placements = job.attempt?.placements ?? [];
  return hasPartialOutputs(job)
    ? `the outputs of job ${job.id} are partial; "labq get ${job.id}" says what was left out`
    : `the outputs of job ${job.id} were lost with ${placements.find(({ outputs }) => outputs === "worker")?.workerName}`;
}

function describeExpired(id: number): string {
  return `the outputs of job ${id} have expired`;
}
