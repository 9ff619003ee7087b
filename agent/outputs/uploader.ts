import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import pMap, { pMapSkip } from "p-map";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { readIfExists, readRecord, withoutDisk, writeRecord } from "../../src/node/files.ts";
import { TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { MIB, OUTPUT_FILE_BYTES_MAX, OUTPUT_PART_BYTES } from "../../src/protocol/limits.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import { OUTPUT_NOTES_MAX, type OutputManifest } from "../../src/protocol/outputs.ts";
import type { Execution } from "../attempts/execution.ts";
import { TicketHolder } from "../connection/ticket-holder.ts";
import { globsExcludingInputs } from "../inputs/provide.ts";
import { NoAnswer } from "../paths/file-shell.ts";
import { printable } from "../paths/names.ts";
import { readAccount, readUid } from "../prepare/launch-context.ts";
import { type Collection, collectOutputs } from "./collect.ts";
import { withoutLeftovers } from "./leftovers.ts";
import { type OpenFile, ownFolder, type Source } from "./source.ts";
import { Workdir } from "./workdir.ts";

/** Small files wait on round trips, so several go at once. Large ones go one at a time, which bounds the memory. */
const UPLOADS_AT_ONCE = 6;
const SMALL_BYTES = MIB;

type StoredFile = OutputManifest["files"][number];
type Part = { partNumber: number; etag: string };

/** The file cannot be had. Trying again would not help. */
class Unreadable extends Error {}

/** Uploads an attempt's outputs. `upload` is one try, and the next, by this agent or another, goes on where it stopped. */
export class OutputUploader {
  readonly #execution: Execution;
  readonly #ticketHolder: TicketHolder;
  readonly #journalFile: string;
  /** What has been stored, by file, upload or part. */
  readonly #journal = new Map<string, unknown>();
  #source: Source | undefined;
  #collection: Collection | undefined;
  #isResumable = false;
  #largeTurn: Promise<unknown> = Promise.resolve();

  constructor(client: Client, execution: Execution) {
    this.#execution = execution;
    this.#ticketHolder = new TicketHolder(client, execution.entry.order.ref, "outputs");
    this.#journalFile = path.join(execution.dir, "uploads.jsonl");
    // A line that a crash cut short ends too early.
    for (const line of readIfExists(this.#journalFile)?.match(/^\[".*(\}|null)\]$/gm) ?? [])
      this.#journal.set(...(JSON.parse(line) as [string, unknown]));
  }

  async upload(): Promise<{ isPartial: boolean }> {
    this.#source ??= await sourceOf(this.#execution);
    const source = this.#source;
    const { paths, notes, isPartial } = await this.#collect(source);
    const failures: string[] = [];
    const errors: unknown[] = [];
    // No error escapes the pool, so that every upload of this try has ended before the next try begins.
    const store = async (file: string, index: number) => {
      if (errors.length > 0) return pMapSkip;
      try {
        return await this.#once(`file ${index}`, () => this.#uploadFile(source, index, file));
      } catch (error) {
        if (error instanceof Unreadable)
          failures.push(printable(`${file} was left out: ${error.message}`).slice(0, 2000));
        else errors.push(error);
        return pMapSkip;
      }
    };
    const files = await pMap(paths, store, { concurrency: UPLOADS_AT_ONCE });
    if (errors.length > 0) throw errors[0];

    const manifest: OutputManifest = {
      files,
      notes: [...failures, ...notes].slice(0, OUTPUT_NOTES_MAX),
    };
    await this.#ticketHolder.send("PUT", TICKET_PATHS.outputManifest, JSON.stringify(manifest));
    return { isPartial: isPartial || failures.length > 0 };
  }

  /** Saved, because a file is stored under its place in this list. */
  async #collect(source: Source): Promise<Collection> {
    const { dir, entry } = this.#execution;
    const file = path.join(dir, "outputs.json");
    const collect = () =>
      collectOutputs(source, [...(entry.order.outputs ?? []), ...globsExcludingInputs(entry.order)]);
    this.#collection ??= readRecord<Collection>(file) ?? (await withoutLeftovers(dir, entry.workDir, await collect()));
    try {
      // The job may have filled the disk, and its folder is freed only once these are stored.
      withoutDisk(() => writeRecord(file, this.#collection));
      this.#isResumable = true;
    } catch {
      // The job may have filled the disk, and storing its files is what lets them be cleared away.
    }
    return this.#collection;
  }

  async #uploadFile(source: Source, index: number, file: string): Promise<StoredFile> {
    await using opened = await source.open(file).catch(unreadable);
    const { sizeBytes, isExecutable } = opened;
    if (sizeBytes > OUTPUT_FILE_BYTES_MAX)
      throw new Unreadable(`a file may have at most ${OUTPUT_FILE_BYTES_MAX} bytes`);
    const send = () =>
      sizeBytes > OUTPUT_PART_BYTES ? this.#sendInParts(index, opened) : this.#sendWhole(index, opened);
    const sending = sizeBytes > SMALL_BYTES ? this.#largeTurn.then(send) : send();
    if (sizeBytes > SMALL_BYTES) this.#largeTurn = sending.catch(() => {});
    return { path: printable(file), index, sizeBytes, sha256: await sending, isExecutable };
  }

  async #sendWhole(index: number, opened: OpenFile): Promise<string> {
    const bytes = await readExactly(opened, Buffer.allocUnsafe(opened.sizeBytes));
    const sha256 = hashOf(bytes);
    await this.#ticketHolder.send("PUT", `${TICKET_PATHS.outputFile}?index=${index}&sha256=${sha256}`, bytes);
    return sha256;
  }

  async #sendInParts(index: number, opened: OpenFile): Promise<string> {
    const { sizeBytes } = opened;
    const route = `${TICKET_PATHS.outputUpload}?index=${index}`;
    const { uploadId } = await this.#once(
      `upload ${index}`,
      () => this.#ticketHolder.send("POST", route, "") as Promise<{ uploadId: string }>,
    );
    const whole = createHash("sha256");
    const buffer = Buffer.allocUnsafe(OUTPUT_PART_BYTES);
    const parts: Part[] = [];
    try {
      for (let offset = 0; offset < sizeBytes; offset += OUTPUT_PART_BYTES) {
        const bytes = await readExactly(opened, buffer.subarray(0, sizeBytes - offset));
        whole.update(bytes);
        const query = new URLSearchParams({
          index: `${index}`,
          uploadId,
          partNumber: `${parts.length + 1}`,
          sha256: hashOf(bytes),
        });
        // By its hash too, so a part that has changed since it was sent goes again.
        const send = () =>
          this.#ticketHolder.send("PUT", `${TICKET_PATHS.outputPart}?${query}`, bytes) as Promise<Part>;
        parts.push(await this.#once(`part ${query}`, send));
      }
      await this.#ticketHolder.send("PUT", route, JSON.stringify({ uploadId, parts, sizeBytes }));
    } catch (error) {
      // R2 drops an unfinished upload after a week.
      if (hasStatus(error, 409)) this.#record(`upload ${index}`, null);
      throw error;
    }
    return whole.digest("hex");
  }

  async #once<T>(key: string, work: () => Promise<T>): Promise<T> {
    if (!this.#journal.get(key)) this.#record(key, await work());
    return this.#journal.get(key) as T;
  }

  #record(key: string, value: unknown): void {
    this.#journal.set(key, value);
    if (this.#isResumable)
      withoutDisk(() => fs.appendFileSync(this.#journalFile, `\n${JSON.stringify([key, value])}\n`));
  }
}

async function sourceOf({ dir, entry }: Execution): Promise<Source> {
  if (specOf(entry.order).workdir === undefined) return ownFolder(entry.workDir, readUid(dir));
  return new Workdir(entry.workDir, await readAccount(dir));
}

async function readExactly(opened: OpenFile, buffer: Buffer): Promise<Buffer> {
  const bytesRead = buffer.length === 0 ? 0 : await opened.read(buffer).catch(unreadable);
  if (bytesRead < buffer.length) throw new Unreadable("it shrank while it was being stored");
  return buffer;
}

/** A mount that does not answer may come back, so that error leads to another try. */
function unreadable(error: unknown): never {
  throw error instanceof NoAnswer ? error : new Unreadable(messageOf(error));
}

function hashOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}
