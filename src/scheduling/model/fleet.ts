import type { Card } from "../../protocol/worker.ts";
import { type Allocation, type Assignment, isOwnedBy, Worker, type WorkerRecord } from "./worker.ts";

export interface Amounts {
  milliGpus: number;
  milliCpus: number;
  memoryMiB: number;
}

/** The amounts leave out what owners hold of their own workers, which is not shared by weight. */
export interface QueueTotals extends Amounts {
  /** Held by jobs that cannot be preempted. Only these count against `maxGpus`. */
  firmMilliGpus: number;
  jobs: number;
}

/** Time alone changes which jobs would end before a drain, so a worker that awaits one is looked at this often. */
const DRAIN_REVIEW_MS = 60_000;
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
  /** The capacity, less what owners hold of their own workers. */
  readonly sharedCapacity: Amounts = { milliGpus: 0, milliCpus: 0, memoryMiB: 0 };
  /** The workers that have owners. */
  readonly owned = new Set<Worker>();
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
  nowMs = 0;

  readonly #totalsByQueue = new Map<string, QueueTotals>();
  readonly #placedByJobSet = new Map<number, number>();
  /** For each person, the number of workers that they own. */
  readonly #workersByOwner = new Map<string, number>();
  readonly #awaitingDrain = new Set<Worker>();
  #changed = new Set<Worker>();

  putWorker(record: WorkerRecord): Worker {
    const known = this.workers.get(record.id);
    const worker = known ?? new Worker(record);
    // Whether a job counts against its queue's share depends on the worker's record.
    const recounted = (worker.record.owners ?? record.owners) ? [...worker.occupants.values()] : [];
    for (const { allocation } of recounted) this.#countAllocation(allocation, -1);
    if (known) this.#countWorker(known, -1);
    worker.record = record;

    this.workers.set(record.id, worker);
    this.#countWorker(worker, 1);
    for (const { allocation } of recounted) this.#countAllocation(allocation, 1);
    if (record.startFailures.length > 0 || record.failingSets?.length) this.suspects.add(worker);
    else this.suspects.delete(worker);
    this.#changed.add(worker);
    this.version++;
    return worker;
  }

  removeWorker(worker: Worker): void {
    this.setUnresponsive(worker, false);
    this.#countWorker(worker, -1);
    this.workers.delete(worker.record.id);
    this.suspects.delete(worker);
    this.#changed.delete(worker);
    // A job that waited for this worker's checkpoints may now be placed on any other.
    for (const other of this.workers.values()) this.#changed.add(other);
    this.version++;
  }

  /** Call before any decision. */
  setTime(nowMs: number): void {
    const isReviewDue = Math.floor(nowMs / DRAIN_REVIEW_MS) !== Math.floor(this.nowMs / DRAIN_REVIEW_MS);
    this.nowMs = nowMs;
    for (const worker of this.#awaitingDrain) {
      this.#timeDrain(worker);
      if (isReviewDue) this.#changed.add(worker);
    }
  }

  isOwner(person: string | undefined): boolean {
    return person !== undefined && this.#workersByOwner.has(person);
  }

  /** The part of an allocation that counts against its queue's share. */
  sharedAmountsOf({ owner, shape, assignments }: Pick<Allocation, "owner" | "shape" | "assignments">): Amounts {
    if (!this.isOwner(owner)) return amountsOf({ shape, assignments });
    const isShared = ({ workerId }: Assignment) => {
      const record = this.workers.get(workerId)?.record;
      return !record || !isOwnedBy(record, owner);
    };
    return amountsOf({ shape, assignments: assignments.filter(isShared) });
  }

  /** The allocation without its ranks on offline workers, which the capacity leaves out too. */
  connectedPartOf(allocation: Allocation): Allocation {
    const isConnected = ({ workerId }: Assignment) => Boolean(this.workers.get(workerId)?.record.connectionId);
    return { ...allocation, assignments: allocation.assignments.filter(isConnected) };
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
    const totals = { ...this.totalsOf(allocation.queue) };
    addAmounts(totals, this.sharedAmountsOf(allocation), sign);
    if (this.isOwner(allocation.owner)) {
      const connected = this.connectedPartOf(allocation);
      addAmounts(this.sharedCapacity, amountsOf(connected), -sign);
      addAmounts(this.sharedCapacity, this.sharedAmountsOf(connected), sign);
    }
    totals.jobs += sign;
    if (allocation.shape.isPreemptible) this.preemptibleJobs += sign;
    else totals.firmMilliGpus += sign * amountsOf(allocation).milliGpus;

    if (totals.jobs > 0) this.#totalsByQueue.set(allocation.queue, totals);
    else this.#totalsByQueue.delete(allocation.queue);
    addToCount(this.#placedByJobSet, allocation.jobSetId, sign);
  }

  #timeDrain(worker: Worker): void {
    worker.msUntilDrain = (worker.record.plannedDrain?.atMs ?? Number.POSITIVE_INFINITY) - this.nowMs;
  }

  #countWorker(worker: Worker, sign: 1 | -1): void {
    const { connectionId, inventory, condition, owners, plannedDrain } = worker.record;
    for (const owner of owners ?? []) addToCount(this.#workersByOwner, owner, sign);
    if (sign > 0 && owners) this.owned.add(worker);
    else this.owned.delete(worker);
    if (sign > 0 && plannedDrain?.hasBegun === false) this.#awaitingDrain.add(worker);
    else this.#awaitingDrain.delete(worker);
    this.#timeDrain(worker);

    if (connectionId === null) return;
    const amounts = {
      milliGpus: condition.cards.length * 1000,
      milliCpus: Math.round(inventory.cpus * 1000),
      memoryMiB: Math.round(inventory.memoryMiB),
    };
    for (const capacity of [this.capacity, this.sharedCapacity]) addAmounts(capacity, amounts, sign);
    for (const card of condition.cards) {
      const count = (this.models.get(card.model)?.count ?? 0) + sign;
      if (count > 0) this.models.set(card.model, { card, count });
      else this.models.delete(card.model);
    }
  }
}

export function sumAmounts(parts: Amounts[]): Amounts {
  const total = { milliGpus: 0, milliCpus: 0, memoryMiB: 0 };
  for (const amounts of parts) addAmounts(total, amounts, 1);
  return total;
}

function addAmounts(total: Amounts, amounts: Amounts, factor: number): void {
  total.milliGpus += factor * amounts.milliGpus;
  total.milliCpus += factor * amounts.milliCpus;
  total.memoryMiB += factor * amounts.memoryMiB;
}

export function addToCount<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  const count = (counts.get(key) ?? 0) + amount;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}
