import type { AuditEntry } from "../../protocol/access.ts";
import type { Sql } from "../host.ts";

const ENTRIES_KEPT = 100_000;

export class AuditLog {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  add(entry: Omit<AuditEntry, "seq">): void {
    this.#sql.run("INSERT INTO audit (record) VALUES (?)", JSON.stringify(entry));
    this.#sql.run("DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit) - ?", ENTRIES_KEPT);
  }

  before(seq: number, limit: number): AuditEntry[] {
    const rows = this.#sql.all<{ seq: number; record: string }>(
      "SELECT seq, record FROM audit WHERE seq < ? ORDER BY seq DESC LIMIT ?+0",
      seq,
      limit,
    );
    return rows.map((row) => ({ seq: row.seq, ...(JSON.parse(row.record) as Omit<AuditEntry, "seq">) }));
  }
}
