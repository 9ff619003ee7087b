// Builds a tree's objects from its entries. The same entries and bytes always give the same objects, which is how an
// interrupted push finds that its first objects are stored already.

import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import * as tree from "../../protocol/data/tree.ts";
import { MIB } from "../../protocol/limits.ts";
import { TaskPool } from "./task-pool.ts";

const UPLOADS_AT_ONCE = 3;
/** A page ends at a path whose checksum divides by `every`, so that a new file moves no later page's bounds. */
const PAGE_ENTRIES = { least: 1024, every: 2048 };
/** A character takes up to two bytes. */
const PAGE_CHARACTERS_MAX = 0.9 * MIB;
/** A page waits in memory for its last pack's hash. */
const WAITING_PAGES_MAX = 8;

/** A pack has no hash until it is full. */
export interface Pack {
  sha256: string;
}

/** Where a chunk's bytes are. */
export interface Place {
  pack: Pack;
  offset: number;
}

interface Draft {
  extents: (Place & { length: number })[];
  entries: string[];
  characters: number;
}

export type Store = (object: { sha256: string; bytes: Buffer; isPack: boolean; signal: AbortSignal }) => Promise<void>;

export class Packer implements AsyncDisposable {
  readonly #store: Store;
  readonly #uploads = new TaskPool(UPLOADS_AT_ONCE);
  readonly #spareBuffers: Buffer[] = [];
  readonly #head: tree.TreeHead = { format: tree.TREE_FORMAT, files: 0, bytes: 0, pages: [] };
  readonly #usedPacks = new Set<string>();
  readonly #waiting: Draft[] = [];
  #page = newDraft();
  #pack: Pack = { sha256: "" };
  #buffer: Buffer | undefined;
  #filled = 0;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Whether `flush` must be awaited before a chunk of this length can be added. */
  needsFlush(length: number): boolean {
    const waitingMax = this.#filled > 0 ? WAITING_PAGES_MAX : 1;
    return this.#filled + length > tree.OBJECT_BYTES_MAX || this.#waiting.length >= waitingMax;
  }

  /** Where to read the next chunk to. It is in the pack only after `keep`. */
  spaceFor(length: number): Buffer {
    this.#buffer ??= this.#spareBuffers.pop() ?? Buffer.allocUnsafeSlow(tree.OBJECT_BYTES_MAX);
    return this.#buffer.subarray(this.#filled, this.#filled + length);
  }

  keep(length: number): Place {
    this.#filled += length;
    return { pack: this.#pack, offset: this.#filled - length };
  }

  /** Whether the page can use bytes at this place without being split into too many pieces. */
  hasRoomFor(place: Place): boolean {
    return this.#page.extents.length < tree.PAGE_EXTENTS_MAX / 4 || this.#extentEndingAt(place) !== undefined;
  }

  add(entry: tree.TreeEntry, place?: Place): void {
    const page = this.#page;
    const text = JSON.stringify(entry);
    page.entries.push(text);
    page.characters += text.length;
    if (entry[0] === "link" || (tree.isChunk(entry) && entry[3] === 0)) this.#head.files++;
    if (place && tree.isChunk(entry)) {
      const length = tree.chunkLengthOf(entry);
      const extent = this.#extentEndingAt(place);
      if (extent) extent.length += length;
      else page.extents.push({ ...place, length });
      this.#head.bytes += length;
    }
    const isAtBound = page.entries.length >= PAGE_ENTRIES.least && crc32(entry[1]) % PAGE_ENTRIES.every === 0;
    if (isAtBound || page.characters >= PAGE_CHARACTERS_MAX || page.extents.length === tree.PAGE_EXTENTS_MAX)
      this.#endPage();
  }

  /** Ends the pack, and stores it with the pages that waited for it. */
  async flush(): Promise<void> {
    const buffer = this.#buffer;
    if (buffer && this.#filled > 0) {
      const bytes = buffer.subarray(0, this.#filled);
      this.#pack.sha256 = await this.#upload(bytes, buffer);
      [this.#pack, this.#buffer, this.#filled] = [{ sha256: "" }, undefined, 0];
    }
    for (const { extents, entries } of this.#waiting.splice(0)) {
      for (const { pack } of extents) this.#usedPacks.add(pack.sha256);
      const named = extents.map(({ pack, offset, length }): tree.Extent => [pack.sha256, offset, length]);
      this.#head.pages.push(await this.#upload(Buffer.from(`${JSON.stringify(named)}\n[${entries.join(",")}]\n`)));
    }
  }

  /** Resolves with the tree's hash, once all of it is stored. */
  async finish(): Promise<string> {
    if (this.#page.entries.length > 0) this.#endPage();
    await this.flush();
    const root = `${JSON.stringify(this.#head)}\n${JSON.stringify([...this.#usedPacks])}\n`;
    const sha256 = await this.#upload(Buffer.from(root));
    await this.#uploads.finish();
    return sha256;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#uploads[Symbol.asyncDispose]();
  }

  #extentEndingAt({ pack, offset }: Place): Draft["extents"][number] | undefined {
    const last = this.#page.extents.at(-1);
    return last?.pack === pack && last.offset + last.length === offset ? last : undefined;
  }

  #endPage(): void {
    this.#waiting.push(this.#page);
    this.#page = newDraft();
  }

  async #upload(bytes: Buffer, packBuffer?: Buffer): Promise<string> {
    const sha256 = hash("sha256", bytes);
    await this.#uploads.add(async () => {
      await this.#store({ sha256, bytes, isPack: packBuffer !== undefined, signal: this.#uploads.signal });
      if (packBuffer) this.#spareBuffers.push(packBuffer);
    });
    return sha256;
  }
}

function newDraft(): Draft {
  return { extents: [], entries: [], characters: 0 };
}
