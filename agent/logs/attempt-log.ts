// Turns what a job writes (`output`) into its stored log (`log`), which only ever grows at its end.

import fs from "node:fs";
import path from "node:path";
import { readAt, readRecord, sizeOf, writeAt, writeRecord } from "../../src/node/files.ts";
import { runSystemTool } from "../../src/node/system-tool.ts";
import { formatMemory } from "../../src/protocol/format.ts";
import {
  INLINE_LOG_BYTES_MAX,
  KIB,
  LOG_HEAD_BYTES,
  LOG_TAIL_BYTES,
  MIB,
  SECRET_BYTES_MAX,
} from "../../src/protocol/limits.ts";
import { Masker } from "./masker.ts";
import { collapseRedraws } from "./redraws.ts";

const READ_BYTES = 256 * KIB;
const RECLAIM_BYTES_MIN = 64 * MIB;
const NOTHING = Buffer.alloc(0);

/** Saved before any reader sees the bytes that it counts, so offsets hold across restarts. */
interface Progress {
  /** How many bytes of the output have been turned into log. */
  outputOffset: number;
  size: number;
  isFinal: boolean;
}

export interface Caps {
  headBytes: number;
  tailBytes: number;
}

/** Adds to a running job's output. The supervisor also only appends, so neither overwrites the other. */
export function appendOutput(attemptDir: string, output: string | Buffer): void {
  fs.appendFileSync(path.join(attemptDir, "output"), output);
}

/** Adds a line of labq's own. */
export function appendNotice(attemptDir: string, notice: string): void {
  appendOutput(attemptDir, `\n[labq: ${notice}]\n`);
}

/** A file that only grows at its end, and can be shipped to R2 and served to a reader meanwhile. */
export interface Log {
  readonly file: string;
  readonly size: number;
  readonly isFinal: boolean;
  readonly unfinished: Buffer;
  catchUp(): Promise<void>;
  read(offset: number, lengthMax: number): Promise<Buffer>;
}

export class AttemptLog implements Log {
  readonly file: string;
  /** What a live reader is shown after the stored log. */
  unfinished: Buffer = NOTHING;
  /** The whole log, when it is short enough to be sent in the exit frame. No log file is needed then. */
  short: Buffer | undefined;
  readonly #output: string;
  readonly #masker: Masker;
  readonly #progressFile: string;
  readonly #caps: Caps;
  #progress: Progress;
  #lastWork: Promise<unknown> = Promise.resolve();
  /** Published as `unfinished` only when the new size is, so that a reader never sees one without the other. */
  #nextUnfinished: Buffer = NOTHING;
  #seenBytes = 0;
  #reclaimedBytes = 0;

