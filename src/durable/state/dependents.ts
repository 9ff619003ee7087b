// Makes the chores that tell jobs about the parents that they wait for.

import { type EndedState, hasEnded } from "../../protocol/job-states.ts";
import { keyOfDependency, unfinishedOf } from "../../scheduling/lifecycle/dependencies.ts";
import {
  CONDITIONS,
  type Dependency,
  hasPartialOutputs,
  isUploading,
  type Job,
  NO_JOB_SET,
} from "../../scheduling/model/job.ts";
import { cohortsOf } from "../storage/cohorts.ts";
import type { Stores } from "../storage/stores.ts";
import type { Chores } from "./chores.ts";

type Needed = { stores: Stores; chores: Chores };

/** Call when a job has begun its first attempt or has ended without one, after its set has counted that. */
export function announceStart(parts: Needed, { id, jobSetId }: Job): void {
  announceParent(parts, { condition: "start", id });
  const set = jobSetId === NO_JOB_SET ? undefined : parts.stores.jobSets.get(jobSetId);
  for (const { lastJobId, unstarted } of set ? cohortsOf(set, id) : [])
    if (unstarted === 0) announceParent(parts, { condition: "start", id: jobSetId, lastJobId });
}

/** Call when a job has ended, after its set has counted that. */
export function announceEnd(parts: Needed, job: Job): void {
  const { id, jobSetId, state } = job;
  if (!hasEnded(state)) return;
  for (const condition of CONDITIONS) if (condition !== "start") announceParent(parts, { condition, id }, state);
  const set = jobSetId === NO_JOB_SET ? undefined : parts.stores.jobSets.get(jobSetId);
  for (const cohort of set ? cohortsOf(set, id) : []) {
    const parent = { id: jobSetId, lastJobId: cohort.lastJobId };
    const isFirstFailure = state !== "succeeded" && cohort.failed + cohort.cancelled === 1;
    const conditions = unfinishedOf(cohort) === 0 ? CONDITIONS : isFirstFailure ? (["success"] as const) : [];
    for (const condition of conditions) announceParent(parts, { condition, ...parent });
  }
}

/** Call when a rank of a job that has succeeded has stored its outputs, after its set has counted that. */
export function announceUpload(parts: Needed, job: Job): void {
  announceParent(parts, { condition: "outputs", id: job.id });
  const set = job.jobSetId === NO_JOB_SET ? undefined : parts.stores.jobSets.get(job.jobSetId);
  const isWhole = !isUploading(job) && !hasPartialOutputs(job);
  for (const cohort of set ? cohortsOf(set, job.id) : []) {
    const { lastJobId } = cohort;
    const mustWaitOn = unfinishedOf(cohort) > 0 || set?.uploadingIds?.some((id) => id <= lastJobId);
    if (!(isWhole && mustWaitOn)) announceParent(parts, { condition: "outputs", id: job.jobSetId, lastJobId });
  }
}

export function announceParent({ stores, chores }: Needed, dependency: Dependency, state?: EndedState): void {
  const key = keyOfDependency(dependency);
  if (!stores.dependencies.hasChildren(key)) return;
  const person = stores.dependencies.firstChildrenOf(key, 1)[0]?.owner ?? undefined;
  chores.add({ kind: "tellDependents", person, parent: { id: dependency.id, state }, key });
}
