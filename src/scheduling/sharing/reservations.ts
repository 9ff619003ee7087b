import { addToCount } from "../model/fleet.ts";
import type { Shape } from "../model/shape.ts";
import type { Occupant, Worker } from "../model/worker.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import type { ReservationRecord, SchedulingState } from "../state.ts";
import {
  findAdmission,
  findComingRoom,
  type Outlook,
  type Reservation,
  type ReservationPlanner,
  reservationOf,
} from "./reservation-planner.ts";
import type { Turn } from "./turns.ts";

/** For each queue, so that one queue can neither reserve every worker nor use up another queue's reservations. */
const RESERVATIONS_MAX = 8;

/**
 * The reservations of one pass. They are worked out only when a job further back wants room,
 * which on a busy cluster of like jobs is never.
 */
export class Reservations {
  readonly #state: SchedulingState;
  readonly #nowMs: number;
  readonly #byWorker = new Map<Worker, Reservation>();
  readonly #planner: ReservationPlanner;
  /** For each reservation made, the workers that its job could have used. */
  readonly #covered: Set<Worker>[] = [];
  readonly #countByQueue = new Map<string, number>();
  #waiting: Turn[] = [];
  /** The jobs that could not start, and that later jobs of their queue may yet overtake in this pass. */
  readonly #aheadByQueue = new Map<string, Set<Turn>>();
  #isExclusiveAhead = false;

  constructor(state: SchedulingState, planner: ReservationPlanner, nowMs: number) {
    this.#state = state;
    this.#planner = planner;
    this.#nowMs = nowMs;
  }

  /** Notes a job that had its turn and could not start. */
  enqueue(turn: Turn): void {
    this.#waiting.push(turn);
    const { queue, shape } = turn.group;
    if (shape.isExclusive) this.#isExclusiveAhead = true;
    this.#aheadByQueue.set(queue, (this.#aheadByQueue.get(queue) ?? new Set<Turn>()).add(turn));
  }

