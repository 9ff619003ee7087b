// Reads a stored tree. Its root, its pages and its chunks are each checked against the hash that names them.

import { hash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { pMapIterable } from "p-map";
import type { Client } from "../../client/client.ts";
import { hasStatus, isTransient, RequestError } from "../../client/errors.ts";
import * as tree from "../../protocol/data/tree.ts";
import { validate } from "../../protocol/validate.ts";
import { withoutDisk } from "../files.ts";
import { SetupError } from "../setup-error.ts";

const PAGES_AT_ONCE = 3;
const DAMAGED_TRIES_MAX = 3;

export interface Page {
  index: number;
  extents: tree.Extent[];
  entries: tree.TreeEntry[];
}

/** A chunk, and where it starts in its page's content. */
export interface Located {
  chunk: tree.Chunk;
  start: number;
}

export interface TreeSource {
  sha256: string;
  /** Its patience applies to every request. */
  client: Client;
  newTicket(): Promise<string>;
  /** Roots and pages are looked for in these folders before they are downloaded, and are saved in the first. */
  manifestDirs: string[];
}

export function invalidTree(why: string): SetupError {
  return new SetupError(`the stored folder is not valid: ${why}`);
}

export class TreeReader {
  readonly #source: TreeSource;
  #head: Promise<tree.TreeHead> | undefined;
  #ticket: Promise<string> | undefined;
  #damagedTries = 0;

  constructor(source: TreeSource) {
    this.#source = source;
  }

  get sha256(): string {
    return this.#source.sha256;
  }

  head(): Promise<tree.TreeHead> {
    this.#head ??= this.#readLines(this.sha256, tree.TREE_PATHS.root, tree.ROOT_BYTES_MAX).then(([head]) =>
      validate(tree.treeHead, head),
    );
    return this.#head;
  }

  async *pages(): AsyncGenerator<Page> {
    const read = async (sha256: string, index: number): Promise<Page> => {
      const [extents, entries] = await this.#readLines(sha256, tree.TREE_PATHS.page(index), tree.PAGE_BYTES_MAX);
      if (!Array.isArray(entries) || !entries.every(isEntry)) throw invalidTree(`page ${index} has a malformed entry`);
      return { index, extents: validate(tree.pageExtents, extents), entries };
    };
    yield* pMapIterable((await this.head()).pages, read, { concurrency: PAGES_AT_ONCE });
  }

  /** Hands over each chunk once, in order, and goes on after a break. `bytes` is valid only during the call. */
  async readChunks<Each extends Located>(
    page: number,
    wanted: Each[],
    signal: AbortSignal,
    take: (located: Each, bytes: Buffer) => void,
  ): Promise<void> {
    const buffer = Buffer.allocUnsafeSlow(tree.CHUNK_BYTES);
    let taken = 0;
    const download = async (ticketed: Client) => {
      const ranges = rangesOf(wanted.slice(taken)).map(([offset, length]) => `${offset}-${offset + length - 1}`);
      let filled = 0;
      for await (let piece of ticketed.with({ signal }).download(`${tree.TREE_PATHS.content(page)}?ranges=${ranges}`)) {
        for (let next = wanted[taken]; next && piece.length > 0; next = wanted[taken]) {
          const length = tree.chunkLengthOf(next.chunk);
          const part = piece.subarray(0, length - filled);
          buffer.set(part, filled);
          [piece, filled] = [piece.subarray(part.length), filled + part.length];
          if (filled < length) break;
          take(next, this.#verified(buffer.subarray(0, length), next.chunk[4]));
          [taken, filled] = [taken + 1, 0];
        }
      }
      if (taken < wanted.length) throw new RequestError(0, "unreachable", "the download ended early");
    };
    while (taken < wanted.length) {
      const takenBefore = taken;
      // Progress renews the client's patience.
      await this.#source.client.with({ signal }).retrying(() =>
        this.#withTicket(download).catch((error: unknown) => {
          if (taken === takenBefore || !isTransient(error)) throw error;
        }),
      );
    }
  }

  async #readLines(sha256: string, route: string, bytesMax: number): Promise<unknown[]> {
    const { client, manifestDirs } = this.#source;
    const download = async (ticketed: Client) => {
      const pieces = [];
      let length = 0;
      for await (const piece of ticketed.download(route)) {
        length += piece.length;
        if (length > bytesMax) throw invalidTree("its root or one of its pages is too large");
        pieces.push(piece);
      }
      return this.#verified(Buffer.concat(pieces), sha256);
    };
    const bytes = findSaved(manifestDirs, sha256) ?? (await client.retrying(() => this.#withTicket(download)));
    if (manifestDirs[0] !== undefined) saveManifestPart(manifestDirs[0], sha256, bytes);
    try {
      return `${bytes}`.split("\n", 2).map((line) => JSON.parse(line));
    } catch {
      throw invalidTree("its root or one of its pages is not JSON");
    }
  }

  /** A ticket is used until it is refused, since this machine's clock may be wrong. */
  async #withTicket<T>(work: (client: Client) => Promise<T>): Promise<T> {
    const isFresh = this.#ticket === undefined;
    this.#ticket ??= this.#source.newTicket();
    try {
      return await work(this.#source.client.with({ token: await this.#ticket }));
    } catch (error) {
      this.#ticket = undefined;
      if (isFresh || !hasStatus(error, 401)) throw error;
      return this.#withTicket(work);
    }
  }

  #verified(bytes: Buffer, sha256: string): Buffer {
    if (hash("sha256", bytes) === sha256) {
      this.#damagedTries = 0;
      return bytes;
    }
    if (++this.#damagedTries >= DAMAGED_TRIES_MAX) throw invalidTree("its bytes do not have their hashes");
    throw new RequestError(0, "damaged", "the data was damaged on its way");
  }
}

/** Adjacent chunks make one range. */
function rangesOf(wanted: Located[]): tree.Range[] {
  const ranges: tree.Range[] = [];
  for (const { chunk, start } of wanted) {
    const last = ranges.at(-1);
    if (last && last[0] + last[1] === start) last[1] += tree.chunkLengthOf(chunk);
    else ranges.push([start, tree.chunkLengthOf(chunk)]);
  }
  return ranges;
}

function findSaved(dirs: string[], sha256: string): Buffer | undefined {
  for (const file of dirs.map((dir) => path.join(dir, sha256))) {
    const bytes = fs.existsSync(file) && fs.readFileSync(file);
    if (bytes && hash("sha256", bytes) === sha256) return bytes;
    if (bytes) fs.rmSync(file, { force: true });
  }
  return undefined;
}

export function saveManifestPart(dir: string, sha256: string, bytes: Uint8Array): void {
  withoutDisk(() => {
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    fs.writeFileSync(path.join(dir, sha256), bytes, { flag: "wx" });
  });
}

/** By hand, since there may be millions. */
function isEntry(entry: unknown): entry is tree.TreeEntry {
  if (!Array.isArray(entry)) return false;
  const [kind, path, third, offset, sha256] = entry;
  const isBytes = (text: unknown) => typeof text === "string" && /^[^\0\u0100-\uffff]+$/.test(text);
  if (!isBytes(path)) return false;
  if (kind === "folder") return true;
  if (kind === "link") return isBytes(third);
  return (
    (kind === "file" || kind === "executable") &&
    Number.isSafeInteger(third) &&
    Number.isSafeInteger(offset) &&
    offset >= 0 &&
    offset < Math.max(third, 1) &&
    third >= 0 &&
    typeof sha256 === "string" &&
    /^[\da-f]{64}$/.test(sha256)
  );
}
