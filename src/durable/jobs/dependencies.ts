import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/fields.ts";
import {
  applyRuling,
  type DependencyKey,
  type Dependent,
  dependenciesOf,
  dependencyOfKey,
  describeBroken,
  isAlternative,
  keyOfDependency,
  type Ruling,
  rule,
  withSuccesses,
} from "../../scheduling/lifecycle/dependencies.ts";
import { cancel } from "../../scheduling/lifecycle/transitions.ts";
import { currentSpecOf, type Dependency, type Job, nameOf } from "../../scheduling/model/job.ts";
import type { Task } from "../state/chores.ts";
import type { Parts } from "../state/cluster.ts";
import { announceParent } from "../state/dependents.ts";
import type { Effort } from "../state/effort.ts";
import { describeMissing } from "../views/missing.ts";
import { Standings, standingOfState } from "../views/standings.ts";
import { Namesakes } from "./namesakes.ts";
import { keepCohorts } from "./set-references.ts";

const CHILDREN_PER_READ = 100;
/** For one request. Job sets are leapt over, so this counts mostly jobs that are in none. */
const NAMESAKE_READS_MAX = 10_000;

export interface Parents {
  /** Those that do not exist, or have been archived. */
  missing: Dependency[];
  /** The first that can no longer be met. */
  broken: { dependency: Dependency; reason: Reason } | undefined;
  unmetKeys: DependencyKey[];
  /** The job's inputs, with what the sets that have ended hold. */
  inputs: Job["inputs"];
  openAlternatives?: number;
  namesake?: Dependency;
}

export function findParents(standings: Standings, job: Dependent, nowMs: number): Parents {
  const dependencies = dependenciesOf(job);
  const rulings = standings.ruleOn(dependencies);
  const parents: Parents = { missing: [], broken: undefined, unmetKeys: [], inputs: undefined };
  const choices = rulings.filter((_, index) => isAlternative(job, dependencies[index] as Dependency));
  const isChosen = choices.some((ruling) => ruling?.state === "met");
  const open = isChosen ? 0 : choices.filter((ruling) => ruling?.state === "waiting").length;
  if (choices.length > 0) parents.openAlternatives = open;
  let fixed = job;
  for (const [index, dependency] of dependencies.entries()) {
    const ruling = rulings[index];
    const isNeedless = isAlternative(job, dependency) && (isChosen || (open > 0 && ruling?.state === "broken"));
    if (!ruling) parents.missing.push(dependency);
    else if (isNeedless) continue;
    else if (ruling.state === "waiting") parents.unmetKeys.push(keyOfDependency(dependency));
    else if (ruling.state === "met") fixed = withSuccesses(fixed, dependency, ruling.succeeded, nowMs);
    else parents.broken ??= { dependency, reason: describeBroken(job, dependency, ruling.text) };
  }
  return { ...parents, inputs: fixed.inputs };
}

export function requireKnownParents(cluster: Parts<"stores">, { missing: [missing] }: Parents): void {
  if (!missing) return;
  const field = DEPENDENCY_LISTS.find(({ condition }) => condition === missing.condition)?.ids ?? "after";
  throw new ApiError("invalid_request", `${field}: ${describeMissing(cluster, missing.id)}`);
}

/** A singleton looks for a namesake only when it waits for nothing else. */
export function withNamesake(namesakes: Namesakes, job: Job, parents: Parents): Parents {
  if (!currentSpecOf(job).singleton || parents.broken || parents.unmetKeys.length > 0) return parents;
  const namesake = namesakes.find(job, NAMESAKE_READS_MAX);
  if (namesakes.reads > NAMESAKE_READS_MAX) {
    const limit = `over ${NAMESAKE_READS_MAX} waiting jobs would have to be searched for one named ${nameOf(job)}`;
    throw new ApiError("conflict", `singleton: ${limit}; name the jobs in afterAny instead`);
  }
  return namesake ? { ...parents, namesake, unmetKeys: [keyOfDependency(namesake)] } : parents;
}

