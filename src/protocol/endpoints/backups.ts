// The routes that back a cluster's records up, and restore them.
import * as z from "zod";
import { BACKUP_PAGE_BYTES_MAX, backupHeader, backupPage } from "../backup.ts";
import { randomId } from "../frames.ts";
import { ADMINS, type Endpoint, nothing } from "./common.ts";

const onBackup = { roles: ADMINS, params: z.object({ id: randomId.describe("The backup's") }) };
const nextPage = z.object({ nextPage: z.int().describe("The number of the page to send next") });

export const backupEndpoints = {
  beginBackup: {
    route: "POST /v1/backups",
    summary: "Fix this moment for a backup, in place of any backup that is under way",
    roles: ADMINS,
    answer: backupHeader,
    statuses: [201],
  },
  readBackupPage: {
    ...onBackup,
    route: "GET /v1/backups/{id}/pages",
    summary: "One page of the cluster's records, as they were when the backup began",
    query: z.object({ cursor: z.string().max(4000).optional() }),
    answer: z.object({ page: backupPage, cursor: z.string().nullable() }),
  },
  endBackup: {
    ...onBackup,
    route: "DELETE /v1/backups/{id}",
    summary: "Stop keeping a backup's moment. Otherwise it lapses within an hour of its last page",
    answer: nothing,
  },
  beginRestore: {
    route: "POST /v1/restores",
    summary: "Begin a restore into a cluster that has no job, or go on with one that was cut short",
    roles: ADMINS,
    body: backupHeader,
    answer: nextPage,
  },
  restorePage: {
    ...onBackup,
    route: "POST /v1/restores/{id}/pages",
    summary: "Store the next page. One that has been stored already changes nothing",
    body: backupPage,
    bodyBytesMax: BACKUP_PAGE_BYTES_MAX,
    answer: nextPage,
  },
  finishRestore: {
    ...onBackup,
    route: "POST /v1/restores/{id}/finish",
    summary: "Look for some of the records' files in R2, and after the last open the cluster. Repeat until `isDone`",
    answer: z.object({
      isDone: z.boolean(),
      warnings: z
        .array(z.object({ code: z.string(), message: z.string() }))
        .describe("Once it is done: what is unusable here, and what may have run since"),
    }),
  },
} as const satisfies Record<string, Endpoint>;
