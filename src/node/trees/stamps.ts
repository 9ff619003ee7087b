// How a push knows, without reading a file, that it is as it was at the last push. Like Git's index, it goes by the
// file's inode and times, of which no program can set the ctime.

import { createHash } from "node:crypto";
import fs from "node:fs";
import type { Found } from "./walk.ts";

const NUMBERS = 3;
const BATCH = 1024;
const BLOCK_BYTES = NUMBERS * BATCH * Float64Array.BYTES_PER_ELEMENT;
/** The tree's hash and the folder's digest, in hex. */
const HEADER_BYTES = 128;

/** The stamp of the file that each entry of a tree was read from. */
export class Stamps {
  tree = "";
  /** Of the whole folder. Empty if a file's stamp could not be trusted. */
  digest = "";
  /** In blocks, since an array that grows by copying would take several times the memory. */
  readonly #blocks: Float64Array[] = [];
  #count = 0;

  /** To be looked up in, and not added to. */
  static load(file: string): Stamps | undefined {
    const bytes = fs.existsSync(file) ? fs.readFileSync(file) : undefined;
    if (!bytes || bytes.length % BLOCK_BYTES !== HEADER_BYTES) return undefined;
    const stamps = new Stamps();
    stamps.tree = bytes.toString("latin1", 0, HEADER_BYTES / 2);
    stamps.digest = bytes.toString("latin1", HEADER_BYTES / 2, HEADER_BYTES);
    for (let at = HEADER_BYTES; at < bytes.length; at += BLOCK_BYTES)
      stamps.#blocks.push(new Float64Array(bytes.buffer, bytes.byteOffset + at, NUMBERS * BATCH));
    return stamps;
  }

  save(file: string): void {
    const scratch = `${file}.${process.pid}`;
    fs.writeFileSync(scratch, (this.tree + this.digest).padEnd(HEADER_BYTES));
    for (const block of this.#blocks) fs.appendFileSync(scratch, new Uint8Array(block.buffer));
    fs.renameSync(scratch, file);
  }

  add(stamp: number[]): void {
    if (this.#count % BATCH === 0) this.#blocks.push(new Float64Array(NUMBERS * BATCH));
    this.#blocks.at(-1)?.set(stamp, NUMBERS * (this.#count++ % BATCH));
  }

  matches(ordinal: number, stat: fs.Stats): boolean {
    const block = this.#blocks[Math.floor(ordinal / BATCH)];
    return stampOf(stat).every((number, index) => number === block?.[NUMBERS * (ordinal % BATCH) + index]);
  }
}

export function stampOf({ ino, mtimeMs, ctimeMs }: fs.Stats): number[] {
  return [ino, mtimeMs, ctimeMs];
}

/** A stamp that no file has. */
export const NO_STAMP = [Number.NaN, 0, 0];

/** How long a change could still leave the file's times as they are, since the clock that sets them moves in ticks. */
export function unsteadyMsOf({ ctimeMs }: fs.Stats): number {
  const tickMs = ctimeMs % 1000 === 0 ? 2000 : 20;
  return ctimeMs + tickMs - Date.now();
}

/** One hash of every path and stamp in a folder, by which an unchanged folder is known without its manifest. */
export class FolderDigest {
  readonly #hash = createHash("sha256");
  readonly #numbers = new Float64Array((NUMBERS + 2) * BATCH);
  #paths: string[] = [];

  add({ path, stat }: Found): void {
    const numbers = stat.isDirectory() ? [0, 0, 0, 0, 0] : [stat.ino, stat.mtimeMs, stat.ctimeMs, stat.size, stat.mode];
    this.#numbers.set(numbers, numbers.length * this.#paths.length);
    if (this.#paths.push(path) === BATCH) this.#absorb();
  }

  finish(): string {
    this.#absorb();
    return this.#hash.digest("hex");
  }

  #absorb(): void {
    this.#hash.update(`${this.#paths.join("\0")}\0`, "latin1").update(this.#numbers);
    this.#paths = [];
  }
}
