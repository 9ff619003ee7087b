import type { EndedState } from "../../protocol/job.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { applyDependencyEnd, cancel } from "../../scheduling/lifecycle/transitions.ts";
import type { Task } from "../state/chores.ts";
import type { Parts } from "../state/cluster.ts";
import type { Effort } from "../state/effort.ts";
import type { ParentState } from "../storage/dependencies.ts";

const CHILDREN_PER_READ = 100;

export interface Parents {
  missingId: number | undefined;
  /** A parent that can no longer succeed. */
  broken: { id: number; state: EndedState } | undefined;
  unfinishedIds: number[];
}

/** `known` holds the states that have been read, so that a batch reads each parent once. */
export function findParents(
  { stores }: Parts<"stores">,
  spec: JobSpec,
  known = new Map<number, ParentState>(),
): Parents {
  const ids = [...new Set(spec.after)];
  const unread = ids.filter((id) => !known.has(id));
  if (unread.length > 0) for (const { id, state } of stores.dependencies.statesOf(unread)) known.set(id, state);
  const parents: Parents = { missingId: undefined, broken: undefined, unfinishedIds: [] };
  for (const id of ids) {
    const state = known.get(id);
    if (state === undefined) parents.missingId ??= id;
    else if (state === "unfinished") parents.unfinishedIds.push(id);
    else if (state !== "succeeded") parents.broken ??= { id, state };
  }
  return parents;
}

/** Applies a parent's end to the jobs that wait for it. Returns whether this chore is done. */
export function tellDependents(
  { stores, scheduling, chores, jobWriter, step }: Parts<"stores" | "scheduling" | "chores" | "jobWriter" | "step">,
  { parent, person }: Extract<Task, { kind: "tellDependents" }>,
  effort: Effort,
): boolean {
  const { id } = parent;
  const state = stores.dependencies.statesOf([id])[0]?.state ?? parent.state;
  // The parent has been retried since. Its children wait on, and its next end makes another chore.
  if (state === "unfinished") return true;
  while (!effort.isSpent) {
    const children = stores.dependencies.firstChildrenOf(id, CHILDREN_PER_READ);
    let told = 0;
    for (const { id: childId, isWaiting } of children) {
      if (effort.isSpent) break;
      told++;
      effort.spendOnDependencies(1);
      if (!isWaiting) continue;
      const child = scheduling.getJob(childId);
      const reason = chores.pendingCancelOf(child);
      const next = reason ? cancel(child, reason, step.nowMs) : applyDependencyEnd(child, { id, state }, step.nowMs);
      jobWriter.save(step, child, next);
      effort.spendOnJob(child);
    }
    stores.dependencies.removeFirst(id, children.slice(0, told));
    if (told === children.length && told < CHILDREN_PER_READ) return true;
  }
  // Anybody may wait for anybody's job, so the rest uses the turns of whoever made the next child.
  const next = stores.dependencies.firstChildrenOf(id, 1)[0]?.owner ?? person;
  if (next !== person) chores.add({ kind: "tellDependents", person: next, parent });
  return next !== person;
}
