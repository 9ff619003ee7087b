import type { Group } from "../model/backlog.ts";
import { type Allocation, isLentTo, isOwnedBy, type Worker } from "../model/worker.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import type { SchedulingState } from "../state.ts";
import { dominantShare, SHARE_EPSILON } from "./fair-share.ts";
import { findClaimed, isGuest } from "./owners.ts";
import { affordableWorkers, milliGpusRangeOf } from "./quota.ts";
import { activeWeightOf, standingOf, type Turn } from "./turns.ts";

/** Priorities and shares together can make three jobs preempt each other for ever. One that keeps losing gives up. */
const PREEMPTIONS_IN_A_ROW_MAX = 3;

/** What the rights of all waiting jobs depend on. It is worked out once in a pass, when first needed. */
export class Contest {
  readonly #state: SchedulingState;
  #fairStanding: number | undefined;
  #claimed: Map<Worker, number> | undefined;
  #victims: { lowestPriorityByQueue: Map<string, number>; highestStanding: number } | undefined;

  constructor(state: SchedulingState) {
    this.#state = state;
  }

  get fairStanding(): number {
    this.#fairStanding ??= 1 / activeWeightOf(this.#state);
    return this.#fairStanding;
  }

  /** The id of an owner's waiting job that keeps the group's jobs off the worker. */
  claimantOf(group: Group, worker: Worker): number | undefined {
    if (!isLentTo(worker.record, group.shape.owner) || this.#hasClearedFor(group, worker)) return undefined;
    this.#claimed ??= findClaimed(this.#state);
    return this.#claimed.get(worker);
  }

  /** Whether guests have been kept off a worker, which may be free for them once its owners' jobs are placed. */
  get hasClaims(): boolean {
    return Boolean(this.#claimed?.size);
  }

  /** The workers on which the group's jobs may start, reserve or preempt. */
  openTo(group: Group, workers: Worker[]): Worker[] {
    const affordable = affordableWorkers(this.#state, group, workers);
    if (this.#state.fleet.owned.size === 0) return affordable;
    return affordable.filter((worker) => this.claimantOf(group, worker) === undefined);
  }

  /** Whether any running job is one that this job might preempt. It reads no worker and no stored job. */
  hasVictimFor({ group: { queue, shape }, head }: Turn): boolean {
    if (this.#state.fleet.isOwner(shape.owner)) return true;
    this.#victims ??= this.#surveyVictims();
    const { lowestPriorityByQueue, highestStanding } = this.#victims;
    if (this.#state.reservationRecords.get(head.id)?.guests.length) return true;
    if ((lowestPriorityByQueue.get(queue) ?? head.priority) < head.priority) return true;
    return highestStanding > this.fairStanding && standingOf(this.#state, queue) < this.fairStanding;
  }

  /** A gang that has preempted must start, or its victim could claim one of its workers and go back to another. */
  #hasClearedFor(group: Group, { record }: Worker): boolean {
    const { backlog, reservationRecords } = this.#state;
    const own = group.shape.nodes > 1 ? reservationRecords.get(backlog.headOf(group)?.id ?? 0) : undefined;
    return own?.hasEvicted === true && own.workerIds.includes(record.id);
  }

  #surveyVictims() {
    const lowestPriorityByQueue = new Map<string, number>();
    for (const { shape, status, queue, priority } of this.#state.fleet.allocations.values()) {
      if (shape.isPreemptible && status === "running")
        lowestPriorityByQueue.set(queue, Math.min(priority, lowestPriorityByQueue.get(queue) ?? priority));
    }
    const standings = [...lowestPriorityByQueue.keys()].map((queue) => standingOf(this.#state, queue));
    return { lowestPriorityByQueue, highestStanding: Math.max(0, ...standings) };
  }
}

/** Whom one waiting job may preempt. */
export class Rights {
  readonly #state: SchedulingState;
  readonly #turn: Turn;
  /** The standing that a queue must exceed to lose a job to this one. Infinite if this queue has its share. */
  readonly #bar: number;
  readonly #preemptedBy: number | undefined;
  readonly #isInCircle: boolean;

  constructor(state: SchedulingState, turn: Turn, { fairStanding }: Contest) {
    this.#state = state;
    this.#turn = turn;
    const { attempt, preemptionsInARow = 0 } = state.getJob(turn.head.id);
    this.#preemptedBy = attempt?.verdict?.preemptedBy;
    this.#isInCircle = preemptionsInARow >= PREEMPTIONS_IN_A_ROW_MAX;
    const { queue, shape } = turn.group;
    const standing = standingOf(state, queue);
    // A preemptible job must leave the two queues closer than they were, or its victim could take the room back.
    const afterwards = shape.isPreemptible ? standing + this.#standingOfJob() : 0;
    const isBelowShare = standing < fairStanding * (1 - SHARE_EPSILON);
    this.#bar = isBelowShare ? Math.max(fairStanding, afterwards) * (1 + SHARE_EPSILON) : Number.POSITIVE_INFINITY;
  }

  /** For room on these workers. Each victim is judged by where its queue stands once the victims before it have gone. */
  allow(victims: Allocation[], workers: Worker[]): boolean {
    const { fleet } = this.#state;
    const { head, group } = this.#turn;
    const lost = new Map<string, number>();
    return victims.every((allocation) => {
      if (!allocation.shape.isPreemptible || allocation.status !== "running") return false;
      for (const worker of workers) {
        if (!worker.record.owners || !worker.occupants.has(allocation.jobId)) continue;
        const isOwner = isOwnedBy(worker.record, group.shape.owner);
        // An owner may always preempt a guest there, and a guest never an owner.
        if (isOwner === isGuest(allocation, worker)) return isOwner;
      }
      if (allocation.jobId === this.#preemptedBy) return false;
      if (this.#state.reservationRecords.get(head.id)?.guests.includes(allocation.jobId)) return true;
      if (this.#isInCircle) return false;
      if (allocation.queue === group.queue) return allocation.priority < head.priority;
      const before = lost.get(allocation.queue) ?? 0;
      const share = dominantShare(fleet.sharedAmountsOf(allocation), fleet.sharedCapacity);
      // A job that cannot be preempted back may clear all that it needs from a queue that is above its share.
      if (group.shape.isPreemptible)
        lost.set(allocation.queue, before + share / this.#state.policyOf(allocation.queue).settings.weight);
      return standingOf(this.#state, allocation.queue) - before > this.#bar;
    });
  }

  /** The most that the job could add. Were it taken too low, queues could preempt each other in a circle. */
  #standingOfJob(): number {
    const { group } = this.#turn;
    const { nodes, milliCpus, memoryMiB, isExclusive } = group.shape;
    const { fleet } = this.#state;
    const wholes = isExclusive ? eligibleWorkers(fleet, group).map(({ record }) => record.inventory.cpus * 1000) : [];
    const amounts = {
      milliGpus: milliGpusRangeOf(this.#state, group).most,
      milliCpus: nodes * Math.max(milliCpus, ...wholes),
      memoryMiB: nodes * memoryMiB,
    };
    return dominantShare(amounts, fleet.sharedCapacity) / this.#state.policyOf(group.queue).settings.weight;
  }
}
