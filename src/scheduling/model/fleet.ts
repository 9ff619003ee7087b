import type { Card } from "../../protocol/worker.ts";
import { type Allocation, Worker, type WorkerRecord } from "./worker.ts";

export interface Amounts {
  milliGpus: number;
  milliCpus: number;
  memoryMiB: number;
}

export interface QueueTotals extends Amounts {
  /** Held by jobs that cannot be preempted. Only these count against `maxGpus`. */
  firmMilliGpus: number;
  jobs: number;
}

const NOTHING: Readonly<QueueTotals> = { milliGpus: 0, milliCpus: 0, memoryMiB: 0, firmMilliGpus: 0, jobs: 0 };

export function amountsOf({ shape, assignments }: Pick<Allocation, "shape" | "assignments">): Amounts {
  return {
    milliGpus: assignments.reduce((sum, assignment) => sum + assignment.milliGpus, 0),
    milliCpus: assignments.reduce((sum, assignment) => sum + (assignment.milliCpus ?? shape.milliCpus), 0),
    memoryMiB: assignments.reduce((sum, assignment) => sum + assignment.memoryMiB, 0),
  };
}

/** The workers, and the allocations on them. */
export class Fleet {
  readonly workers = new Map<string, Worker>();
  readonly allocations = new Map<number, Allocation>();
  /** Of the connected workers. */
  readonly capacity: Amounts = { milliGpus: 0, milliCpus: 0, memoryMiB: 0 };
  /** The connected workers' cards by model: the count, and an example. */
  readonly models = new Map<string, { card: Card; count: number }>();
  /** Workers whose last start failed, or that always fail some job set. */
  readonly suspects = new Set<Worker>();
  /** For each program started since the wake, the name of the last worker to start it. */
  readonly starters = new Map<string, string>();
  /** Rises whenever the answer to "which workers could serve this shape" may have changed. */
  version = 0;
  preemptibleJobs = 0;
  unresponsiveWorkers = 0;

  readonly #totalsByQueue = new Map<string, QueueTotals>();
  readonly #placedByJobSet = new Map<number, number>();
  #changed = new Set<Worker>();

  putWorker(record: WorkerRecord): Worker {
    const known = this.workers.get(record.id);
    if (known) this.#countCapacity(known.record, -1);
    const worker = known ?? new Worker(record);
    worker.record = record;

    this.workers.set(record.id, worker);
    this.#countCapacity(record, 1);
    if (record.startFailures.length > 0 || record.failingSets?.length) this.suspects.add(worker);
    else this.suspects.delete(worker);
    this.#changed.add(worker);
    this.version++;
    return worker;
  }

  removeWorker(worker: Worker): void {
    this.setUnresponsive(worker, false);
    this.#countCapacity(worker.record, -1);
    this.workers.delete(worker.record.id);
    this.suspects.delete(worker);
    this.#changed.delete(worker);
    // A job that waited for this worker's checkpoints may now be placed on any other.
    for (const other of this.workers.values()) this.#changed.add(other);
    this.version++;
  }

  setUnresponsive(worker: Worker, isUnresponsive: boolean): void {
    if (worker.isUnresponsive === isUnresponsive) return;
    worker.isUnresponsive = isUnresponsive;
    this.unresponsiveWorkers += isUnresponsive ? 1 : -1;
    this.#changed.add(worker);
    this.version++;
  }

  /** Replaces what the job holds; null frees it all. */
  setAllocation(jobId: number, allocation: Allocation | null): void {
    const before = this.allocations.get(jobId);
    if (before) this.#countAllocation(before, -1);
    if (allocation) {
      this.allocations.set(jobId, allocation);
      this.#countAllocation(allocation, 1);
    } else {
      this.allocations.delete(jobId);
    }
    for (const { workerId } of before?.assignments ?? []) {
      const worker = this.workers.get(workerId);
      if (!worker || allocation?.assignments.some((assignment) => assignment.workerId === workerId)) continue;
      worker.release(jobId);
      this.#changed.add(worker);
    }
    if (allocation)
      for (const assignment of allocation.assignments)
        this.workers.get(assignment.workerId)?.occupy({ allocation, assignment });
  }

  totalsOf(queue: string): Readonly<QueueTotals> {
    return this.#totalsByQueue.get(queue) ?? NOTHING;
  }

  /** A card of the commonest model. */
  typicalCard(): Card | undefined {
    return [...this.models.values()].sort((a, b) => b.count - a.count)[0]?.card;
  }

  activeQueues(): Iterable<string> {
    return this.#totalsByQueue.keys();
  }

  jobsPlacedOfSet(jobSetId: number): number {
    return this.#placedByJobSet.get(jobSetId) ?? 0;
  }

  /** The workers whose room may have grown since the last call. */
  takeChanged(): Worker[] {
    const changed = [...this.#changed];
    if (changed.length > 0) this.#changed = new Set();
    return changed;
  }

  #countAllocation(allocation: Allocation, sign: 1 | -1): void {
    const amounts = amountsOf(allocation);
    const totals = { ...this.totalsOf(allocation.queue) };
    totals.milliGpus += sign * amounts.milliGpus;
    totals.milliCpus += sign * amounts.milliCpus;
    totals.memoryMiB += sign * amounts.memoryMiB;
    totals.jobs += sign;
    if (allocation.shape.isPreemptible) this.preemptibleJobs += sign;
    else totals.firmMilliGpus += sign * amounts.milliGpus;

    if (totals.jobs > 0) this.#totalsByQueue.set(allocation.queue, totals);
    else this.#totalsByQueue.delete(allocation.queue);
    addToCount(this.#placedByJobSet, allocation.jobSetId, sign);
  }

  #countCapacity({ connectionId, inventory, condition }: WorkerRecord, sign: 1 | -1): void {
    if (connectionId === null) return;
    this.capacity.milliGpus += sign * condition.cards.length * 1000;
    this.capacity.milliCpus += sign * Math.round(inventory.cpus * 1000);
    this.capacity.memoryMiB += sign * Math.round(inventory.memoryMiB);
    for (const card of condition.cards) {
      const count = (this.models.get(card.model)?.count ?? 0) + sign;
      if (count > 0) this.models.set(card.model, { card, count });
      else this.models.delete(card.model);
    }
  }
}

export function addToCount<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  const count = (counts.get(key) ?? 0) + amount;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}
