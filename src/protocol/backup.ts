// A backup is a header and then pages, each with some rows of one table. It says nothing of what the rows mean.
import * as z from "zod";
import { timestamp } from "./fields.ts";
import { randomId } from "./frames.ts";
import { MIB } from "./limits.ts";

export const BACKUP_PAGE_ROWS_MAX = 1000;
/** A page ends with the row that takes it past this. */
export const BACKUP_PAGE_FULL_BYTES = MIB;
/** As JSON, which escapes the rows' text. A row may have 2 MB. */
export const BACKUP_PAGE_BYTES_MAX = 32 * MIB;
const COLUMNS_MAX = 100;

const sqlName = z.string().max(64);
export const sqlValue = z.union([z.string(), z.number(), z.null()]);

export const backupHeader = z
  .object({
    id: randomId,
    createdAt: timestamp.describe("The moment that every page shows"),
    version: z.string().max(64).describe("Of the labq that made it"),
    schema: z.int().positive().describe("How many migrations its database had had"),
    tables: z.array(z.object({ name: sqlName, columns: z.array(sqlName).max(COLUMNS_MAX) })).max(1000),
    clusterId: randomId.nullable().describe("Null for a cluster that 0.1.0 made"),
    cluster: z.string().max(100).describe("The name under which its tokens were signed and its secrets sealed"),
    keyCheck: z.string().max(100).describe("Tells whether a signing key is the same, and does not reveal it"),
  })
  .meta({ id: "Backup" });
export type BackupHeader = z.infer<typeof backupHeader>;

/** What only the Worker knows of a cluster. */
export type Signer = Pick<BackupHeader, "cluster" | "keyCheck">;

export const backupPage = z
  .object({
    number: z.int().min(0),
    table: sqlName,
    rows: z.array(z.array(sqlValue).max(COLUMNS_MAX)).max(BACKUP_PAGE_ROWS_MAX),
    isLast: z.boolean(),
  })
  .meta({ id: "BackupPage" });
export type BackupPage = z.infer<typeof backupPage>;
