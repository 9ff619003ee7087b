import type { Sql } from "../host.ts";

/** A table of JSON records that each belong to a person, by name. */
export class OwnedTable<Value> {
  readonly #sql: Sql;
  readonly #table: string;

  constructor(sql: Sql, table: "secrets" | "snapshots") {
    this.#sql = sql;
    this.#table = table;
  }

  get(owner: string, name: string): Value | undefined {
    return this.#select("owner = ? AND name = ?", owner, name)[0];
  }

  allOf(owner: string): Value[] {
    return this.#select("owner = ? ORDER BY name", owner);
  }

  put(owner: string, name: string, value: Value): void {
    this.#sql.run(`INSERT OR REPLACE INTO ${this.#table} VALUES (?, ?, ?)`, owner, name, JSON.stringify(value));
  }

  delete(owner: string, name: string): void {
    this.#sql.run(`DELETE FROM ${this.#table} WHERE owner = ? AND name = ?`, owner, name);
  }

  #select(condition: string, ...values: string[]): Value[] {
    const rows = this.#sql.all<{ record: string }>(`SELECT record FROM ${this.#table} WHERE ${condition}`, ...values);
    return rows.map(({ record }) => JSON.parse(record) as Value);
  }
}
