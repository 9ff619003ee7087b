// Stores a folder as a tree, and sends only the chunks that an earlier tree lacks.

import { hash } from "node:crypto";
import fs from "node:fs";
import { sleep } from "../../client/backoff.ts";
import { CHUNK_BYTES, type Chunk, type TreeEntry } from "../../protocol/data/tree.ts";
import { KIB } from "../../protocol/limits.ts";
import { limitHeapGrowth } from "../garbage.ts";
import { SetupError } from "../setup-error.ts";
import { Base, type BaseEntry } from "./base.ts";
import { Packer, type Place, type Store } from "./packer.ts";
import type { TreeReader } from "./reader.ts";
import { FolderDigest, NO_STAMP, Stamps, stampOf, unsteadyMsOf } from "./stamps.ts";
import { type Found, onDisk, Pauses, shown, toBytePath, walk } from "./walk.ts";

/** Each chunk that is taken from elsewhere costs a reader one more read of R2, so not all are worth it. */
const WORTH_A_READ_BYTES = KIB;
const REPEATS = { leastBytes: 256 * KIB, remembered: 100_000 };
/** A longer wait means that the file's server has a clock that runs ahead. */
const STEADY_WAIT_MS_MAX = 2000;

export interface Survey {
  files: number;
  bytes: number;
  /** About what its root and pages would take. */
  manifestBytes: number;
  digest: string;
  /** The first few sockets, pipes and devices, which a tree cannot hold. */
  leftOut: string[];
}

/** Reads no file's content. */
export function surveyFolder(dir: string): Survey {
  const survey = { files: 0, bytes: 0, manifestBytes: KIB, leftOut: [] as string[] };
  const digest = new FolderDigest();
  for (const found of walk(toBytePath(dir))) {
    const { path, stat } = found;
    const size = stat.isFile() ? stat.size : 0;
    digest.add(found);
    survey.bytes += size;
    survey.manifestBytes += (path.length + 120) * (1 + Math.floor(size / CHUNK_BYTES));
    if (stat.isFile() || stat.isSymbolicLink()) survey.files++;
    else if (!stat.isDirectory() && survey.leftOut.length < 3) survey.leftOut.push(shown(path));
  }
  return { ...survey, digest: digest.finish() };
}

export interface PushOptions {
  /** Is given every object of the tree but the base's packs, whether or not it is stored already. */
  store: Store;
  /** A tree of the same owner. */
  base?: TreeReader;
  /** From the last push of this folder. They count only if they are the base's. */
  stamps?: Stamps;
  onProgress?(doneBytes: number): void;
}

/** Resolves with the stamps of the new tree, which is the base if the folder holds just what the base does. */
export async function pushTree(dir: string, options: PushOptions): Promise<Stamps> {
  limitHeapGrowth();
  await using packer = new Packer(options.store);
  return await new Push(toBytePath(dir), packer, options).run();
}

class Push {
  readonly #root: string;
  readonly #packer: Packer;
  readonly #options: PushOptions;
  readonly #base: Base | undefined;
  readonly #oldStamps: Stamps | undefined;
  readonly #stamps = new Stamps();
  readonly #pauses = new Pauses();
  /** This push's own large chunks. */
  readonly #packed = new Map<string, Place>();
  #entries = 0;
  #doneBytes = 0;
  #isAsBase = true;
  #isAllSteady = true;

  constructor(root: string, packer: Packer, options: PushOptions) {
    this.#root = root;
    this.#packer = packer;
    this.#options = options;
    this.#base = options.base && new Base(options.base);
    this.#oldStamps = options.stamps?.tree === options.base?.sha256 ? options.stamps : undefined;
  }

