// A job that is next in line and cannot start reserves the workers that will be free soonest,
// so that smaller jobs cannot take each card as it comes free.

import type { Shape } from "../model/shape.ts";
import { type Allocation, isOwnedBy, type Occupant, roomOf, type Worker } from "../model/worker.ts";
import { ClearedRooms, occupantsToClear } from "../placement/clearing.ts";
import { eligibleWorkers, pickWithinSite } from "../placement/eligibility.ts";
import { endsBeforeDrain, findShortage } from "../placement/fit.ts";
import type { SchedulingState } from "../state.ts";
import { isGuest } from "./owners.ts";
import { type Contest, Rights } from "./rights.ts";
import type { Turn } from "./turns.ts";

/** A job with no time limit is guessed to run as long again as it has, and at least this long. */
const GUESS_MS_MIN = 3_600_000;
/** For each node. More are weighed only if none of these will do. */
const WORKERS_WEIGHED_AT_ONCE = 64;

export interface Reservation {
  jobId: number;
  shape: Shape;
  /** For each reserved worker, the occupants that will still be there when the job starts. */
  staying: Map<Worker, Occupant[]>;
  /** How many jobs it waits for. */
  endings: number;
  /** The latest start, or null when a job that it waits for has no time limit. */
  startByMs: number | null;
}

export interface Outlook {
  worker: Worker;
  ending: Occupant[];
}

export function endsByMs({ status, shape, runningAtMs }: Allocation, nowMs: number): number | null {
  if (status === "stopping") return nowMs;
  return shape.durationMsMax === null ? null : Math.max(nowMs, (runningAtMs ?? nowMs) + shape.durationMsMax);
}

/** A service with no time limit may never end, so no reservation waits for one to do so by itself. */
export function isEndless({ isService, shape, status }: Allocation): boolean {
  return isService && shape.durationMsMax === null && status !== "stopping";
}

function expectedWaitMs(allocation: Allocation, nowMs: number): number {
  const endMs = endsByMs(allocation, nowMs);
  return endMs === null ? Math.max(GUESS_MS_MIN, nowMs - allocation.startedAtMs) : endMs - nowMs;
}

/** Plans reservations during one pass. */
export class ReservationPlanner {
  readonly #state: SchedulingState;
  readonly #contest: Contest;
  readonly #nowMs: number;
  readonly #cleared = new ClearedRooms((allocation) => isEndless(allocation) && !allocation.shape.isPreemptible);

  constructor(state: SchedulingState, contest: Contest, nowMs: number) {
    this.#state = state;
    this.#contest = contest;
    this.#nowMs = nowMs;
  }

