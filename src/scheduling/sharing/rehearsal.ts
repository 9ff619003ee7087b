import type { Group } from "../model/backlog.ts";
import { NO_JOB_SET } from "../model/job.ts";
import { type Allocation, type Occupant, Worker } from "../model/worker.ts";
import { assignmentOf, listOptions } from "../placement/choice.ts";
import type { SchedulingState } from "../state.ts";
import { planEviction } from "./preemption.ts";
import { quotasOf } from "./quota.ts";
import type { Reservations } from "./reservations.ts";

export interface Displacement {
  victimId: number;
  forJobId: number;
}

/**
 * Plays out waiting jobs' starts on copies of the workers, to find the jobs that are in their way. So a whole line
 * gets its room in one grace period, and no job is stopped for room that is coming free anyway.
 */
export class Rehearsal {
  readonly #state: SchedulingState;
  readonly #givesWay: (allocation: Allocation, worker: Worker) => boolean;
  readonly #reservations: Reservations | undefined;
  /** By worker id. */
  readonly #copies = new Map<string, Worker>();

  constructor(
    state: SchedulingState,
    givesWay: (allocation: Allocation, worker: Worker) => boolean,
    reservations?: Reservations,
  ) {
    this.#state = state;
    this.#givesWay = givesWay;
    this.#reservations = reservations;
  }

  /** For the first jobs of the line, as many as fit and its quotas allow. Null if not even the first would fit. */
  makeRoom(group: Group, workers: Worker[]): Displacement[] | null {
    const counts = quotasOf(this.#state, group).map(({ max, held, wanted }) => Math.floor((max - held) / wanted));
    const waiting = group.front.filter((_, index) => counts.every((count) => index < count));
    const open = new Set(workers);
    let displacements: Displacement[] | null = null;
    for (const { id: forJobId } of waiting) {
      const victimIds = this.#seat(forJobId, group, open);
      if (!victimIds) break;
      displacements = [...(displacements ?? []), ...victimIds.map((victimId) => ({ victimId, forJobId }))];
    }
    return displacements;
  }

  /** Returns the victims. A reserved worker is taken out of `open`, since its reservation judges one job at a time. */
  #seat(jobId: number, { shape, queue }: Group, open: Set<Worker>): number[] | null {
    const allow = (victims: Allocation[], among: Worker[]) =>
      victims.every((victim) => victim.status === "running" && among.some((worker) => this.#givesWay(victim, worker)));
    const allocation: Allocation = {
      ...{ jobId, owner: shape.owner ?? "", queue, jobSetId: NO_JOB_SET, priority: 0, shape, isService: false },
      ...{ assignments: [], startedAtMs: this.#state.fleet.nowMs, runningAtMs: null, status: "offered" },
    };
    for (;;) {
      const copies = [...open].map((worker) => this.#copyOf(worker));
      const eviction = planEviction(shape, copies, { allow });
      if (!eviction) return null;
      const cleared = eviction.team.map(({ worker, ending }) => without(worker, (each) => ending.includes(each)));
      let isAdmitted = true;
      for (const option of listOptions(this.#state, shape, cleared)) {
        const occupant = { allocation, assignment: assignmentOf(shape, option) };
        option.worker.occupy(occupant);
        const worker = this.#state.fleet.workers.get(occupant.assignment.workerId);
        if (!worker || !this.#reservations?.byWorker.has(worker)) continue;
        open.delete(worker);
        isAdmitted &&= this.#reservations.admits(worker, occupant);
      }
      if (!isAdmitted) continue;
      for (const copy of cleared) this.#copies.set(copy.record.id, copy);
      for (const copy of this.#copies.values()) for (const victimId of eviction.victims) copy.release(victimId);
      return eviction.victims;
    }
  }

  #copyOf(worker: Worker): Worker {
    const { id } = worker.record;
    const copy = this.#copies.get(id) ?? without(worker, ({ allocation }) => allocation.status === "stopping");
    this.#copies.set(id, copy);
    return copy;
  }
}

function without(worker: Worker, isGone: (occupant: Occupant) => boolean): Worker {
  const copy = new Worker(worker.record);
  for (const occupant of worker.occupants.values()) if (!isGone(occupant)) copy.occupy(occupant);
  return copy;
}
