import type { DatasetView } from "../../../protocol/data/dataset.ts";
import type { Sql, SqlValue } from "../../host.ts";

/** A row for each version, and one for each name that outlives them, so that no number is used twice. */
export class DatasetStore {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  get(name: string, version: number): DatasetView | undefined {
    return this.#select("WHERE name = ? AND version = ?", name, version)[0];
  }

  newest(name: string): DatasetView | undefined {
    return this.#select("WHERE name = ? ORDER BY version DESC LIMIT 1", name)[0];
  }

  newestShared(name: string): DatasetView | undefined {
    return this.#select("WHERE name = ? AND record ->> 'isShared' ORDER BY version DESC LIMIT 1", name)[0];
  }

  versionsOf(name: string): DatasetView[] {
    return this.#select("WHERE name = ? ORDER BY version", name);
  }

  after(name: string, version: number, limit: number): DatasetView[] {
    return this.#select("WHERE (name, version) > (?, ?) ORDER BY name, version LIMIT ?+0", name, version, limit);
  }

  takeNumber(name: string): number {
    const [row] = this.#sql.all<{ last: number }>("SELECT last_version AS last FROM datasets WHERE name = ?", name);
    const version = (row?.last ?? 0) + 1;
    this.#sql.run("INSERT OR REPLACE INTO datasets VALUES (?, ?)", name, version);
    return version;
  }

  put(dataset: DatasetView): DatasetView {
    const { name, version } = dataset;
    this.#sql.run("INSERT OR REPLACE INTO dataset_versions VALUES (?, ?, ?)", name, version, JSON.stringify(dataset));
    return dataset;
  }

  delete({ name, version }: DatasetView): void {
    this.#sql.run("DELETE FROM dataset_versions WHERE name = ? AND version = ?", name, version);
  }

  #select(clause: string, ...values: SqlValue[]): DatasetView[] {
    const rows = this.#sql.all<{ record: string }>(`SELECT record FROM dataset_versions ${clause}`, ...values);
    return rows.map(({ record }) => JSON.parse(record) as DatasetView);
  }
}
