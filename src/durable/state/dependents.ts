// Makes the chores that tell jobs about the parents that they wait for.

import { type EndedState, hasEnded } from "../../protocol/job.ts";
import { keyOfDependency, unfinishedOf } from "../../scheduling/lifecycle/dependencies.ts";
import { CONDITIONS, type Dependency, type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import { cohortsOf } from "../storage/cohorts.ts";
import type { Stores } from "../storage/stores.ts";
import type { Chores } from "./chores.ts";

type Needed = { stores: Stores; chores: Chores };

/** Call when a job has ended or has stored its outputs, after its set has counted that. */
export function announceEnd(parts: Needed, job: Job): void {
  const { id, jobSetId, state } = job;
  if (!hasEnded(state)) return;
  for (const condition of CONDITIONS) announceParent(parts, { condition, id }, state);
  const set = jobSetId === NO_JOB_SET ? undefined : parts.stores.jobSets.get(jobSetId);
  for (const cohort of set ? cohortsOf(set, id) : []) {
    const parent = { id: jobSetId, lastJobId: cohort.lastJobId };
    const isFirstFailure = state !== "succeeded" && cohort.failed + cohort.cancelled === 1;
    const conditions = unfinishedOf(cohort) === 0 ? CONDITIONS : isFirstFailure ? (["success"] as const) : [];
    for (const condition of conditions) announceParent(parts, { condition, ...parent });
  }
}

export function announceParent({ stores, chores }: Needed, dependency: Dependency, state?: EndedState): void {
  const key = keyOfDependency(dependency);
  if (!stores.dependencies.hasChildren(key)) return;
  const person = stores.dependencies.firstChildrenOf(key, 1)[0]?.owner ?? undefined;
  chores.add({ kind: "tellDependents", person, parent: { id: dependency.id, state }, key });
}