  constructor(dir: string, caps: Caps = { headBytes: LOG_HEAD_BYTES, tailBytes: LOG_TAIL_BYTES }) {
    this.file = path.join(dir, "log");
    this.#output = path.join(dir, "output");
    this.#progressFile = path.join(dir, "log.json");
    this.#caps = caps;
    this.#masker = new Masker(this.#output, dir);
    const saved = readRecord<Progress>(this.#progressFile);
    // After a power cut the record can be ahead of the file.
    this.#progress = saved && saved.size <= sizeOf(this.file) ? saved : { outputOffset: 0, size: 0, isFinal: false };
  }

  get size(): number {
    return this.short?.length ?? this.#progress.size;
  }

  get isFinal(): boolean {
    return this.short !== undefined || this.#progress.isFinal;
  }

  /** Takes in what the job has written since the last call. */
  catchUp(): Promise<void> {
    return this.#serially(async () => {
      const writtenBytes = sizeOf(this.#output);
      if (this.isFinal || writtenBytes === this.#seenBytes) return;
      const outputBytes = await this.#masker.safeEnd(writtenBytes);
      await this.#commit(await this.#copy(this.#progress, outputBytes, this.#caps.headBytes, false));
      if (this.size >= this.#caps.headBytes) await this.#showLatestLine(outputBytes);
      this.#seenBytes = writtenBytes;
      this.#reclaim(outputBytes);
    });
  }

  /** Call when no process can write any more. Writes nothing to disk, so a short job's exit is never held up. */
  finishIfShort(): Buffer | undefined {
    if (sizeOf(this.#output) > INLINE_LOG_BYTES_MAX || this.#progress.size > INLINE_LOG_BYTES_MAX) return undefined;
    this.short =
      sizeOf(this.#output) > 0
        ? collapseRedraws(this.#masker.mask(fs.readFileSync(this.#output)), true).settled
        : NOTHING;
    this.unfinished = NOTHING;
    return this.short;
  }

  /** Call when no process can write any more. */
  finish(): Promise<void> {
    return this.#serially(async () => {
      if (this.isFinal) return;
      const outputBytes = sizeOf(this.#output);
      let progress = await this.#copy(this.#progress, outputBytes, this.#caps.headBytes, true);
      if (outputBytes - progress.outputOffset > this.#caps.tailBytes)
        progress = await this.#skipToTail(progress, outputBytes);
      await this.#commit({
        ...(await this.#copy(progress, outputBytes, Number.POSITIVE_INFINITY, true)),
        isFinal: true,
      });
    });
  }

  async read(offset: number, lengthMax: number): Promise<Buffer> {
    if (this.short) return this.short.subarray(offset, offset + lengthMax);
    return offset < this.size ? readAt(this.file, offset, Math.min(lengthMax, this.size - offset)) : NOTHING;
  }

  /** Appends settled output to the log, until the output or the log reaches its bound. */
  async #copy(from: Progress, outputBytes: number, sizeMax: number, isEnd: boolean): Promise<Progress> {
    let { outputOffset, size } = from;

    for (let isLast = outputOffset >= outputBytes; !isLast && size < sizeMax; ) {
      const bytes = await this.#masker.read(outputOffset, Math.min(READ_BYTES, outputBytes - outputOffset));
      isLast = bytes.length === 0 || outputOffset + bytes.length >= outputBytes;
      const { settled, unfinished, pendingBytes } = collapseRedraws(bytes, isEnd && isLast);
      size = await writeAt(this.file, size, settled);
      outputOffset += bytes.length - pendingBytes;
      this.#nextUnfinished = Buffer.from(unfinished);
    }
    return { outputOffset, size, isFinal: false };
  }

  async #commit(progress: Progress): Promise<void> {
    if (progress.isFinal) {
      await fs.promises.appendFile(this.file, "");
      await fs.promises.truncate(this.file, progress.size);
    }
    writeRecord(this.#progressFile, progress);
    this.#progress = progress;
    this.unfinished = this.isFinal ? NOTHING : this.#nextUnfinished;
  }

  async #skipToTail({ outputOffset, size }: Progress, outputBytes: number): Promise<Progress> {
    const cut = outputBytes - this.#caps.tailBytes;
    const lineStart = cut + (await this.#masker.read(cut, 4 * KIB)).indexOf("\n") + 1;
    const kept = `its first ${formatMemory(this.#caps.headBytes / MIB)} and last ${formatMemory(this.#caps.tailBytes / MIB)}`;
    const note = `\n[labq: ${lineStart - outputOffset} bytes of output were dropped here; a log keeps ${kept}]\n`;
    return { outputOffset: lineStart, size: await writeAt(this.file, size, Buffer.from(note)), isFinal: false };
  }

  async #showLatestLine(outputBytes: number): Promise<void> {
    const end = await this.#masker.read(Math.max(0, outputBytes - KIB), Math.min(KIB, outputBytes));
    const latest =
      end
        .toString()
        .split(/[\r\n]/)
        .findLast(Boolean) ?? "";
    this.unfinished = Buffer.from(`[labq: the log is full until the job ends; now at] ${latest}`);
  }

  /** Frees the disk space of output that will never be read again, so that a chatty job cannot fill the disk. */
  #reclaim(outputBytes: number): void {
    const isCapped = this.size >= this.#caps.headBytes;
    const deadBytes = Math.max(this.#progress.outputOffset, isCapped ? outputBytes - this.#caps.tailBytes : 0);
    if (deadBytes - this.#reclaimedBytes < RECLAIM_BYTES_MIN) return;
    this.#reclaimedBytes = deadBytes;
    // Without fallocate, or on a file system that has no holes, the space comes back when the attempt ends.
    const length = `${deadBytes - 2 * SECRET_BYTES_MAX}`;
    runSystemTool(["fallocate", "--punch-hole", "--length", length, this.#output]).catch(() => {});
  }

  #serially(work: () => Promise<void>): Promise<void> {
    const result = this.#lastWork.then(work);
    this.#lastWork = result.catch(() => {});
    return result;
  }
}
