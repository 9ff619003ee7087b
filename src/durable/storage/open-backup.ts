// A backup is read over many requests while jobs run, and must show one moment. So while it is open, triggers save
// what each row was before its first change, in a second table beside its own. At any other time there are none.

import { BACKUP_PAGE_FULL_BYTES, BACKUP_PAGE_ROWS_MAX } from "../../protocol/backup.ts";
import type { Sql, SqlValue } from "../host.ts";
import { Cell } from "./records.ts";
import { columnNamesOf, placeholdersFor, recordTables, SCRATCH_PREFIX, type Table, tableNames } from "./tables.ts";

const PREFIX = `${SCRATCH_PREFIX}before_`;
const LAPSE_MS = 3_600_000;

export class OpenBackup {
  readonly #sql: Sql;
  readonly #state: Cell<{ id: string; lapsesAtMs: number } | null>;

  constructor(sql: Sql) {
    this.#sql = sql;
    this.#state = new Cell(sql, "openBackup", null);
  }

  get id(): string | undefined {
    return this.#state.value?.id;
  }

  open(id: string, nowMs: number): Table[] {
    this.close();
    const tables = recordTables(this.#sql);
    for (const statement of tables.flatMap(savingStatementsOf)) this.#sql.run(statement);
    // After the triggers, so that the backup does not hold itself.
    this.#state.set({ id, lapsesAtMs: nowMs + LAPSE_MS });
    return tables;
  }

  /** Writes only now and then. */
  renew(nowMs: number): void {
    const state = this.#state.value;
    if (state && state.lapsesAtMs - nowMs < LAPSE_MS / 2) this.#state.set({ ...state, lapsesAtMs: nowMs + LAPSE_MS });
  }

  /** Needs no alarm, since an open backup costs nothing until a row is written. */
  closeIfLapsed(nowMs: number): void {
    if (this.#state.value && this.#state.value.lapsesAtMs <= nowMs) this.close();
  }

  close(): void {
    if (!this.#state.value) return;
    const triggers = this.#sql.all<{ name: string }>("SELECT name FROM sqlite_master WHERE type = 'trigger'");
    for (const { name } of triggers) if (name.startsWith(PREFIX)) this.#sql.run(`DROP TRIGGER ${name}`);
    for (const name of tableNames(this.#sql)) if (name.startsWith(PREFIX)) this.#sql.run(`DROP TABLE ${name}`);
    this.#state.set(null);
  }

  /** A page of the rows whose keys come after these. `reached` is null at the table's end. */
  read(table: Table, after: SqlValue[] | null): { rows: SqlValue[][]; reached: SqlValue[] | null } {
    const { name, keys } = table;
    const columns = columnNamesOf(table);
    const compare = (operator: string) => `(${keys}) ${operator} (${placeholdersFor(keys)})`;
    const [isAhead, lower] = after ? [compare(">"), after] : ["TRUE", []];
    const both = (fields: string, ofCurrent: string, ofSaved: string) =>
      `SELECT ${fields} FROM ${name} WHERE ${ofCurrent}
       UNION ALL SELECT ${fields} FROM ${PREFIX}${name} WHERE existed = 1 AND ${ofSaved} ORDER BY ${keys}`;

    // Sizes first, since a thousand large rows would not fit in memory.
    const bytes = columns.map((column) => `coalesce(octet_length(${column}), 0)`).join(" + ");
    const heads = this.#sql.all<{ row_bytes: number } & Record<string, SqlValue>>(
      `${both(`${keys}, ${bytes} AS row_bytes`, isAhead, isAhead)} LIMIT ${BACKUP_PAGE_ROWS_MAX}`,
      ...[...lower, ...lower],
    );
    let pageBytes = 0;
    const fillsPage = (head: { row_bytes: number }) => {
      pageBytes += head.row_bytes;
      return pageBytes >= BACKUP_PAGE_FULL_BYTES;
    };
    const last = heads.find(fillsPage) ?? heads.at(-1);
    if (!last) return { rows: [], reached: null };

    const upper = valuesOf(last, keys);
    const isInPage = `${isAhead} AND ${compare("<=")}`;
    const rows = this.#sql.all(
      both(`${columns}`, `${isInPage} AND ${isUnsaved(table, name)}`, isInPage),
      ...[...lower, ...upper, ...lower, ...upper],
    );
    const isEnd = last === heads.at(-1) && heads.length < BACKUP_PAGE_ROWS_MAX;
    return { rows: rows.map((row) => valuesOf(row, columns)), reached: isEnd ? null : upper };
  }
}

function valuesOf(row: Record<string, SqlValue>, columns: string[]): SqlValue[] {
  return columns.map((column) => row[column] ?? null);
}

/** A row that did not exist when the backup began is saved as only its key. */
function savingStatementsOf(table: Table): string[] {
  const { name, columns, keys } = table;
  const saved = PREFIX + name;
  const definitions = columns.map((column) => `${column.name} ${column.type}`);
  // A statement's own OR REPLACE would override a trigger's OR IGNORE, so these look before they insert.
  const saveRow = (row: string) =>
    `INSERT INTO ${saved} SELECT 1, ${columnNamesOf(table)} FROM ${name} WHERE (${keys}) = (${keysOf(table, row)}) AND ${isUnsaved(table, row)}`;
  const saveAbsence = `INSERT INTO ${saved} (existed, ${keys}) SELECT 0, ${keysOf(table, "NEW")} WHERE ${isUnsaved(table, "NEW")}`;
  const triggers = {
    // A row that an insert replaces fires no delete trigger.
    "BEFORE INSERT": saveRow("NEW"),
    "BEFORE UPDATE": saveRow("OLD"),
    "BEFORE DELETE": saveRow("OLD"),
    "AFTER INSERT": saveAbsence,
    [`AFTER UPDATE OF ${keys}`]: saveAbsence,
  };
  return [
    `CREATE TABLE ${saved} (existed INTEGER, ${definitions}, PRIMARY KEY (existed, ${keys})) WITHOUT ROWID`,
    ...Object.entries(triggers).map(
      ([event, action], index) => `CREATE TRIGGER ${saved}_${index} ${event} ON ${name} BEGIN ${action}; END`,
    ),
  ];
}

function isUnsaved(table: Table, row: string): string {
  const isSameKey = `(${keysOf(table, "saved")}) = (${keysOf(table, row)})`;
  return `NOT EXISTS (SELECT 1 FROM ${PREFIX}${table.name} AS saved WHERE existed IN (0, 1) AND ${isSameKey})`;
}

function keysOf({ keys }: Table, row: string): string {
  return keys.map((key) => `${row}.${key}`).join(", ");
}
