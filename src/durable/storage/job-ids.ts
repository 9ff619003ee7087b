import type { Sql } from "../host.ts";
import { Cell } from "./records.ts";

/** Far more than a cluster gives out between two notes of its last id. */
const GAP = 1_000_000;

/** Ids count up by one. A restored database has forgotten the ids that it gave out last, and so leaves a gap. */
export class JobIds {
  readonly #skippedTo: Cell<number>;
  #last: number;

  constructor(sql: Sql, lastStoredId: number) {
    this.#skippedTo = new Cell(sql, "idsSkippedTo", 0);
    this.#last = Math.max(lastStoredId, this.#skippedTo.value);
  }

  get last(): number {
    return this.#last;
  }

  next(): number {
    return ++this.#last;
  }

  /** Goes on well beyond an id that may have been given out, since more may have followed it. */
  skipPast(id: number): void {
    this.#last = Math.max(this.#last, id) + GAP;
    this.#skippedTo.set(this.#last);
  }
}
