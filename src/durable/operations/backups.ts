// Backups, and the first request of a restore. A cluster that is being restored answers in ../restore instead.

import * as z from "zod";
import { type BackupHeader, type Signer, sqlValue } from "../../protocol/backup.ts";
import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { isoTime } from "../../protocol/format.ts";
import { CLOSE } from "../../protocol/frames.ts";
import { VERSION } from "../../protocol/version.ts";
import type { Actor } from "../access/actor.ts";
import { tags } from "../host.ts";
import { type FinishInput, type FinishStep, lastRestoreOf } from "../restore/finishing.ts";
import { requireKnownSchema } from "../restore/loading.ts";
import type { Parts } from "../state/cluster.ts";
import { MIGRATIONS } from "../storage/migrations.ts";
import { columnNamesOf, recordTables } from "../storage/tables.ts";

/** The number of the next page, the place of its table among the tables, and the last key that has been read of that. */
const position = z.tuple([z.int().min(0), z.int().min(0), z.array(sqlValue).nullable()]);
type Position = z.infer<typeof position>;

export function beginBackup({
  host,
  stores,
  step,
}: Parts<"host" | "stores" | "step">): Omit<BackupHeader, keyof Signer> {
  const id = host.randomId();
  const tables = stores.openBackup.open(id, step.nowMs);
  return {
    id,
    createdAt: isoTime(step.nowMs),
    version: VERSION,
    schema: MIGRATIONS.length,
    tables: tables.map((table) => ({ name: table.name, columns: columnNamesOf(table) })),
    clusterId: stores.clusterId ?? null,
  };
}

export function readBackupPage(
  { host, stores: { openBackup }, step }: Parts<"host" | "stores" | "step">,
  _: Actor,
  { params, query }: InputOf<"readBackupPage">,
): AnswerOf<"readBackupPage"> {
  if (openBackup.id !== params.id) {
    const why = "it has ended or lapsed, another backup has begun, or labq has been upgraded";
    throw new ApiError("not_found", `backup ${params.id} is no longer open: ${why}; begin again`);
  }
  const tables = recordTables(host.sql);
  const [number, index, after] = parseCursor(query.cursor);
  const table = tables[index];
  if (!table || (after && after.length !== table.keys.length)) throw badCursor();
  openBackup.renew(step.nowMs);
  const { rows, reached } = openBackup.read(table, after);
  const isLast = reached === null && table === tables.at(-1);
  const next: Position = [number + 1, reached ? index : index + 1, reached];
  return { page: { number, table: table.name, rows, isLast }, cursor: isLast ? null : JSON.stringify(next) };
}

function parseCursor(cursor: string | undefined): Position {
  if (cursor === undefined) return [0, 0, null];
  try {
    return position.parse(JSON.parse(cursor));
  } catch {
    throw badCursor();
  }
}

function badCursor(): ApiError {
  return new ApiError("invalid_request", "cursor: must come from an earlier answer");
}

export function endBackup(
  { stores }: Parts<"stores">,
  _: Actor,
  { params }: InputOf<"endBackup">,
): AnswerOf<"endBackup"> {
  if (stores.openBackup.id === params.id) stores.openBackup.close();
  return {};
}

/** Checks the request and closes the sockets. The engine replaces the tables once this step is over. */
export function beginRestore(
  { stores, scheduling, step }: Parts<"stores" | "scheduling" | "step">,
  _: Actor,
  { body }: InputOf<"beginRestore">,
): AnswerOf<"beginRestore"> {
  requireKnownSchema(body);
  const refuse = (what: string) => {
    throw new ApiError(
      "conflict",
      `this cluster has ${what}; restore into a new one, which "labq cluster create" makes`,
    );
  };
  if (stores.jobs.lastId() > 0) refuse("jobs, and a restore never overwrites any");
  if (stores.datasets.after("", 0, 1).length > 0) refuse("datasets, which a restore would lose");
  if (stores.expired.value.lastJobId > 0 && (stores.clusterId ?? null) !== body.clusterId)
    refuse("archived jobs, whose ids the backup's jobs may have too");
  stores.openBackup.close();
  for (const tag of [tags.cluster, ...scheduling.fleet.workers.keys().map(tags.worker)])
    step.outbox.close(tag, CLOSE.retry, "the cluster is being restored");
  return { nextPage: 0 };
}

export function restorePage(_: unknown, __: Actor, { params }: InputOf<"restorePage">): AnswerOf<"restorePage"> {
  throw notBeingRestored(params.id);
}

/** The answer that said that it was done may have been lost. */
export function finishRestore({ host }: Parts<"host">, _: Actor, { params }: FinishInput): FinishStep {
  const last = lastRestoreOf(host.sql).value;
  if (last?.id !== params.id) throw notBeingRestored(params.id);
  return { warnings: last.warnings };
}

function notBeingRestored(id: string): ApiError {
  return new ApiError("conflict", `backup ${id} is not being restored here`);
}
