// A job that is next in line and cannot start also reserves its part of its queue's `maxGpus` and its set's
// `maxParallel`, so that later jobs cannot take each part as it comes free.

import type { Group } from "../model/backlog.ts";
import { amountsOf } from "../model/fleet.ts";
import type { Allocation } from "../model/worker.ts";
import type { SchedulingState } from "../state.ts";
import { isExceeded, milliGpusRangeOf, type Quota, quotasOf, setQuotaOf } from "./quota.ts";
import { endsByMs, isEndless, type ReservationPlanner } from "./reservation-planner.ts";
import type { Turn } from "./turns.ts";

export interface QuotaReservation {
  jobId: number;
  quota: Quota;
  /** When enough of the quota will be free at the latest, or null if that depends on a job with no time limit. */
  startByMs: number | null;
}

/** The quota reservations of one pass: one for each quota, planned only when a later job wants part of that quota. */
export class QuotaReservations {
  readonly #state: SchedulingState;
  readonly #planner: ReservationPlanner;
  readonly #nowMs: number;
  readonly #waiting = new Map<Quota["of"], { turn: Turn; quota: Quota }[]>();
  readonly #made = new Map<Quota["of"], QuotaReservation>();
  /** By set id, the cap of a job that has preempted and waits for its room. */
  readonly #capsOfEvictors = new Map<number, number>();
  #allocationsByQueue: Map<string, Allocation[]> | undefined;

  constructor(state: SchedulingState, planner: ReservationPlanner, nowMs: number) {
    this.#state = state;
    this.#planner = planner;
    this.#nowMs = nowMs;
  }

  /** Notes a job that had its turn and could not start. */
  enqueue(turn: Turn): void {
    const { parallelLimit } = turn.group;
    if (parallelLimit && this.#state.reservationRecords.get(turn.head.id)?.hasEvicted)
      this.#capsOfEvictors.set(parallelLimit.jobSetId, parallelLimit.max);
    for (const quota of quotasOf(this.#state, turn.group)) {
      const waiting = this.#waiting.get(quota.of) ?? [];
      this.#waiting.set(quota.of, waiting);
      waiting.push({ turn, quota });
      // A job that waits for a place in its set has no use yet for its queue's GPUs.
      if (quota.code === "max_parallel" && (isExceeded(quota) || this.#findInTheWay(quota))) return;
    }
  }

  /** The reservations that the group's first job would take from. `milliGpus` is what that job would hold, if known. */
  inTheWayOf(group: Group, milliGpus?: number): QuotaReservation[] {
    const quotas = [...quotasOf(this.#state, group, milliGpus), ...this.#evictorsQuotasOn(group)];
    return quotas.flatMap((quota) => this.#findInTheWay(quota) ?? []);
  }

  /** Whether the group's jobs would end before any of the reserved jobs could start. */
  canBackfill({ shape: { durationMsMax } }: Group, reservations: QuotaReservation[]): boolean {
    return reservations.every(
      ({ startByMs }) => durationMsMax !== null && startByMs !== null && this.#nowMs + durationMsMax <= startByMs,
    );
  }

  on(of: Quota["of"]): QuotaReservation | undefined {
    for (const { turn, quota } of this.#waiting.get(of)?.splice(0) ?? []) {
      const reservation = this.#made.has(of) ? null : this.#plan(turn, quota);
      if (reservation) this.#made.set(of, reservation);
    }
    return this.#made.get(of);
  }

  /** A job with no cap of its own counts against its set's all the same, so it could take a preempting job's place. */
  #evictorsQuotasOn(group: Group): Quota[] {
    const head = this.#capsOfEvictors.size > 0 && !group.parallelLimit && this.#state.backlog.headOf(group);
    if (!head) return [];
    const { jobSetId } = this.#state.getJob(head.id);
    const max = this.#capsOfEvictors.get(jobSetId);
    return max === undefined ? [] : [setQuotaOf(this.#state, { jobSetId, max })];
  }

  #findInTheWay({ of, held, wanted }: Quota): QuotaReservation | undefined {
    const reservation = this.on(of);
    return reservation && held + wanted + reservation.quota.wanted > reservation.quota.max ? reservation : undefined;
  }

  /** Null if waiting would not help: the job is larger than the quota, or services or cards in use by hand are in its way. */
  #plan(turn: Turn, quota: Quota): QuotaReservation | null {
    const { fleet } = this.#state;
    if (quota.wanted > quota.max) return null;
    this.#allocationsByQueue ??= Map.groupBy(fleet.allocations.values(), ({ queue }) => queue);
    const holders = (this.#allocationsByQueue.get(turn.group.queue) ?? [])
      .map((allocation) => ({ allocation, amount: amountHeld(quota, allocation) }))
      .filter(({ amount }) => amount > 0);
    const lasting = holders.reduce((sum, { allocation, amount }) => sum + (isEndless(allocation) ? amount : 0), 0);
    if (lasting + quota.wanted > quota.max || !this.#planner.plan(turn)) return null;

    // Enough for whichever card comes free.
    const most = quota.code === "max_gpus" ? milliGpusRangeOf(this.#state, turn.group).most : quota.wanted;
    const wanted = Math.min(most, quota.max - lasting);
    const ends = holders
      .flatMap(({ allocation, amount }) => {
        const atMs = endsByMs(allocation, this.#nowMs);
        return atMs === null ? [] : { atMs, amount };
      })
      .sort((a, b) => a.atMs - b.atMs);
    let [lacking, startByMs] = [quota.held + wanted - quota.max, this.#nowMs];
    for (const { atMs, amount } of ends) if (lacking > 0) [lacking, startByMs] = [lacking - amount, atMs];
    return { jobId: turn.head.id, quota: { ...quota, wanted }, startByMs: lacking > 0 ? null : startByMs };
  }
}

function amountHeld({ code, of }: Quota, allocation: Allocation): number {
  if (code === "max_parallel") return allocation.jobSetId === of ? 1 : 0;
  return allocation.shape.isPreemptible ? 0 : amountsOf(allocation).milliGpus;
}
