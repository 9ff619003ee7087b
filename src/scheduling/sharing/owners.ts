// A worker's owners come first there. Other people's jobs are guests: they get only room that no owner's job could use.

import type { Group } from "../model/backlog.ts";
import { type Allocation, isLentTo, isOwnedBy, type Worker } from "../model/worker.ts";
import { ClearedRooms } from "../placement/clearing.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import type { SchedulingState } from "../state.ts";
import { affordableWorkers, findLimit } from "./quota.ts";

/** A job that began before the worker had owners may not be preemptible, and then runs to its end. */
export function isGuest({ owner, shape }: Allocation, { record }: Worker): boolean {
  return shape.isPreemptible && isLentTo(record, owner);
}

/** The workers that an owner's waiting job could use if their guests left, each with such a job's id. */
export function findClaimed(state: SchedulingState): Map<Worker, number> {
  const { fleet, backlog } = state;
  const claimed = new Map<Worker, number>();
  if (fleet.owned.size === 0) return claimed;
  const cleared = new ClearedRooms(
    (allocation, worker) => allocation.status !== "stopping" && !isGuest(allocation, worker),
  );
  for (const group of backlog.groups.values()) {
    const head = fleet.isOwner(group.shape.owner) ? backlog.headOf(group) : undefined;
    if (!head || findLimit(state, group)) continue;
    // A gang that also needs other people's workers claims nothing, since it may have to wait its turn for those.
    const workers = affordableWorkers(state, group, ownWorkersOf(state, group));
    for (const worker of cleared.fitting(group.shape, workers)) claimed.set(worker, head.id);
  }
  return claimed;
}

/** Those of the group's eligible workers that its jobs' owner owns. */
export function ownWorkersOf({ fleet }: SchedulingState, group: Group): Worker[] {
  return eligibleWorkers(fleet, group).filter(({ record }) => isOwnedBy(record, group.shape.owner));
}
