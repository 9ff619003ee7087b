import type { Sql } from "../host.ts";

/** A small table of JSON records by key. */
export class RecordTable<Value, Key extends string | number = string> {
  readonly #sql: Sql;
  readonly #table: string;
  readonly #key: string;

  constructor(
    sql: Sql,
    table: "tokens" | "workers" | "queues" | "chores" | "people" | "notices" | "object_stores",
    key: "id" | "name",
  ) {
    this.#sql = sql;
    this.#table = table;
    this.#key = key;
  }

  get(key: Key): Value | undefined {
    return this.#select(`WHERE ${this.#key} = ?`, key)[0];
  }

  all(): Value[] {
    return this.#select(`ORDER BY ${this.#key}`);
  }

  put(key: Key, value: Value): void {
    const columns = `${this.#table} (${this.#key}, record)`;
    this.#sql.run(
      `INSERT INTO ${columns} VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record`,
      key,
      JSON.stringify(value),
    );
  }

  delete(key: Key): void {
    this.#sql.run(`DELETE FROM ${this.#table} WHERE ${this.#key} = ?`, key);
  }

  #select(clause: string, ...values: Key[]): Value[] {
    const rows = this.#sql.all<{ record: string }>(`SELECT record FROM ${this.#table} ${clause}`, ...values);
    return rows.map(({ record }) => JSON.parse(record) as Value);
  }
}

/** One stored value, read once and written only when it differs. */
export class Cell<Value> {
  readonly #sql: Sql;
  readonly #key: string;
  #json: string;
  #value: Value;

  constructor(sql: Sql, key: string, initial: Value) {
    this.#sql = sql;
    this.#key = key;
    this.#json =
      sql.all<{ value: string }>("SELECT value FROM meta WHERE key = ?", key)[0]?.value ?? JSON.stringify(initial);
    this.#value = JSON.parse(this.#json) as Value;
  }

  get value(): Value {
    return this.#value;
  }

  set(value: Value): void {
    const json = JSON.stringify(value);
    if (json === this.#json) return;
    this.#sql.run("INSERT INTO meta VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", this.#key, json);
    this.#json = json;
    this.#value = value;
  }
}