/** A parent is archived only after it has ended, but how it ended is then unknown. */
export function ruleOnArchived({ condition, id, lastJobId }: Dependency): Ruling {
  if (condition === "end" || condition === "start") return { state: "met", succeeded: 0 };
  const label = lastJobId === undefined ? `job ${id}` : "its job set";
  const role = condition === "outputs" ? "" : `, which had to ${condition === "success" ? "succeed" : "fail"} first,`;
  return { state: "broken", text: `${label}${role} has been archived` };
}

/** Call when outputs that were on their way may have been lost, or may have expired. It reads what such jobs wait for. */
export function reviewAwaitedOutputs(cluster: Parts<"stores" | "chores">): void {
  const { dependencies } = cluster.stores;
  const awaited = dependencies.keysStartingWith("outputs ").map(dependencyOfKey);
  const states = dependencies.statesOf(awaited.filter(({ lastJobId }) => lastJobId === undefined).map(({ id }) => id));
  const unfinishedIds = new Set(states.filter(({ state }) => state === "unfinished").map(({ id }) => id));
  for (const dependency of awaited)
    if (dependency.lastJobId !== undefined || !unfinishedIds.has(dependency.id)) announceParent(cluster, dependency);
}

/** Applies a parent's standing to the jobs that wait for it. Returns whether this chore is done. */
export function tellDependents(
  cluster: Parts<"stores" | "scheduling" | "chores" | "jobWriter" | "step">,
  { parent, key = parent.id, person }: Extract<Task, { kind: "tellDependents" }>,
  effort: Effort,
): boolean {
  const { stores, scheduling, chores, jobWriter, step } = cluster;
  const dependency = dependencyOfKey(key);
  const ruling =
    new Standings(cluster).ruleOn([dependency])[0] ??
    (parent.state && (dependency.condition === "success" || dependency.condition === "failure")
      ? rule(dependency.condition, standingOfState(parent.id, parent.state))
      : ruleOnArchived(dependency));
  // The parent has been retried since, or its outputs are on their way. Its next change makes another chore.
  if (ruling.state === "waiting") return true;
  const namesakes = new Namesakes(cluster);
  while (!effort.isSpent) {
    const children = stores.dependencies.firstChildrenOf(key, CHILDREN_PER_READ);
    let told = 0;
    for (const { id: childId, isWaiting } of children) {
      if (effort.isSpent) break;
      told++;
      effort.spendOnDependencies(1);
      if (!isWaiting) continue;
      const child = scheduling.getJob(childId);
      const reason = chores.pendingCancelOf(child);
      const next = reason ? cancel(child, reason, step.nowMs) : applyRuling(child, dependency, ruling, step.nowMs);
      const isLast = next !== child && next.state === "queued" && next.unmetDependencies === 0;
      jobWriter.save(step, child, isLast ? awaitNamesake(cluster, namesakes, next, effort) : next);
      effort.spendOnJob(child);
    }
    stores.dependencies.removeFirst(key, children.slice(0, told));
    if (told === children.length && told < CHILDREN_PER_READ) return true;
  }
  // Anybody may wait for anybody's job, so the rest uses the turns of whoever made the next child.
  const next = stores.dependencies.firstChildrenOf(key, 1)[0]?.owner ?? person;
  if (next !== person) chores.add({ kind: "tellDependents", person: next, parent, key });
  return next !== person;
}

function awaitNamesake(cluster: Parts<"stores">, namesakes: Namesakes, job: Job, effort: Effort): Job {
  if (!currentSpecOf(job).singleton) return job;
  const readsBefore = namesakes.reads;
  const namesake = namesakes.find(job);
  effort.spendOnDependencies(namesakes.reads - readsBefore);
  if (!namesake) return { ...job, namesake };
  keepCohorts(cluster, [namesake]);
  cluster.stores.dependencies.add([keyOfDependency(namesake)], job.id);
  return { ...job, namesake, unmetDependencies: 1 };
}
