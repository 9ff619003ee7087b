// A cluster that is being restored has no parts in memory and takes no steps. It answers only the restore's own requests.

import type { Caller, TokenView } from "../../protocol/access.ts";
import type { BackupHeader } from "../../protocol/backup.ts";
import type { AnswerOf, EndpointName, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { plural } from "../../protocol/format.ts";
import type { Host } from "../host.ts";
import { type FinishInput, finish } from "./finishing.ts";
import { beginLoading, keptNameOf, loadPage, type Restore, restoreOf, setAsideOwnRows } from "./loading.ts";

/** A person's wait is longer than a command retries for, so that the command prints the refusal. */
const RETRY_AFTER_SECONDS = { person: 30, worker: 5 };

/** Call in a transaction, once the cluster has agreed to be restored. */
export function startRestore({ sql }: Host, backup: BackupHeader, lastJobId: number): void {
  setAsideOwnRows(sql);
  beginLoading(sql, backup, lastJobId);
}

/** Call in a transaction, which a refusal must undo. */
export function callDuringRestore(host: Host, name: EndpointName, caller: Caller, input: unknown): unknown {
  const { sql } = host;
  const restore = restoreOf(sql).value as Restore;
  const admin = findAdmin(host, caller);
  if (admin === undefined) throw closedFor(caller, restore);
  const requireSameBackup = ({ params }: { params: { id: string } }) => {
    if (params.id !== restore.backup.id)
      throw new ApiError("conflict", `the restore of another backup, ${restore.backup.id}, has begun since`);
  };
  switch (name) {
    case "getCaller":
      return { name: admin, role: "admin" } satisfies AnswerOf<"getCaller">;
    case "beginRestore": {
      const { body } = input as InputOf<"beginRestore">;
      const { nextPage } = body.id === restore.backup.id ? restore : beginLoading(sql, body, restore.lastJobId);
      return { nextPage };
    }
    case "restorePage":
      requireSameBackup(input as InputOf<"restorePage">);
      return { nextPage: loadPage(sql, restore, (input as InputOf<"restorePage">).body).nextPage };
    case "finishRestore":
      requireSameBackup(input as FinishInput);
      return finish(host, restore, admin, input as FinishInput);
    default:
      throw closedFor(caller, restore);
  }
}

/** The name of a caller who was an admin of this cluster before the restore. The backup's tokens do not count yet. */
function findAdmin({ sql, now }: Host, caller: Caller): string | undefined {
  if (caller.sessionEndsAtMs !== undefined) return undefined;
  if (caller.kind === "root") return "admin";
  if (caller.kind !== "token") return undefined;
  const [row] = sql.all<{ record: string }>(`SELECT record FROM ${keptNameOf("tokens")} WHERE id = ?`, caller.id);
  const token = row && (JSON.parse(row.record) as TokenView);
  const isValid = token?.role === "admin" && (token.expiresAt === null || Date.parse(token.expiresAt) > now());
  return isValid ? token.name : undefined;
}

function closedFor({ kind }: Caller, { backup, nextPage }: Restore): ApiError {
  const progress = `the backup of ${backup.createdAt}, and has ${plural(nextPage, "page")} of it`;
  return new ApiError(
    "unavailable",
    `this cluster is being restored from ${progress}; if that was cut short, an admin can go on with "labq restore FILE"`,
    RETRY_AFTER_SECONDS[kind === "worker" ? kind : "person"],
  );
}
