// The tables as the database itself describes them, for code that handles them all alike.
import type { Sql } from "../host.ts";

/** Of the tables that exist only during a backup or a restore. */
export const SCRATCH_PREFIX = "scratch_";

/** Its names come from the migrations, and so are safe to put in a statement. */
export interface Table {
  name: string;
  columns: { name: string; type: string }[];
  /** The columns of its primary key. */
  keys: string[];
}

/** The tables that hold the cluster's records. The runtime's own begin with an underscore. */
export function recordTables(sql: Sql): Table[] {
  return tableNames(sql)
    .filter((name) => name !== "migrations" && !name.startsWith(SCRATCH_PREFIX))
    .map((name) => describeTable(sql, name));
}

export function tableNames(sql: Sql): string[] {
  return sql
    .all<{ name: string }>("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
    .map(({ name }) => name)
    .filter((name) => !/^(_|sqlite_)/.test(name));
}

export function describeTable(sql: Sql, name: string): Table {
  const columns = sql.all<{ name: string; type: string; pk: number }>(`PRAGMA table_info(${name})`);
  const keys = columns.filter(({ pk }) => pk > 0).sort((a, b) => a.pk - b.pk);
  return { name, columns, keys: keys.map((key) => key.name) };
}

export function columnNamesOf({ columns }: Table): string[] {
  return columns.map(({ name }) => name);
}

export function placeholdersFor(values: unknown[]): string {
  return values.map(() => "?").join(", ");
}
