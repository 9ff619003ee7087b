import { Backlog } from "../../scheduling/model/backlog.ts";
import { Fleet } from "../../scheduling/model/fleet.ts";
import { allocationOf, isReady, type Job, shapeOfJob } from "../../scheduling/model/job.ts";
import type { QueuePolicy } from "../../scheduling/model/queue.ts";
import type { Worker, WorkerRecord } from "../../scheduling/model/worker.ts";
import { isEligible } from "../../scheduling/placement/fit.ts";
import { Demand } from "../../scheduling/placement/packing.ts";
import type { ReservationRecord, SchedulingState } from "../../scheduling/state.ts";
import type { Sql } from "../host.ts";
import { emptyQueue } from "../storage/queues.ts";
import { Cell } from "../storage/records.ts";
import type { Stores } from "../storage/stores.ts";
import type { Chores } from "./chores.ts";

/**
 * What decisions read: the workers, the live jobs and the head of each waiting line. It is a cache of storage,
 * rebuilt at each wake without reading any ended job. JobWriter and WorkerWriter keep the two alike.
 */
export class SchedulingCache implements SchedulingState {
  readonly fleet = new Fleet();
  readonly backlog: Backlog;
  readonly demand = new Demand();
  readonly reservationRecords: Map<number, ReservationRecord>;
  /** Abridged, as are the jobs that `findJob`, `getJob` and `jobsOn` give. */
  readonly liveJobs = new Map<number, Job>();
  /** By job id, for starting jobs. Not stored: their agents repeat it every few seconds. */
  readonly preparationProgress = new Map<number, string>();
  readonly #stores: Pick<Stores, "jobs" | "queues" | "settings">;
  readonly #chores: Chores;
  readonly #storedReservations: Cell<ReservationRecord[]>;

  constructor(sql: Sql, stores: Pick<Stores, "jobs" | "queues" | "settings">, chores: Chores, workers: WorkerRecord[]) {
    this.#stores = stores;
    this.#chores = chores;
    this.#storedReservations = new Cell<ReservationRecord[]>(sql, "promises", []);
    this.reservationRecords = new Map(this.#storedReservations.value.map((record) => [record.jobId, record]));
    this.backlog = new Backlog((key, limit) => stores.jobs.front(key, limit));

    for (const record of workers) this.fleet.putWorker(record);
    for (const job of stores.jobs.live()) {
      this.liveJobs.set(job.id, job);
      this.fleet.setAllocation(job.id, allocationOf(job));
    }
    for (const { key, first } of stores.jobs.groupHeads()) this.backlog.restore(key, first);
    for (const { shape } of [...this.fleet.allocations.values(), ...this.backlog.groups.values()]) {
      this.demand.observe(shape, this.fleet);
    }
  }

  get usageHalfLifeMs(): number {
    return this.#stores.settings.value.usageHalfLifeSeconds * 1000;
  }

  policyOf(queue: string): QueuePolicy {
    return this.#stores.queues.find(queue) ?? emptyQueue(queue);
  }

  findJob(id: number): Job | undefined {
    return this.liveJobs.get(id) ?? this.#stores.jobs.getAbridged(id);
  }

  getJob(id: number): Job {
    const job = this.findJob(id);
    if (!job) throw new Error(`job ${id} is in the cache and not in storage`);
    return job;
  }

  /** Marks a waiting job whose owner owns a worker, so that it does not wait behind other people's jobs. */
  inOwnersLine(job: Job): Job {
    const isDue = job.state === "queued" && !job.isInOwnersLine && this.fleet.isOwner(job.owner);
    return isDue ? { ...job, isInOwnersLine: true } : job;
  }

  /** Null unless the job is ready. */
  chooseGroupKey(job: Job): string | null {
    if (!isReady(job)) return null;
    return this.backlog.chooseKey(job, () => this.isRunnable(job));
  }

  /** Whether the workers could run the job, once they have room. */
  isRunnable(job: Job): boolean {
    const shape = shapeOfJob(job);
    return [...this.fleet.workers.values()].filter((worker) => isEligible(shape, worker)).length >= shape.nodes;
  }

  takeReviewed(): Generator<number> {
    return this.backlog.takeReviewed((key, entry) => this.#stores.jobs.entryAfter(key, entry));
  }

  isBeingCancelled(id: number): boolean {
    return this.#chores.isCancelPending && this.#chores.pendingCancelOf(this.getJob(id)) !== undefined;
  }

  findWorker(name: string): Worker | undefined {
    for (const worker of this.fleet.workers.values()) if (worker.record.name === name) return worker;
    return undefined;
  }

  /** The jobs with an open placement on the worker. */
  jobsOn(worker: Worker): Job[] {
    return [...worker.occupants.keys()].flatMap((id) => this.liveJobs.get(id) ?? []);
  }

  /** Call at the end of a step. */
  flush(): void {
    this.#storedReservations.set([...this.reservationRecords.values()]);
  }
}