  /**
   * Narrow jobs that keep overtaking a wide one keep their queue's standing up, so the wide job might never be next.
   * So its reservation is remembered, and it goes first from now on.
   */
  noteOvertaking({ group }: Turn): void {
    const ahead = this.#aheadByQueue.get(group.queue);
    if (!ahead || (group.shape.gpus === 0 && !this.#isExclusiveAhead)) return;
    for (const turn of ahead) {
      if (!isWider(turn.group.shape, group.shape)) continue;
      if (this.#state.reservationRecords.has(turn.head.id)) return;
      const reservation = this.#planner.plan(turn);
      if (reservation) {
        this.#remember(reservation);
        return;
      }
      ahead.delete(turn);
    }
  }

  get byWorker(): ReadonlyMap<Worker, Reservation> {
    const waiting = this.#waiting;
    this.#waiting = [];
    for (const turn of waiting) {
      if (!this.#mayReserve(turn)) continue;
      const free = eligibleWorkers(this.#state.fleet, turn.group).filter((worker) => !this.#byWorker.has(worker));
      const reservation = this.#planner.plan(turn, this.allowedFor(turn, free));
      if (reservation) this.#add(turn, reservation);
    }
    return this.#byWorker;
  }

  /** Reserves the room that a job's victims are leaving. Otherwise it could go to whoever is first in line by then. */
  addFreed(turn: Turn, team: Outlook[]): void {
    const reservation = reservationOf(this.#state, turn, team, this.#nowMs);
    this.#add(turn, reservation);
    this.#remember(reservation).hasEvicted = true;
  }

  /**
   * A job that must wait for its quota holds no room. If it still went first, it would take its room back as soon as
   * another job had preempted the quota's holder there, and the holder would start and be preempted in a loop.
   */
  forgetEviction({ head }: Turn): void {
    delete this.#state.reservationRecords.get(head.id)?.hasEvicted;
  }

  /** A job that has preempted goes first only to take the room that it freed, and not that of other reservations. */
  allowedFor({ group, head }: Turn, workers: Worker[]): Worker[] {
    const { fleet, reservationRecords } = this.#state;
    const own = reservationRecords.get(head.id);
    if (!own?.hasEvicted) return workers;
    const kept = eligibleWorkers(fleet, group).filter(({ record }) => own.workerIds.includes(record.id));
    if (!findComingRoom(group.shape, kept)) return workers;
    const reservedIds = new Set([...reservationRecords.values()].flatMap(({ workerIds }) => workerIds));
    return workers.filter(({ record: { id } }) => own.workerIds.includes(id) || !reservedIds.has(id));
  }

  admits(worker: Worker, occupant: Occupant): boolean {
    const reservation = this.byWorker.get(worker);
    return !reservation || findAdmission(reservation, worker, occupant, this.#nowMs) !== null;
  }

  /** Accounts for a job that is about to be placed. Returns when it must have ended, if it was let in on that ground. */
  notePlaced(worker: Worker, occupant: Occupant): number | null {
    const reservation = this.byWorker.get(worker);
    if (!reservation) return null;
    const admission = findAdmission(reservation, worker, occupant, this.#nowMs);
    if (admission === "beside") reservation.staying.get(worker)?.push(occupant);
    if (admission === "guest") {
      const record = this.#remember(reservation);
      const present = record.guests.filter((id) => this.#state.fleet.allocations.has(id));
      record.guests = [...present, occupant.allocation.jobId];
    }
    return admission === "before" ? reservation.startByMs : null;
  }

  /**
   * Remembers the reservations that wait for several jobs or workers. A reservation that waits for a single
   * job loses nothing by being planned afresh, so its job need not be put ahead of the fair turns.
   */
  keep(): void {
    for (const reservation of new Set(this.#byWorker.values())) {
      const gathers = reservation.endings > 1 || reservation.shape.nodes > 1;
      if (gathers || this.#state.reservationRecords.has(reservation.jobId)) this.#remember(reservation);
    }
  }

  #add(turn: Turn, reservation: Reservation): void {
    for (const worker of reservation.staying.keys()) this.#byWorker.set(worker, reservation);
    this.#covered.push(new Set(eligibleWorkers(this.#state.fleet, turn.group)));
    addToCount(this.#countByQueue, turn.group.queue, 1);
  }

  #remember({ jobId, staying }: Reservation): ReservationRecord {
    const workerIds = [...staying.keys()].map(({ record }) => record.id).sort();
    const record = this.#state.reservationRecords.get(jobId) ?? { jobId, workerIds, moves: 0, guests: [] };
    if (workerIds.some((id) => !record.workerIds.includes(id))) record.moves++;
    record.workerIds = workerIds;
    this.#state.reservationRecords.set(jobId, record);
    return record;
  }

  #mayReserve({ group, head }: Turn): boolean {
    if (this.#state.reservationRecords.get(head.id)?.hasEvicted) return true;
    if ((this.#countByQueue.get(group.queue) ?? 0) >= RESERVATIONS_MAX) return false;
    // One reservation for each kind of machine: a second would idle more of them for a job that is not next.
    const eligible = eligibleWorkers(this.#state.fleet, group);
    return !this.#covered.some((covered) => eligible.every((worker) => covered.has(worker)));
  }
}

function isWider(a: Shape, b: Shape): boolean {
  if (a.isExclusive || b.isExclusive) return a.isExclusive === true && (!b.isExclusive || a.nodes > b.nodes);
  if (b.gpus === 0) return false;
  const difference = a.gpus * a.nodes - b.gpus * b.nodes;
  // The same cards on another number of nodes need other room.
  if (difference === 0 && a.nodes !== b.nodes) return true;
  return difference === 0 ? b.vramMiB > 0 && (a.vramMiB === 0 || a.vramMiB > b.vramMiB) : difference > 0;
}
