import type { Group } from "../model/backlog.ts";
import type { SchedulingState } from "../state.ts";
import { findLimit } from "./quota.ts";
import { type QuotaReservation, QuotaReservations } from "./quota-reservations.ts";
import { ReservationPlanner } from "./reservation-planner.ts";
import { Reservations } from "./reservations.ts";
import { Contest } from "./rights.ts";
import { FairTurns } from "./turns.ts";

export interface CurrentReservations {
  contest: Contest;
  workers: Reservations;
  quotas: QuotaReservations;
  /** The groups that are within their quotas, and wait because an earlier job has reserved the rest. */
  behindQuota: Map<Group, QuotaReservation>;
}

/** The reservations that a pass would make now. Between passes, every job in line is one that could not start. */
export function currentReservations(state: SchedulingState, nowMs: number): CurrentReservations {
  const contest = new Contest(state);
  const planner = new ReservationPlanner(state, contest, nowMs);
  const workers = new Reservations(state, planner, nowMs);
  const quotas = new QuotaReservations(state, planner, nowMs);
  const behindQuota = new Map<Group, QuotaReservation>();
  const turns = new FairTurns(state, nowMs);
  for (let turn = turns.next(); turn; turn = turns.next()) {
    const { group } = turn;
    if (!findLimit(state, group)) {
      const reserved = quotas.inTheWayOf(group);
      const obstacle = reserved.find((reservation) => !quotas.canBackfill(group, [reservation]));
      if (obstacle) behindQuota.set(group, obstacle);
      if (reserved.length === 0) workers.enqueue(turn);
    }
    quotas.enqueue(turn);
  }
  return { contest, workers, quotas, behindQuota };
}

/** A waiting job that this one was let in ahead of, and that now waits for it to end. */
export function findOvertaken(state: SchedulingState, jobId: number, nowMs: number): number | undefined {
  const allocation = state.fleet.allocations.get(jobId);
  if (!allocation) return undefined;
  const { workers, quotas } = currentReservations(state, nowMs);
  const waitingIds: number[] = [];
  for (const [worker, { jobId: waitingId, staying }] of workers.byWorker) {
    const occupant = worker.occupants.get(jobId);
    if (occupant && !staying.get(worker)?.includes(occupant)) waitingIds.push(waitingId);
  }
  if (state.getJob(jobId).attempt?.mustRunByMs !== undefined)
    waitingIds.push(...[allocation.jobSetId, allocation.queue].flatMap((of) => quotas.on(of)?.jobId ?? []));
  return waitingIds.find((id) => state.getJob(id).submittedAtMs < allocation.startedAtMs);
}
