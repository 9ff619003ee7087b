// Turns loaded rows into a cluster that can run, and says what its admin must know.

import type { BackupHeader, Signer } from "../../protocol/backup.ts";
import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/fields.ts";
import { formatList, isoTime, plural } from "../../protocol/format.ts";
import { NAME_LENGTH_MAX } from "../../protocol/limits.ts";
import { markAsFromBackup } from "../../scheduling/lifecycle/transitions.ts";
import type { Host, Sql } from "../host.ts";
import { type LastingParts, openCluster } from "../state/cluster.ts";
import { migrate } from "../storage/migrations.ts";
import { Cell } from "../storage/records.ts";
import { openStores } from "../storage/stores.ts";
import { bringBackOwnRows, keptNameOf, type Restore } from "./loading.ts";
import { type Batch, nextBatch, recordBatch, SEARCH_START, type Search } from "./missing-files.ts";

/** Ids go on further for each moment since the backup, so that two restores of one file do not give out the same. */
const MS_PER_SKIPPED_ID = 10;
const NAMES_SHOWN_MAX = 100;

export type FinishInput = InputOf<"finishRestore"> & {
  signer: Signer;
  /** What R2 lacks of the batch that the last answer asked for. */
  missing?: Batch;
};
export type FinishStep = { lookFor: Batch } | { warnings: Reason[] };

export function lastRestoreOf(sql: Sql): Cell<{ id: string; warnings: Reason[] } | null> {
  return new Cell(sql, "lastRestore", null);
}

/** Asks for one batch of files after another, and opens the cluster after the last. */
export function finish(host: Host, restore: Restore, who: string, { signer, missing }: FinishInput): FinishStep {
  const { sql } = host;
  if (!restore.isLoaded) throw new ApiError("conflict", `page ${restore.nextPage} must come next`);
  migrate(sql);
  const stores = openStores(host, sql);
  const saved = new Cell<Search>(sql, "restoreSearch", SEARCH_START);
  if (missing?.batch === saved.value.batch) saved.set(recordBatch(stores, saved.value, missing.paths));
  const { search, files } = nextBatch(stores, saved.value);
  if (files.length > 0) return { lookFor: { batch: search.batch, paths: files.map(({ path }) => path) } };

  const { backup } = restore;
  const aboutAccess = [...warnOfAccess(sql, backup, signer), ...renameTakenWorkers(sql)];
  bringBackOwnRows(sql);
  // The day's count of rows is the old deployment's. A bulk retry could reach a job that was running at the backup.
  sql.run("DELETE FROM meta WHERE key = 'rowsWritten'");
  sql.run("DELETE FROM chores WHERE record ->> 'kind' = 'retry'");
  const cluster = openCluster(host);
  const warnings = [...aboutAccess, ...search.warnings, ...settleJobs(cluster, restore)];
  const details = { id: backup.id, cluster: backup.cluster, createdAt: backup.createdAt };
  cluster.stores.audit.add({ at: isoTime(host.now()), who, action: "finishRestore", details });
  lastRestoreOf(sql).set({ id: backup.id, warnings });
  // Deleted and not cleared, since a later backup would bring these keys into the next restore.
  sql.run("DELETE FROM meta WHERE key IN ('restore', 'restoreSearch')");
  return { warnings };
}

function settleJobs({ host, stores, scheduling }: LastingParts, { backup, lastJobId }: Restore): Reason[] {
  const ageMs = Math.max(0, host.now() - Date.parse(backup.createdAt));
  stores.ids.skipPast(Math.max(lastJobId, stores.ids.last) + Math.floor(ageMs / MS_PER_SKIPPED_ID));
  const live = [...scheduling.liveJobs.values()];
  for (const job of live) stores.jobs.update(job, markAsFromBackup(job), null);
  const waiting = stores.queues.unfinishedJobs - live.length;
  const workers = new Set(live.flatMap(({ attempt }) => attempt?.placements.map(({ workerName }) => workerName) ?? []));
  return [
    ...warning(
      waiting > 0,
      "jobs_waiting",
      `Waiting jobs may have run since the backup of ${backup.createdAt}, and would run again here: there ${waiting === 1 ? "is" : "are"} ${waiting}. Cancel those that must not`,
    ),
    ...warning(
      live.length > 0,
      "jobs_running",
      `Jobs that were running at the backup are never started again on the strength of it: ${plural(live.length, "job")}, on ${listOf(workers)}. Each goes on if its worker connects and still runs it; "labq worker lost NAME" ends the others`,
    ),
  ];
}

