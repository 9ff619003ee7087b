// Loading a backup's rows. The tables are made anew as they were in the backup's release, and are migrated after
// its last page. So a backup opens in any later release, as a database does.

import type { BackupHeader, BackupPage } from "../../protocol/backup.ts";
import { ApiError } from "../../protocol/errors.ts";
import { messageOf } from "../../protocol/format.ts";
import type { Sql } from "../host.ts";
import { MIGRATIONS, migrate, schemaOf } from "../storage/migrations.ts";
import { Cell } from "../storage/records.ts";
import {
  columnNamesOf,
  describeTable,
  placeholdersFor,
  recordTables,
  SCRATCH_PREFIX,
  type Table,
} from "../storage/tables.ts";

/**
 * What the cluster keeps of its own, so that the admin who restores stays signed in and its workers stay joined.
 * Where both have a row with the same key, the side named here wins.
 */
const KEPT_TABLES = {
  tokens: "cluster",
  workers: "cluster",
  secrets: "cluster",
  snapshots: "cluster",
  notices: "cluster",
  people: "backup",
  queues: "backup",
} as const;
export type KeptTable = keyof typeof KEPT_TABLES;

export interface Restore {
  backup: BackupHeader;
  /** The cluster's own last id, from before the restore. */
  lastJobId: number;
  nextPage: number;
  isLoaded: boolean;
}

/** Null unless a restore has begun and not finished. */
export function restoreOf(sql: Sql): Cell<Restore | null> {
  return new Cell(sql, "restore", null);
}

export function isBeingRestored(sql: Sql): boolean {
  return schemaOf(sql) > 0 && restoreOf(sql).value !== null;
}

export function keptNameOf(table: KeptTable): string {
  return `${SCRATCH_PREFIX}kept_${table}`;
}

export function requireKnownSchema({ schema, version }: BackupHeader): void {
  if (schema > MIGRATIONS.length)
    throw new ApiError("conflict", `the backup was made by a newer labq (${version}); deploy that one first`);
}

/** Call only when a restore first begins. One that is begun again keeps the rows that were set aside then. */
export function setAsideOwnRows(sql: Sql): void {
  for (const table of Object.keys(KEPT_TABLES) as KeptTable[])
    sql.run(`CREATE TABLE ${keptNameOf(table)} AS SELECT * FROM ${table}`);
}

export function bringBackOwnRows(sql: Sql): void {
  for (const [table, winner] of Object.entries(KEPT_TABLES)) {
    const kept = keptNameOf(table as KeptTable);
    const columns = columnNamesOf(describeTable(sql, kept));
    const onConflict = winner === "cluster" ? "REPLACE" : "IGNORE";
    sql.run(`INSERT OR ${onConflict} INTO ${table} (${columns}) SELECT ${columns} FROM ${kept}`);
    sql.run(`DROP TABLE ${kept}`);
  }
}

/** Replaces every table with an empty one of the backup's schema. */
export function beginLoading(sql: Sql, backup: BackupHeader, lastJobId: number): Restore {
  requireKnownSchema(backup);
  for (const { name } of recordTables(sql)) sql.run(`DROP TABLE ${name}`);
  sql.run("DELETE FROM migrations");
  migrate(sql, MIGRATIONS.slice(0, backup.schema));
  const made = recordTables(sql).map((table) => ({ name: table.name, columns: columnNamesOf(table) }));
  // This is also what makes the backup's names safe to put in a statement.
  if (JSON.stringify(made) !== JSON.stringify(backup.tables))
    throw new ApiError("invalid_request", `tables: are not those of labq's schema ${backup.schema}`);
  const restore = { backup, lastJobId, nextPage: 0, isLoaded: false };
  restoreOf(sql).set(restore);
  return restore;
}

export function loadPage(sql: Sql, restore: Restore, page: BackupPage): Restore {
  if (page.number < restore.nextPage) return restore;
  if (restore.isLoaded) throw new ApiError("conflict", "the last page has been stored; finish the restore");
  if (page.number > restore.nextPage) throw new ApiError("conflict", `page ${restore.nextPage} must come next`);
  const table = restore.backup.tables.find(({ name }) => name === page.table);
  if (!table) throw new ApiError("invalid_request", "table: is not one of the backup's");
  insertRows(sql, describeTable(sql, table.name), page);
  const next = { ...restore, nextPage: page.number + 1, isLoaded: page.isLast };
  restoreOf(sql).set(next);
  return next;
}

function insertRows(sql: Sql, { name, columns }: Table, { number, rows }: BackupPage): void {
  const refuse = (why: string) =>
    new ApiError("invalid_request", `page ${number} does not fit the table ${name}: ${why}`);
  if (rows.some((row) => row.length !== columns.length)) throw refuse(`a row must have ${columns.length} values`);
  const statement = `INSERT INTO ${name} VALUES (${placeholdersFor(columns)})`;
  try {
    for (const row of rows) sql.run(statement, ...row);
  } catch (error) {
    throw /constraint failed|datatype mismatch|too big/.test(messageOf(error)) ? refuse(messageOf(error)) : error;
  }
}
