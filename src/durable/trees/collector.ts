// Deletes the objects that no kept tree uses and no open push has uploaded: one owner at a time, a little at each alarm.
// Its progress is in memory only. A collection that is cut short begins again, and is safe to repeat.

import type { TreeHead } from "../../protocol/data/tree.ts";
import type { Files, StoredFile } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import { objectFolderOf } from "../storage/file-paths.ts";

export const COLLECTION_RETRY_MS = 600_000;
/** Each is one call to R2, or two. */
const TURNS_PER_ALARM = 50;

type Cluster = Parts<"stores" | "step">;
type RunStep = <T>(work: (cluster: Cluster) => T) => T;

export class Collector {
  readonly #files: Files;
  readonly #step: RunStep;
  #collection: AsyncGenerator<void> | undefined;

  constructor(files: Files, step: RunStep) {
    this.#files = files;
    this.#step = step;
  }

  /** Call in an alarm's step. Returns whether there is a collection to `advance` after it. */
  plan({ stores: { trees }, step }: Cluster): boolean {
    const owner = this.#collection ? undefined : trees.findDue(step.nowMs);
    if (owner !== undefined) {
      const store = trees.objectsOf(owner);
      const pushes = store.pushes.filter(({ lapsesAtMs }) => lapsesAtMs > step.nowMs);
      for (const { tree, lapsesAtMs } of store.pushes)
        if (tree && lapsesAtMs <= step.nowMs) trees.countHolder({ owner, sha256: tree }, -1);
      trees.save({ ...store, pushes, isDeleting: false });
      trees.rescheduleCollection(owner, step.nowMs + COLLECTION_RETRY_MS);
      this.#collection = this.#collect(owner, pushes.length === 0 ? store.bytes : undefined);
    }
    return this.#collection !== undefined;
  }

  /** Resolves with whether more is left to do. */
  async advance(): Promise<boolean> {
    for (let turns = 0; this.#collection && turns < TURNS_PER_ALARM; turns++) {
      const turn = await this.#collection.next().catch((error: unknown) => console.error(error));
      if (!turn || turn.done) this.#collection = undefined;
    }
    return this.#collection !== undefined;
  }

  /** `countedBytes` is the owner's count at the start, if no push could change it. The listing then corrects it. */
  async *#collect(owner: string, countedBytes: number | undefined): AsyncGenerator<void> {
    const marks = new Marks(this.#files, objectFolderOf(owner));
    let [listedBytes, freedBytes] = [0, 0];
    let cursor: string | undefined;
    do {
      const page = await this.#files.describe(marks.folder, cursor);
      listedBytes += bytesOf(page.files);
      freedBytes += yield* this.#deleteUnused(owner, page.files, marks);
      cursor = page.cursor;
      yield;
    } while (cursor !== undefined);

    this.#step(({ stores: { trees }, step }) => {
      const store = trees.objectsOf(owner);
      if (store.pushes.length === 0 && store.bytes + freedBytes === countedBytes)
        trees.save({ ...store, bytes: listedBytes - freedBytes });
      // It is due again at once if a tree has lost its last holder meanwhile.
      if (trees.collectionDueMs(owner) > step.nowMs)
        trees.rescheduleCollection(owner, Math.min(...store.pushes.map(({ lapsesAtMs }) => lapsesAtMs)));
    });
  }

  /** Returns the bytes that it freed. */
  async *#deleteUnused(owner: string, listed: StoredFile[], marks: Marks): AsyncGenerator<void, number> {
    for (;;) {
      // One step finds that every kept tree is marked, and stops any other from being kept until the deletion is over.
      const { unmarked, unused } = this.#step(({ stores: { trees } }) => {
        const store = trees.objectsOf(owner);
        const unused = listed.filter(({ name, tag }) => !marks.has(name) && !store.pushes.some(({ id }) => id === tag));
        const unmarked = unused.length > 0 ? trees.keptBy(owner).filter((root) => !marks.roots.has(root)) : [];
        if (unused.length > 0 && unmarked.length === 0)
          trees.save({ ...store, deletions: store.deletions + 1, isDeleting: true });
        return { unmarked, unused };
      });
      if (unused.length === 0) return 0;
      if (unmarked.length === 0) return this.#delete(owner, unused);
      for (const root of unmarked) yield await marks.addTree(root);
    }
  }

  async #delete(owner: string, unused: StoredFile[]): Promise<number> {
    let freedBytes = 0;
    try {
      await this.#files.delete(unused.map(({ name }) => objectFolderOf(owner) + name));
      freedBytes = bytesOf(unused);
      return freedBytes;
    } finally {
      this.#step(({ stores: { trees } }) => {
        const store = trees.objectsOf(owner);
        trees.save({ ...store, bytes: Math.max(0, store.bytes - freedBytes), isDeleting: false });
      });
    }
  }
}

/** The objects that trees use. Hashes are cut to a number to save memory: a clash only keeps an object too many. */
class Marks {
  readonly roots = new Set<string>();
  readonly folder: string;
  readonly #files: Files;
  readonly #used = new Set<number>();

  constructor(files: Files, folder: string) {
    this.#files = files;
    this.folder = folder;
  }

  has(sha256: string): boolean {
    return this.#used.has(shorten(sha256));
  }

  async addTree(root: string): Promise<void> {
    const text = await this.#files.get(this.folder + root);
    const [head = '{"pages":[]}', packs = "[]"] = text?.split("\n") ?? [];
    for (const sha256 of [root, ...(JSON.parse(head) as TreeHead).pages, ...(JSON.parse(packs) as string[])])
      this.#used.add(shorten(sha256));
    this.roots.add(root);
  }
}

function shorten(sha256: string): number {
  return Number.parseInt(sha256.slice(0, 13), 16);
}

function bytesOf(files: StoredFile[]): number {
  return files.reduce((sum, { bytes }) => sum + bytes, 0);
}
