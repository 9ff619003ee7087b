// A backup's file: JSON Lines in gzip, whose checksum finds damage. The first line is the header, and the others are pages.

import { randomUUID } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import { pipeline as connectStreams } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import type * as z from "zod";
import { hasCode } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import {
  BACKUP_PAGE_BYTES_MAX,
  type BackupHeader,
  type BackupPage,
  backupHeader,
  backupPage,
} from "../../src/protocol/backup.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { validate } from "../../src/protocol/validate.ts";

const FORMAT = 1;
const NEWLINE = 10;

/** Only its owner may read the file. It takes the place of an earlier one only once it is whole and on disk. */
export async function writeBackup(file: string, header: BackupHeader, pages: AsyncIterable<BackupPage>): Promise<void> {
  const target = fs.existsSync(file) ? fs.realpathSync(file) : file;
  const partial = `${target}.${randomUUID().slice(0, 8)}.partial`;
  async function* lines(): AsyncGenerator<string> {
    yield `${JSON.stringify({ labqBackup: FORMAT, ...header })}\n`;
    for await (const page of pages) yield `${JSON.stringify(page)}\n`;
  }
  try {
    await pipeline(lines, createGzip(), fs.createWriteStream(partial, { flags: "wx", mode: 0o600, flush: true }));
    fs.renameSync(partial, target);
  } finally {
    fs.rmSync(partial, { force: true });
  }
}

/** Reads the whole file, and throws unless it is one whole backup. */
export async function checkBackup(file: string): Promise<{ header: BackupHeader; pages: number }> {
  const header = await readHeader(file);
  let pages = 0;
  for await (const _ of readPages(file, header)) pages++;
  return { header, pages };
}

async function readHeader(file: string): Promise<BackupHeader> {
  for await (const line of linesOf(file)) {
    if (!line.includes('"labqBackup"')) break;
    const first = parseLine(file, line, 1);
    const format: unknown = Object(first).labqBackup;
    if (format === FORMAT) return checked(file, backupHeader, first, 1);
    if (!(Number(format) > FORMAT)) break;
    // Damage can change the number too, and shows only in the checksum at the end.
    await pipeline(unzipped(file), fs.createWriteStream(os.devNull));
    throw new SetupError(`${file} was written by a newer labq; upgrade this one`);
  }
  throw notABackup(file);
}

export async function* readPages(file: string, { tables }: BackupHeader): AsyncGenerator<BackupPage> {
  let lineNumber = 0;
  let pages = 0;
  let isWhole = false;
  for await (const line of linesOf(file)) {
    if (++lineNumber === 1 || line.trim() === "") continue;
    if (isWhole) throw damaged(file, "more follows its last page");
    const page = checked(file, backupPage, parseLine(file, line, lineNumber), lineNumber);
    if (page.number !== pages) throw damaged(file, `page ${pages} is missing`);
    pages++;
    const table = tables.find(({ name }) => name === page.table);
    if (!table || page.rows.some((row) => row.length !== table.columns.length))
      throw damaged(file, `line ${lineNumber} does not fit the tables of its header`);
    isWhole = page.isLast;
    yield page;
  }
  if (!isWhole) throw cutShort(file);
}

/** Node's readline would hold a line of any length, and also breaks lines at characters that JSON leaves unescaped. */
async function* linesOf(file: string): AsyncGenerator<string> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  for await (let chunk of unzipped(file)) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      yield Buffer.concat([...held, chunk.subarray(0, end)]).toString();
      [held, heldBytes, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes > BACKUP_PAGE_BYTES_MAX) throw notABackup(file);
  }
  if (heldBytes > 0) yield Buffer.concat(held).toString();
}

async function* unzipped(file: string): AsyncGenerator<Buffer> {
  try {
    yield* connectStreams(fs.createReadStream(file), createGunzip(), () => {});
  } catch (error) {
    if (hasCode(error, "Z_BUF_ERROR")) throw cutShort(file);
    if (!hasCode(error, "Z_DATA_ERROR")) throw error;
    throw messageOf(error) === "incorrect header check" ? notABackup(file) : damaged(file, messageOf(error));
  }
}

function parseLine(file: string, line: string, lineNumber: number): unknown {
  try {
    return JSON.parse(line);
  } catch {
    // The message of JSON.parse can quote the file, which is private.
    throw damaged(file, `line ${lineNumber} is not JSON`);
  }
}

function checked<Schema extends z.ZodType>(
  file: string,
  schema: Schema,
  value: unknown,
  lineNumber: number,
): z.output<Schema> {
  try {
    return validate(schema, value, "it");
  } catch (error) {
    throw damaged(file, `line ${lineNumber}: ${messageOf(error)}`);
  }
}

function notABackup(file: string): SetupError {
  return new SetupError(`${file} is not a file that "labq backup" wrote, or it has been unzipped or converted as text`);
}

function cutShort(file: string): SetupError {
  return new SetupError(`${file} is cut short; copy it again, or use another backup`);
}

function damaged(file: string, why: string): SetupError {
  return new SetupError(`${file} is damaged (${why}); copy it again, or use another backup`);
}