  /** Null if the job would not fit even on emptied workers, as when their cards are in use by hand. */
  plan(turn: Turn, free = eligibleWorkers(this.#state.fleet, turn.group)): Reservation | null {
    const { shape } = turn.group;
    const stored = this.#state.reservationRecords.get(turn.head.id);
    const isKept = (worker: Worker) => stored?.workerIds.includes(worker.record.id) ?? false;
    const waitOf = (occupant: Occupant) =>
      givesWay(this.#state, turn, occupant) ? 0 : expectedWaitMs(occupant.allocation, this.#nowMs);
    let rights: Rights | undefined;
    const canLeave = (occupant: Occupant, worker: Worker) => {
      const { allocation } = occupant;
      if (!isEndless(allocation) || givesWay(this.#state, turn, occupant)) return true;
      if (!allocation.shape.isPreemptible || !this.#contest.hasVictimFor(turn)) return false;
      rights ??= new Rights(this.#state, turn, this.#contest);
      return rights.allow([allocation], [worker]);
    };
    const weigh = (worker: Worker) => {
      const leaving = [...worker.occupants.values()]
        .filter((each) => canLeave(each, worker))
        .sort((a, b) => waitOf(a) - waitOf(b));
      const ending = occupantsToClear(shape, worker, leaving);
      const waitMs = Math.max(0, ...(ending ?? []).map(waitOf));
      if (!ending || !endsBeforeDrain(shape, worker, waitMs)) return [];
      return [{ worker, ending, waitMs: waitMs / (isKept(worker) ? 2 ** (1 + (stored?.moves ?? 0)) : 1) }];
    };

    const workers = this.#cleared
      .fitting(shape, this.#contest.openTo(turn.group, free))
      .sort((a, b) => Number(isKept(b)) - Number(isKept(a)) || a.occupants.size - b.occupants.size);
    // Planned afresh, it might count on other guests leaving, let its victims back in, and preempt them again.
    const freed = stored?.hasEvicted && findComingRoom(shape, workers.filter(isKept));
    if (freed) return reservationOf(this.#state, turn, freed, this.#nowMs);
    const outlooks: ReturnType<typeof weigh> = [];
    while (workers.length > 0) {
      outlooks.push(...workers.splice(0, WORKERS_WEIGHED_AT_ONCE * shape.nodes).flatMap(weigh));
      outlooks.sort((a, b) => a.waitMs - b.waitMs || a.ending.length - b.ending.length);
      const team = pickWithinSite(outlooks, shape.nodes);
      if (team) return reservationOf(this.#state, turn, team, this.#nowMs);
    }
    return null;
  }
}

/** The workers on which the shape will fit once the jobs that are stopping have gone, or null if there are too few. */
export function findComingRoom(shape: Shape, workers: Worker[]): Outlook[] | null {
  const outlooks = workers.flatMap((worker) => {
    const ending = [...worker.occupants.values()].filter(({ allocation }) => allocation.status === "stopping");
    return occupantsToClear(shape, worker, [], ending) ? { worker, ending } : [];
  });
  return pickWithinSite(outlooks, shape.nodes);
}

/** Whether the occupant is a guest, of the job's reservation or of its owner's worker. */
function givesWay(state: SchedulingState, { group, head }: Turn, { allocation, assignment }: Occupant): boolean {
  if (state.reservationRecords.get(head.id)?.guests.includes(allocation.jobId)) return true;
  const worker = state.fleet.workers.get(assignment.workerId);
  return worker !== undefined && isOwnedBy(worker.record, group.shape.owner) && isGuest(allocation, worker);
}

export function reservationOf(state: SchedulingState, turn: Turn, team: Outlook[], nowMs: number): Reservation {
  const { group, head } = turn;
  // Read again, since some may have been preempted since the outlook was made, and then end at once.
  const ending = team.flatMap(({ worker, ending }) =>
    ending.flatMap(({ allocation }) => worker.occupants.get(allocation.jobId) ?? []),
  );
  const ends = ending
    .filter((occupant) => !givesWay(state, turn, occupant))
    .map(({ allocation }) => endsByMs(allocation, nowMs));
  return {
    jobId: head.id,
    shape: group.shape,
    staying: new Map(
      team.map(({ worker }) => [
        worker,
        [...worker.occupants.values()].filter((occupant) => !ending.includes(occupant)),
      ]),
    ),
    endings: ending.length,
    startByMs: ends.every((end) => end !== null) ? Math.max(nowMs, ...ends) : null,
  };
}

/** Why another job may use a reserved worker: it fits beside the reserved job, ends before it, or can be preempted. */
export function findAdmission(
  reservation: Reservation,
  worker: Worker,
  occupant: Occupant,
  nowMs: number,
): "beside" | "before" | "guest" | null {
  const staying = reservation.staying.get(worker) ?? [];
  if (findShortage(reservation.shape, roomOf(worker.record, [...staying, occupant])) === null) return "beside";
  const endMs = endsByMs(occupant.allocation, nowMs);
  if (endMs !== null && reservation.startByMs !== null && endMs <= reservation.startByMs) return "before";
  // When only guests are in the way they are being preempted. Admitting more would delay the job for ever.
  const isImminent = reservation.startByMs !== null && reservation.startByMs <= nowMs;
  return occupant.allocation.shape.isPreemptible && !isImminent ? "guest" : null;
}