/** Of the backup's own rows, so call it before the cluster's are brought back. */
function warnOfAccess(sql: Sql, backup: BackupHeader, signer: Signer): Reason[] {
  const namesIn = (rows: string, name: string) =>
    sql.all<{ name: string }>(`SELECT DISTINCT ${name} AS name FROM ${rows} ORDER BY 1`).map((row) => row.name);
  const tokens = namesIn("tokens", "record ->> 'name'");
  const causes = [
    ...(backup.keyCheck === signer.keyCheck ? [] : ["LABQ_SIGNING_KEY is another"]),
    ...(backup.cluster === signer.cluster
      ? []
      : [`the backup is of the cluster ${backup.cluster}, and this is ${signer.cluster}`]),
  ];
  if (causes.length === 0)
    return warning(
      tokens.length > 0,
      "tokens_restored",
      'Tokens that were revoked after the backup work again; see "labq token list"',
    );
  const workers = namesIn("workers", "record ->> 'name'");
  const secrets = namesIn(
    `secrets WHERE (owner, name) NOT IN (SELECT owner, name FROM ${keptNameOf("secrets")})`,
    "owner || '/' || name",
  );
  const notified = namesIn("notices WHERE record ->> '$.personal.sealedUrl' NOT NULL", "substr(name, 2)");
  return [
    {
      code: "other_signer",
      message: `Nothing that was signed or sealed before works here, since ${causes.join(" and ")}. Waiting Slurm jobs, whose scripts are sealed, fail to start`,
    },
    ...warning(tokens.length > 0, "tokens_unusable", `These need new tokens: ${listOf(tokens)}`),
    ...warning(
      workers.length > 0,
      "workers_unusable",
      `These workers must be started with a new join token: ${listOf(workers)}`,
    ),
    ...warning(secrets.length > 0, "secrets_unusable", `These secrets must be set again: ${listOf(secrets)}`),
    ...warning(
      notified.length > 0,
      "webhooks_unusable",
      `These people must run "labq notify set" again: ${listOf(notified)}`,
    ),
  ];
}

/** A worker that has joined this cluster already keeps its name. The backup's may still have jobs, and so stays too. */
function renameTakenWorkers(sql: Sql): Reason[] {
  const kept = keptNameOf("workers");
  const taken = sql.all<{ id: string; name: string }>(
    `SELECT id, record ->> 'name' AS name FROM workers
     WHERE id NOT IN (SELECT id FROM ${kept}) AND record ->> 'name' IN (SELECT record ->> 'name' FROM ${kept})`,
  );
  const renamed = taken.map(({ id, name }) => {
    const suffix = `-old-${id.slice(-4)}`;
    const newName = name.slice(0, NAME_LENGTH_MAX - suffix.length) + suffix;
    sql.run("UPDATE workers SET record = json_set(record, '$.name', ?) WHERE id = ?", newName, id);
    return newName;
  });
  const message = `Workers that had joined this cluster keep their names, so the backup's are now ${listOf(renamed)}. Their owners and drains have not moved`;
  return warning(renamed.length > 0, "workers_renamed", message);
}

function warning(applies: boolean, code: string, message: string): Reason[] {
  return applies ? [{ code, message }] : [];
}

function listOf(names: Iterable<string>): string {
  return formatList([...names], NAMES_SHOWN_MAX);
}
