import { dequal } from "dequal/lite";
import type { Backlog } from "../../scheduling/model/backlog.ts";
import type { Fleet } from "../../scheduling/model/fleet.ts";
import { stateOf, type Worker, type WorkerRecord } from "../../scheduling/model/worker.ts";
import type { RecordTable } from "../storage/records.ts";
import type { Offers } from "./offers.ts";

/** The one way in which a worker's record changes. */
export class WorkerWriter {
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
    const before = this.#fleet.workers.get(record.id)?.record;
    if (stateOf(record) === "online" && !dequal(before && abilitiesOf(before), abilitiesOf(record)))
      this.#backlog.reviewUnmatched();
    const worker = this.#fleet.putWorker(record);
    // Its open offers were planned from the old record, and may no longer fit.
    this.#offers.withdrawFrom(worker);
    return worker;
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
}

/** What decides which jobs a worker could run, less what changes from minute to minute. */
function abilitiesOf(record: WorkerRecord): unknown {
  const { cards, declining, gpuFault, lacks } = record.condition;
  return [
    stateOf(record),
    record.inventory,
    record.features,
    cards.length,
    declining === null,
    gpuFault === null,
    lacks,
  ];
}
