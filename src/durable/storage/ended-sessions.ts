import type { Sql } from "../host.ts";

/** The browser sessions that were signed out. Each is remembered until it would have expired anyway. */
export class EndedSessions {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  has(id: string, endsAtMs: number): boolean {
    return this.#sql.all("SELECT key FROM meta WHERE key = ?", keyOf(endsAtMs, id)).length > 0;
  }

  add(id: string, endsAtMs: number, nowMs: number): void {
    this.#sql.run("DELETE FROM meta WHERE key > ? AND key < ?", keyOf(0), keyOf(nowMs));
    this.#sql.run("INSERT INTO meta VALUES (?, 'true')", keyOf(endsAtMs, id));
  }
}

/** Keys sort by expiry, so the expired ones are one range. */
function keyOf(endsAtMs: number, id = ""): string {
  return `endedSession:${`${endsAtMs}`.padStart(15, "0")}:${id}`;
}
