import { failingSetOf } from "../lifecycle/hold-back.ts";
import type { Entry, Group } from "../model/backlog.ts";
import { amountsOf } from "../model/fleet.ts";
import type { Attempt, Job } from "../model/job.ts";
import type { Allocation, Assignment, Worker } from "../model/worker.ts";
import { assignmentOf, chooseOptions, listOptions, type Option } from "../placement/choice.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import { isGuest, ownWorkersOf } from "../sharing/owners.ts";
import { Evictions } from "../sharing/preemption.ts";
import { findLimit } from "../sharing/quota.ts";
import { QuotaReservations } from "../sharing/quota-reservations.ts";
import { type Displacement, Rehearsal } from "../sharing/rehearsal.ts";
import { findComingRoom, type Outlook, ReservationPlanner } from "../sharing/reservation-planner.ts";
import { Reservations } from "../sharing/reservations.ts";
import { Contest } from "../sharing/rights.ts";
import { FairTurns, type Turn } from "../sharing/turns.ts";
import type { SchedulingState } from "../state.ts";
import { Openings } from "./openings.ts";

const OFFERS_PER_PASS_MAX = 500;

export interface Placing {
  group: Group;
  entry: Entry;
  /** In rank order. */
  assignments: readonly Assignment[];
  mustRunByMs: Attempt["mustRunByMs"];
}

export interface Plan {
  /** These have left the line, and hold their assignments. */
  placings: Placing[];
  preemptions: Displacement[];
  /** These have left their line too, and are to join one of their job set's own. */
  movingToSetsLine: number[];
}

/**
 * Gives free room to waiting jobs in fair order. Returns null when nothing has happened since the last pass.
 * A pass that reaches a bound on its work leaves `backlog.wantsPass` set, which asks for another.
 */
export function runPass(state: SchedulingState, nowMs: number): Plan | null {
  const { fleet, backlog } = state;
  const changed = fleet.takeChanged();
  if (changed.length > 0 || backlog.hasChanged) backlog.evictionRound.noteChange();
  else if (!backlog.wantsPass) return null;
  backlog.hasChanged = false;
  return new Pass(state, nowMs, new Openings(state, changed)).run();
}

class Pass {
  readonly #state: SchedulingState;
  readonly #nowMs: number;
  readonly #openings: Openings;
  readonly #reservations: Reservations;
  readonly #quotas: QuotaReservations;
  readonly #plan: Plan = { placings: [], preemptions: [], movingToSetsLine: [] };
  readonly #evictions: Evictions;
  readonly #contest: Contest;
  readonly #atHome: Rehearsal;

  constructor(state: SchedulingState, nowMs: number, openings: Openings) {
    this.#state = state;
    this.#nowMs = nowMs;
    this.#openings = openings;
    const contest = new Contest(state);
    const planner = new ReservationPlanner(state, contest, nowMs);
    this.#reservations = new Reservations(state, planner, nowMs);
    this.#quotas = new QuotaReservations(state, planner, nowMs);
    this.#evictions = new Evictions(state, contest);
    this.#contest = contest;
    this.#atHome = new Rehearsal(state, isGuest, this.#reservations);
  }

