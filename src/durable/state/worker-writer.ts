import { dequal } from "dequal/lite";
import type { Condition } from "../../protocol/worker.ts";
import type { Backlog } from "../../scheduling/model/backlog.ts";
import type { Fleet } from "../../scheduling/model/fleet.ts";
import { stateOf, type Worker, type WorkerRecord } from "../../scheduling/model/worker.ts";
import type { RecordTable } from "../storage/records.ts";
import type { Offers } from "./offers.ts";

/** Shorter than the 10 s after which an idle object hibernates. */
const LACKS_SAVE_DELAY_MS = 5000;

/** The one way in which a worker's record changes. */
export class WorkerWriter {
  saveDueMs = Number.POSITIVE_INFINITY;
  /** The ids of the workers whose latest lacks are only in memory. */
  readonly #unsaved = new Set<string>();
  readonly #records: RecordTable<WorkerRecord>;
  readonly #fleet: Fleet;
  readonly #backlog: Backlog;
  readonly #offers: Offers;

  constructor(
    records: RecordTable<WorkerRecord>,
    { fleet, backlog }: { fleet: Fleet; backlog: Backlog },
    offers: Offers,
  ) {
    this.#records = records;
    this.#fleet = fleet;
    this.#backlog = backlog;
    this.#offers = offers;
  }

  save(record: WorkerRecord): Worker {
    this.#records.put(record.id, record);
    this.#unsaved.delete(record.id);
    return this.#apply(record);
  }

  /**
   * Each job with a missing path of its own makes every worker report, so new lacks are stored a few seconds' worth
   * at a time. Losing them costs only another offer.
   */
  saveCondition({ record }: Worker, condition: Condition, conditionSeq: number, nowMs: number): void {
    const next = { ...record, condition, conditionSeq };
    const known = new Set(record.condition.lacks);
    const isOnlyNewLacks =
      condition.lacks?.some((need) => !known.has(need)) &&
      dequal({ ...condition, lacks: null }, { ...record.condition, lacks: null });
    if (!isOnlyNewLacks) {
      if (known.size > (condition.lacks?.length ?? 0)) this.#backlog.reviewUnmatched();
      this.save(next);
      return;
    }
    this.#unsaved.add(record.id);
    this.saveDueMs = Math.min(this.saveDueMs, nowMs + LACKS_SAVE_DELAY_MS);
    this.#apply(next);
  }

  /** Call at the end of a step. */
  flush(nowMs: number): void {
    if (this.saveDueMs > nowMs) return;
    for (const id of this.#unsaved) {
      const record = this.#fleet.workers.get(id)?.record;
      if (record) this.#records.put(id, record);
    }
    this.#unsaved.clear();
    this.saveDueMs = Number.POSITIVE_INFINITY;
  }

  /** The worker gets no more offers until it reports its condition again. */
  saveDeclining({ record }: Worker, declining: string): void {
    this.save({ ...record, condition: { ...record.condition, declining } });
  }

  remove(worker: Worker): void {
    this.#offers.withdrawFrom(worker);
    this.#records.delete(worker.record.id);
    this.#fleet.removeWorker(worker);
  }

  #apply(record: WorkerRecord): Worker {
    const before = this.#fleet.workers.get(record.id)?.record;
    if (stateOf(record) === "online" && !dequal(before && abilitiesOf(before), abilitiesOf(record)))
      this.#backlog.reviewUnmatched();
    const worker = this.#fleet.putWorker(record);
    // Its open offers were planned from the old record, and may no longer fit.
    this.#offers.withdrawFrom(worker);
    return worker;
  }
}

/** What decides which jobs a worker could run, besides its lacks and what changes from minute to minute. */
function abilitiesOf(record: WorkerRecord): unknown {
  const { cards, declining, gpuFault } = record.condition;
  return [
    stateOf(record),
    record.inventory,
    record.features,
    record.owners,
    record.plannedDrain,
    cards.length,
    declining === null,
    gpuFault === null,
  ];
}
