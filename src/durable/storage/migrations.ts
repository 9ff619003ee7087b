import type { Sql } from "../host.ts";
import { OpenBackup } from "./open-backup.ts";

/**
 * Append only: a released migration never changes. Every index entry is a billed write,
 * so a column that means nothing in a job's phase is NULL there and its index is partial.
 * Every table needs a primary key, by which a backup reads it.
 */
export const MIGRATIONS: string[][] = [
  [
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE tokens (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE workers (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE queues (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    `CREATE TABLE jobs (
      id INTEGER PRIMARY KEY,
      owner TEXT NOT NULL,
      queue TEXT NOT NULL,
      job_set_id INTEGER NOT NULL,
      key TEXT,
      phase TEXT NOT NULL CHECK (phase IN ('queued', 'live', 'succeeded', 'failed', 'cancelled')),
      group_key TEXT CHECK (group_key IS NULL OR phase = 'queued'),
      priority INTEGER NOT NULL,
      tier INTEGER NOT NULL,
      not_before_ms INTEGER,
      finished_at_ms INTEGER CHECK ((finished_at_ms IS NULL) = (phase IN ('queued', 'live'))),
      progress TEXT NOT NULL,
      spec TEXT NOT NULL
    )`,
    "CREATE INDEX jobs_ready ON jobs (group_key, priority DESC, tier) WHERE group_key IS NOT NULL",
    "CREATE INDEX jobs_delayed ON jobs (not_before_ms) WHERE not_before_ms IS NOT NULL",
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key) WHERE key IS NOT NULL",
    "CREATE INDEX jobs_by_phase ON jobs (phase) WHERE phase <> 'succeeded'",
    "CREATE INDEX jobs_by_end ON jobs (finished_at_ms) WHERE finished_at_ms IS NOT NULL",
    "CREATE INDEX jobs_by_owner ON jobs (owner)",
    "CREATE INDEX jobs_by_queue ON jobs (queue)",
    "CREATE INDEX jobs_by_set ON jobs (job_set_id)",
    `CREATE TABLE earlier_attempts (
      job_id INTEGER NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (job_id, number)
    ) WITHOUT ROWID`,
    `CREATE TABLE dependencies (
      parent_id INTEGER NOT NULL, child_id INTEGER NOT NULL, PRIMARY KEY (parent_id, child_id)
    ) WITHOUT ROWID`,
    "CREATE TABLE job_sets (id INTEGER PRIMARY KEY, queue TEXT NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL)",
    "CREATE UNIQUE INDEX job_sets_by_name ON job_sets (name, queue)",
    "CREATE INDEX job_sets_by_queue ON job_sets (queue)",
    `CREATE TABLE event_pages (
      job_set_id INTEGER NOT NULL, last_seq INTEGER NOT NULL, last_at_ms INTEGER NOT NULL, events TEXT NOT NULL, PRIMARY KEY (job_set_id, last_seq)
    ) WITHOUT ROWID`,
    `CREATE TABLE usage (
      day INTEGER NOT NULL, owner TEXT NOT NULL, queue TEXT NOT NULL, hours TEXT NOT NULL, PRIMARY KEY (day, owner, queue)
    ) WITHOUT ROWID`,
    "CREATE TABLE chores (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE people (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    `CREATE TABLE secrets (
      owner TEXT NOT NULL, name TEXT NOT NULL, sealed TEXT NOT NULL, updated_at TEXT NOT NULL,
      PRIMARY KEY (owner, name)
    ) WITHOUT ROWID`,
    `CREATE TABLE snapshots (
      owner TEXT NOT NULL, sha256 TEXT NOT NULL, size_bytes INTEGER NOT NULL, used_at_ms INTEGER,
      PRIMARY KEY (owner, sha256)
    ) WITHOUT ROWID`,
    "CREATE INDEX snapshots_by_use ON snapshots (used_at_ms)",
    "CREATE TABLE notices (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE audit (seq INTEGER PRIMARY KEY, record TEXT NOT NULL)",
  ],
  [
    `CREATE TABLE trees (
      owner TEXT NOT NULL, sha256 TEXT NOT NULL, holders INTEGER NOT NULL, PRIMARY KEY (owner, sha256)
    ) WITHOUT ROWID`,
    "CREATE TABLE object_stores (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE datasets (name TEXT PRIMARY KEY, last_version INTEGER NOT NULL) WITHOUT ROWID",
    `CREATE TABLE dataset_versions (
      name TEXT NOT NULL, version INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, version)
    ) WITHOUT ROWID`,
  ],
  [
    "CREATE TABLE ledger (first_id INTEGER PRIMARY KEY, active_until_ms INTEGER NOT NULL, record TEXT NOT NULL)",
    "CREATE INDEX ledger_by_activity ON ledger (active_until_ms)",
  ],
];

/** How many migrations the database has had. */
export function schemaOf(sql: Sql): number {
  sql.run("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)");
  return sql.all<{ last: number | null }>("SELECT max(number) AS last FROM migrations")[0]?.last ?? 0;
}

/** Runs inside the caller's transaction, so a failed migration leaves the old schema whole. */
export function migrate(sql: Sql, migrations = MIGRATIONS): void {
  const applied = schemaOf(sql);
  if (applied > migrations.length) {
    throw new Error(
      `the database has schema ${applied} and this labq knows only ${migrations.length}; deploy the newer one`,
    );
  }
  // A backup's pages must all have one schema.
  if (applied > 0 && applied < migrations.length) new OpenBackup(sql).close();
  for (const [index, statements] of migrations.entries()) {
    if (index < applied) continue;
    for (const statement of statements) sql.run(statement);
    sql.run("INSERT INTO migrations (number) VALUES (?)", index + 1);
  }
}