  async run(): Promise<Stamps> {
    const digest = new FolderDigest();
    for (const found of walk(this.#root)) {
      const { path, stat } = found;
      digest.add(found);
      if (stat.isFile()) {
        await this.#addFile(found);
      } else if (stat.isDirectory() || stat.isSymbolicLink()) {
        const target = stat.isSymbolicLink() && fs.readlinkSync(onDisk(`${this.#root}/${path}`), "latin1");
        await this.#makeRoom(0);
        this.#add(target ? ["link", path, target] : ["folder", path], await this.#base?.at(path, 0), NO_STAMP);
      }
    }
    const written = await this.#packer.finish();
    const { base } = this.#options;
    // Another client may have cut the same entries into other pages.
    this.#stamps.tree = base && this.#isAsBase && !(await this.#base?.next()) ? base.sha256 : written;
    if (this.#isAllSteady) this.#stamps.digest = digest.finish();
    return this.#stamps;
  }

  async #addFile({ path, stat }: Found): Promise<void> {
    const unsteadyMs = unsteadyMsOf(stat);
    const isSteady = unsteadyMs <= STEADY_WAIT_MS_MAX;
    if (isSteady && unsteadyMs > 0) await sleep(unsteadyMs);
    this.#isAllSteady &&= isSteady;
    const kind = stat.mode & 0o100 ? "executable" : "file";
    for (let offset = 0; offset === 0 || offset < stat.size; offset += CHUNK_BYTES) {
      const length = Math.min(CHUNK_BYTES, stat.size - offset);
      const old = await this.#base?.at(path, offset);
      const isUntouched = old?.entry[2] === stat.size && this.#oldStamps?.matches(old.ordinal, stat);
      await this.#makeRoom(length);
      const sha256 = (isUntouched && old.entry[4]) || hash("sha256", this.#read(path, stat, offset, length));
      const place = old?.entry[4] === sha256 ? old.place : await this.#findPlace(sha256, length);
      const chunk: Chunk = [kind, path, stat.size, offset, sha256];
      this.#add(chunk, old, isSteady ? stampOf(stat) : NO_STAMP, place);
      this.#doneBytes += length;
    }
  }

  async #makeRoom(length: number): Promise<void> {
    if (this.#packer.needsFlush(length)) await this.#packer.flush();
    if (!this.#pauses.isDue) return;
    this.#options.onProgress?.(this.#doneBytes);
    await this.#pauses.take();
  }

  /** Reads into the packer's space, and refuses a file that is not as the walk found it. */
  #read(path: string, stat: fs.Stats, offset: number, length: number): Buffer {
    const space = this.#packer.spaceFor(length);
    if (length === 0) return space;
    const file = fs.openSync(onDisk(`${this.#root}/${path}`), fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    try {
      let filled = 0;
      for (let count = 1; count > 0 && filled < length; filled += count)
        count = fs.readSync(file, space, filled, length - filled, offset + filled);
      const now = fs.fstatSync(file);
      const isSame = now.size === stat.size && now.mtimeMs === stat.mtimeMs && now.ctimeMs === stat.ctimeMs;
      if (filled === length && isSame) return space;
      throw new SetupError(`${shown(path)} changed while it was being read; push again once nothing writes to it`);
    } finally {
      fs.closeSync(file);
    }
  }

  /** For the chunk that has just been read. */
  async #findPlace(sha256: string, length: number): Promise<Place | undefined> {
    if (length === 0) return undefined;
    const known = this.#packed.get(sha256) ?? (await this.#base?.find(sha256));
    if (known && (length >= WORTH_A_READ_BYTES || this.#packer.hasRoomFor(known))) return known;
    const place = this.#packer.keep(length);
    if (length >= REPEATS.leastBytes && this.#packed.size < REPEATS.remembered) this.#packed.set(sha256, place);
    return place;
  }

  #add(entry: TreeEntry, old: BaseEntry | undefined, stamp: number[], place?: Place): void {
    this.#isAsBase &&= old?.ordinal === this.#entries && entry.every((field, index) => field === old.entry[index]);
    this.#entries++;
    this.#stamps.add(stamp);
    this.#packer.add(entry, place);
  }
}
