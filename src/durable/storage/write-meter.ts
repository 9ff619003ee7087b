import { DAY_MS } from "../../scheduling/limits/allowance.ts";
import type { Host } from "../host.ts";
import { Cell } from "./records.ts";

/** Shorter than the 10 s after which an idle object hibernates and loses this count. */
const SAVE_DELAY_MS = 5000;

/** The rows written today, by UTC. Saving the count is a write too, so it runs only while there is a budget. */
export class WriteMeter {
  saveDueMs = Number.POSITIVE_INFINITY;
  readonly #host: Host;
  readonly #saved: Cell<{ day: number; rows: number; byPerson?: [string, number][] }>;
  /** The rows that each person has been charged on one day. */
  #charges: { day: number; byPerson: Map<string, number> };
  /** The host's count of rows at the last save. */
  #counted: number;

  constructor(host: Host) {
    this.#host = host;
    this.#saved = new Cell(host.sql, "rowsWritten", { day: 0, rows: 0 });
    this.#counted = host.rowsWritten();
    this.#charges = { day: this.#saved.value.day, byPerson: new Map(this.#saved.value.byPerson) };
  }

  chargedTo(person: string, nowMs: number): number {
    return this.#chargesOn(nowMs).get(person) ?? 0;
  }

  charge(person: string, rows: number, nowMs: number): void {
    this.#chargesOn(nowMs).set(person, this.chargedTo(person, nowMs) + rows);
  }

  today(nowMs: number): number {
    const { day, rows } = this.#saved.value;
    return (day === Math.floor(nowMs / DAY_MS) ? rows : 0) + this.#host.rowsWritten() - this.#counted;
  }

  /** Call at the end of a step. */
  flush(hasBudget: boolean, nowMs: number): void {
    if (!hasBudget) this.#charges.byPerson.clear();
    if (hasBudget && this.#host.rowsWritten() > this.#counted) {
      this.saveDueMs = Math.min(this.saveDueMs, nowMs + SAVE_DELAY_MS);
      if (this.saveDueMs > nowMs) return;
      this.#saved.set({
        day: Math.floor(nowMs / DAY_MS),
        rows: this.today(nowMs) + 1,
        byPerson: [...this.#chargesOn(nowMs)],
      });
    }
    this.#counted = this.#host.rowsWritten();
    this.saveDueMs = Number.POSITIVE_INFINITY;
  }

  #chargesOn(nowMs: number): Map<string, number> {
    const day = Math.floor(nowMs / DAY_MS);
    if (this.#charges.day !== day) this.#charges = { day, byPerson: new Map() };
    return this.#charges.byPerson;
  }
}
