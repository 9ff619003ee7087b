// The stored tree that a push builds on: what it has at each path, and where each of its chunks is.

import { chunkLengthOf, isChunk, type TreeEntry } from "../../protocol/data/tree.ts";
import { ChunkIndex } from "./chunk-index.ts";
import type { Pack, Place } from "./packer.ts";
import { invalidTree, type Page, type TreeReader } from "./reader.ts";
import { isBefore } from "./walk.ts";

export interface BaseEntry {
  entry: TreeEntry;
  /** Its number in the tree. */
  ordinal: number;
  /** Absent if it has no bytes. */
  place?: Place;
}

export class Base {
  readonly #reader: TreeReader;
  readonly #pages: AsyncGenerator<Page>;
  /** One object for each pack, since the packer compares them by identity. */
  readonly #packs = new Map<string, Pack>();
  #ahead: BaseEntry[] = [];
  #loaded = 0;
  #index: { chunks: ChunkIndex; packs: Pack[] } | undefined;

  constructor(reader: TreeReader) {
    this.#reader = reader;
    this.#pages = reader.pages();
  }

  /** The first entry that has not been passed. */
  async next(): Promise<BaseEntry | undefined> {
    while (this.#ahead.length === 0) {
      const { value: page } = await this.#pages.next();
      if (!page) return undefined;
      this.#ahead = this.#locate(page, this.#loaded).reverse();
      this.#loaded += page.entries.length;
    }
    return this.#ahead.at(-1);
  }

  /** Call in the tree's order. */
  async at(path: string, offset: number): Promise<BaseEntry | undefined> {
    for (let next = await this.next(); next; next = await this.next()) {
      const [basePath, baseOffset] = [next.entry[1], next.entry[3] ?? 0];
      if (basePath === path ? offset < baseOffset : isBefore(path, basePath)) break;
      this.#ahead.pop();
      if (basePath === path && baseOffset === offset) return next;
    }
    return undefined;
  }

  /** Wherever in the tree the chunk is. The first call reads every page. */
  async find(sha256: string): Promise<Place | undefined> {
    this.#index ??= await this.#buildIndex();
    const [packNumber = -1, offset = 0] = this.#index.chunks.find(sha256) ?? [];
    const pack = this.#index.packs[packNumber];
    return pack && { pack, offset };
  }

  async #buildIndex(): Promise<{ chunks: ChunkIndex; packs: Pack[] }> {
    const chunks = new ChunkIndex(await this.#reader.head());
    const packs: Pack[] = [];
    for await (const page of this.#reader.pages()) {
      for (const { entry, place } of this.#locate(page, 0)) {
        if (!place || !isChunk(entry)) continue;
        if (packs.at(-1) !== place.pack) packs.push(place.pack);
        chunks.add(entry[4], packs.length - 1, place.offset);
      }
    }
    return { chunks, packs };
  }

  #locate({ extents, entries }: Page, firstOrdinal: number): BaseEntry[] {
    let [extentNumber, used] = [0, 0];
    return entries.map((entry, number) => {
      const length = isChunk(entry) ? chunkLengthOf(entry) : 0;
      if (length === 0) return { entry, ordinal: firstOrdinal + number };
      if (used === extents[extentNumber]?.[2]) [extentNumber, used] = [extentNumber + 1, 0];
      const [sha256 = "", offset = 0, extentLength = 0] = extents[extentNumber] ?? [];
      used += length;
      if (used > extentLength) throw invalidTree("a chunk is not within one extent");
      const pack = this.#packs.get(sha256) ?? { sha256 };
      this.#packs.set(sha256, pack);
      return { entry, ordinal: firstOrdinal + number, place: { pack, offset: offset + used - length } };
    });
  }
}