  run(): Plan {
    const { backlog } = this.#state;
    if (this.#hasWork()) this.#giveTurns();
    if (this.#isFull() || (this.#contest.hasClaims && this.#plan.placings.length > 0)) backlog.hasChanged = true;
    backlog.evictionRound.endPass(this.#isFull() || this.#evictions.isExhausted);
    for (const group of this.#openings.groups()) backlog.dirty.add(group);
    this.#reservations.keep();
    return this.#plan;
  }

  #giveTurns(): void {
    const turns = new FairTurns(this.#state, this.#nowMs);
    for (let turn = turns.next(); turn && this.#hasWork() && !this.#isFull(); turn = turns.next()) {
      if (this.#take(turn)) turns.rejoin(turn.group);
    }
  }

  #hasWork(): boolean {
    return this.#openings.areAny || this.#evictions.arePossible;
  }

  #isFull(): boolean {
    return this.#plan.placings.length + this.#plan.movingToSetsLine.length >= OFFERS_PER_PASS_MAX;
  }

  /** Gives one job its turn, and tells whether it has left its line. */
  #take(turn: Turn): boolean {
    const { group } = turn;
    if (this.#needsSetsLine(turn)) {
      this.#state.backlog.takeHead(group);
      this.#plan.movingToSetsLine.push(turn.head.id);
      return true;
    }
    const fitting = this.#openings.workersFor(group);
    const isCancelled = this.#state.isBeingCancelled?.(turn.head.id);
    const isLimited = isCancelled || findLimit(this.#state, group) !== undefined;
    const reserved = isLimited ? [] : this.#quotas.inTheWayOf(group);
    if (!isLimited && fitting.length > 0 && this.#quotas.canBackfill(group, reserved) && this.#place(turn, fitting)) {
      this.#reservations.noteOvertaking(turn);
      if (!this.#state.backlog.headOf(group)) this.#openings.close(group);
      return true;
    }
    this.#openings.close(group);
    // There is room, but a limit or a reservation forbids it. That can change without any worker's room changing.
    if (fitting.length > 0) this.#state.backlog.dirty.add(group);
    // A job may borrow reserved quota only by starting now. With workers reserved, it would go first in later passes.
    if (isLimited || reserved.length > 0) this.#reservations.forgetEviction(turn);
    else this.#seekRoom(turn);
    if (!isCancelled) this.#quotas.enqueue(turn);
    return false;
  }

  #seekRoom(turn: Turn): void {
    const freed = this.#sendGuestsAway(turn) ?? this.#evictFor(turn);
    if (freed.length > 0) this.#reservations.addFreed(turn, freed);
    else this.#reservations.enqueue(turn);
  }

  /** Whether the job could land on a worker that is held back from its set, and could run on one that is not. */
  #needsSetsLine({ group, head }: Turn): boolean {
    const { fleet } = this.#state;
    if (fleet.suspects.size === 0 || group.shape.jobSetId !== undefined || group.shape.nodes > 1) return false;
    const { jobSetId } = this.#state.getJob(head.id);
    const isHeldBack = ({ record }: Worker) => Boolean(failingSetOf(record, jobSetId)?.heldBack);
    if (![...fleet.suspects].some(isHeldBack)) return false;
    const eligible = eligibleWorkers(fleet, group);
    return eligible.some(isHeldBack) && !eligible.every(isHeldBack);
  }

  #place(turn: Turn, fitting: Worker[]): boolean {
    const { group, head } = turn;
    const { fleet, backlog } = this.#state;
    const { shape } = group;
    const job = this.#state.getJob(head.id);
    const isAdmitted = (option: Option) => {
      const assignment = assignmentOf(shape, option);
      return this.#reservations.admits(option.worker, {
        allocation: this.#allocation(job, group, [assignment]),
        assignment,
      });
    };
    const reserved = this.#reservations.byWorker;
    const allowed = this.#reservations.allowedFor(turn, this.#contest.openTo(group, fitting));
    const options = listOptions(this.#state, shape, allowed, job).filter(
      (option) => !reserved.has(option.worker) || isAdmitted(option),
    );
    const chosen = chooseOptions(options, shape.nodes)?.map((option) => ({
      ...option,
      assignment: assignmentOf(shape, option),
    }));
    if (!chosen) return false;
    const allocation = this.#allocation(
      job,
      group,
      chosen.map(({ assignment }) => assignment),
    );
    const { milliGpus } = amountsOf(allocation);
    const borrowed = this.#quotas.inTheWayOf(group, milliGpus);
    if (findLimit(this.#state, group, milliGpus) || !this.#quotas.canBackfill(group, borrowed)) return false;

    const deadlines = chosen.flatMap(({ worker, assignment }) => {
      this.#openings.noteAssignment(worker);
      const reservedAtMs = this.#reservations.notePlaced(worker, { allocation, assignment });
      return [reservedAtMs ?? [], worker.record.plannedDrain?.atMs ?? []].flat();
    });
    deadlines.push(...borrowed.flatMap(({ startByMs }) => startByMs ?? []));
    const mustRunByMs = deadlines.length > 0 ? Math.min(...deadlines) - (shape.durationMsMax ?? 0) : undefined;
    fleet.setAllocation(job.id, allocation);
    backlog.takeHead(group);
    this.#plan.placings.push({ group, entry: head, assignments: allocation.assignments, mustRunByMs });
    return true;
  }

  /** Returns the room that it has just begun to free, or null if the job will have none on a worker of its owner's. */
  #sendGuestsAway({ group, head }: Turn): Outlook[] | null {
    if (!this.#state.fleet.isOwner(group.shape.owner)) return null;
    const workers = this.#contest.openTo(group, ownWorkersOf(this.#state, group));
    const displacements = this.#atHome.makeRoom(group, workers);
    if (!displacements) return null;
    for (const displacement of displacements) this.#preempt(displacement);
    if (!displacements.some(({ forJobId }) => forJobId === head.id)) return [];
    const unreserved = workers.filter((worker) => !this.#reservations.byWorker.has(worker));
    return findComingRoom(group.shape, unreserved) ?? [];
  }

  #preempt(displacement: Displacement): void {
    const { fleet } = this.#state;
    const allocation = fleet.allocations.get(displacement.victimId);
    if (allocation) fleet.setAllocation(displacement.victimId, { ...allocation, status: "stopping" });
    this.#plan.preemptions.push(displacement);
  }

  /** Returns the room that it has just begun to free. */
  #evictFor(turn: Turn): Outlook[] {
    const eviction = this.#evictions.plan(turn, this.#reservations);
    if (!eviction || eviction.victims.length === 0) return [];
    for (const victimId of eviction.victims) this.#preempt({ victimId, forJobId: turn.head.id });
    return eviction.team;
  }

  #allocation(
    { id, owner, queue, jobSetId, priority, spec }: Job,
    { shape }: Group,
    assignments: Assignment[],
  ): Allocation {
    return {
      jobId: id,
      owner,
      queue,
      jobSetId,
      priority,
      shape,
      isService: spec.type === "service",
      assignments,
      startedAtMs: this.#nowMs,
      runningAtMs: null,
      status: "offered",
    };
  }
}
