// Fixes what a set's name means at a submit: the jobs that the set has then.

import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import { ApiError, inField } from "../../protocol/errors.ts";
import { formatList } from "../../protocol/format.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { COHORTS_PER_SET_MAX } from "../../protocol/limits.ts";
import { keyOfDependency } from "../../scheduling/lifecycle/dependencies.ts";
import { CONDITIONS, type Dependency } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import type { Requester } from "../state/spending.ts";
import { type Cohort, pruneUploads, wholeCohortOf } from "../storage/cohorts.ts";
import type { JobSet } from "../storage/job-sets.ts";

/** `SET` or `QUEUE/SET`. A bare name is looked for in the job's own queue, then among the requester's sets. */
export function requireNamedSet(cluster: Parts<"stores">, requester: Requester, spec: JobSpec, text: string): JobSet {
  const { jobSets } = cluster.stores;
  const [name = "", queue] = text.split("/").reverse();
  const near = jobSets.find(queue ?? spec.queue ?? requester.name, name);
  const named = near ? [near] : jobSets.idsNamed(name, queue).flatMap((id) => jobSets.get(id) ?? []);
  const [set, other] = named.length > 1 ? named.filter(({ owners }) => owners.includes(requester.name)) : named;
  if (named.length === 0) throw new ApiError("invalid_request", `there is no job set ${text}`);
  if (!set || other) {
    const choices = named.map((each) => `${each.queue}/${name}`);
    throw new ApiError(
      "invalid_request",
      `several queues have a job set ${name}; say which: ${formatList(choices, 5)}`,
    );
  }
  if (hasRoomForCohort(cluster, set)) return set;
  const limit = `jobs already wait for job set ${name} at ${COHORTS_PER_SET_MAX} different sizes of it`;
  throw new ApiError("conflict", `${limit}; name its jobs by id, or submit this one later`);
}

export function hasRoomForCohort(cluster: Parts<"stores">, set: JobSet): boolean {
  const { cohorts = [], lastJobId } = set;
  if (cohorts.length < COHORTS_PER_SET_MAX || cohorts.at(-1)?.lastJobId === lastJobId) return true;
  return findUnawaited(cluster, set) !== undefined;
}

export function fixSetDependencies(cluster: Parts<"stores">, requester: Requester, spec: JobSpec): Dependency[] {
  return DEPENDENCY_LISTS.flatMap(({ condition, sets }) =>
    (spec[sets] ?? []).map((text) => {
      const { id, lastJobId } = inField(sets, () => requireNamedSet(cluster, requester, spec, text));
      return { condition, id, lastJobId };
    }),
  );
}

/** Call before a set can grow. A cohort outlasts its dependents' wait, since their retries need it too. */
export function keepCohorts(cluster: Parts<"stores">, dependencies: Dependency[]): void {
  const { jobSets } = cluster.stores;
  for (const { id, lastJobId } of dependencies) {
    if (lastJobId === undefined || jobSets.get(id)?.cohorts?.at(-1)?.lastJobId === lastJobId) continue;
    const set = jobSets.edit(id);
    if (!set) continue;
    const { cohorts = [] } = set;
    const dropped = cohorts.length < COHORTS_PER_SET_MAX ? undefined : findUnawaited(cluster, set);
    pruneUploads(set, cluster.stores.jobs);
    set.cohorts = [...cohorts.filter((cohort) => cohort !== dropped), wholeCohortOf(set)];
  }
}

function findUnawaited({ stores }: Parts<"stores">, { id, cohorts = [] }: JobSet): Cohort | undefined {
  return cohorts.find(({ lastJobId }) =>
    CONDITIONS.every((condition) => !stores.dependencies.hasChildren(keyOfDependency({ condition, id, lastJobId }))),
  );
}
