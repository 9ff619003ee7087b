// The trees that this worker keeps for jobs. Each copy is a folder in the state folder:
//   record.json, manifest/   what it is; only the agent can read them
//   partial/                 unfinished downloads of other jobs' outputs
//   gate/files               the tree, read-only. Where only one account may read it, that account owns `gate`
//   seal                     made after the last write, so that any later change has a later ctime

import { hash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { sleep } from "../../src/client/backoff.ts";
import { hasCode, readRecord, removeTree, withoutDisk, writeRecord } from "../../src/node/files.ts";
import { BOOT_ID, sinceBootMs } from "../../src/node/processes.ts";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import type { TreeSource } from "../../src/node/trees/reader.ts";
import type { TreeName } from "../../src/protocol/data/tree.ts";
import { formatBytes, messageOf } from "../../src/protocol/format.ts";
import { CACHE_KEYS_MAX } from "../../src/protocol/limits.ts";
import type { Account } from "../machine/account.ts";
import type { DiskGauge } from "../machine/disk.ts";
import { SingleFlight, type Waiter } from "../prepare/single-flight.ts";
import { runTool } from "../prepare/tool.ts";

/** Far longer than a kernel keeps written data from the disk. */
const FLUSHED_AFTER_MS = 5 * 60_000;
/** About what a file takes besides its bytes: the rest of its last block, and its entry in the manifest. */
const FILE_OVERHEAD_BYTES = 4096;
/**
 * Why a disk refuses a name: it is too long, it is not UTF-8 (on a Mac), it differs from another only in case,
 * or it is a file in one rank's outputs and a folder in another's.
 */
const NAME_ERRORS = ["ENAMETOOLONG", "EILSEQ", "EEXIST", "EISDIR"];
/** Each job of a sweep may have a small input of its own, and every report and eviction goes through all copies. */
const COPIES_MAX = 1000;
const DOOMED_SUFFIX = ".deleted";

/** What a source that is no stored tree is given to write its files. */
export interface Filling extends Waiter {
  /** It may hold part of the files, or files that a job has changed. */
  dir: string;
  /** For unfinished downloads. Only the agent can read it. */
  scratchDir: string;
  /** Call before writing more. Throws if the disk has no room. */
  reserve(more: { files: number; bytes: number }): Promise<void>;
}

export interface Wanted {
  /** For what is no stored tree, `sha256` is any text that identifies the files. */
  tree: TreeName;
  /** Trees of one owner and family, such as a dataset's versions, are made from each other's chunks. */
  family: string;
  /** For progress and errors. */
  label: string;
  /** Reported to the scheduler while the tree is here. */
  keys: string[];
  /** Absent if every job on this worker may read it. */
  onlyFor: Account | undefined;
  source: StoredSource | ((filling: Filling) => Promise<void>);
}

type StoredSource = Pick<TreeSource, "client" | "newTicket">;

interface Copy extends Pick<Wanted, "tree" | "family" | "keys"> {
  bytes: number;
  usedAtMs: number;
  /** Set once it is whole. A power cut soon after that could have lost some of it. */
  sealed?: { bootId: string; atMs: number; isFlushed: boolean };
}

export interface TreeCacheOptions {
  bytesMax: number;
  disk: DiskGauge;
  /** The `sha256` of each tree of the attempts that have not ended, those that an earlier agent started included. */
  inUse(): string[];
  onKeysChange(): void;
}

export class TreeCache {
  readonly #dir: string;
  readonly #options: TreeCacheOptions;
  readonly #copies = new Map<string, Copy>();
  readonly #flights = new SingleFlight();
  /** By copy: the number of the latest request that had arrived when its last good check began. */
  readonly #checkedFor = new Map<string, number>();
  #requests = 0;
  #evicting = Promise.resolve();

  constructor(dir: string, options: TreeCacheOptions) {
    this.#dir = dir;
    this.#options = options;
    for (const name of fs.existsSync(dir) ? fs.readdirSync(dir) : []) {
      const copy = name.endsWith(DOOMED_SUFFIX) ? undefined : readRecord<Copy>(this.#pathOf(name, "record.json"));
      if (copy) this.#copies.set(name, copy);
      else this.#evicting = this.#evicting.then(() => removeTree(this.#pathOf(name))).catch(() => {});
    }
  }

  /** The cache keys to report: `others`, and the largest copies'. They are sorted, since any change sends a report. */
  keys(others: string[]): string[] | undefined {
    const largest = [...this.#copies.values()].sort((a, b) => b.bytes - a.bytes);
    const keys = [...new Set([...others, ...largest.flatMap((copy) => copy.keys)])].slice(0, CACHE_KEYS_MAX).sort();
    return keys.length > 0 ? keys : undefined;
  }

  /** Resolves with a folder that holds just what was stored, whatever earlier jobs did to it. */
  async provide(wanted: Wanted, waiter: Waiter): Promise<string> {
    const { tree, onlyFor } = wanted;
    // With the owner, so that a tree's hash alone never gives a job another person's copy.
    const name = hash("sha256", JSON.stringify([tree.owner, tree.sha256, onlyFor?.uid])).slice(0, 32);
    const request = ++this.#requests;
    // A check that was already under way may have missed what the last job did.
    while ((this.#checkedFor.get(name) ?? 0) < request) {
      await this.#flights.run(name, waiter, async (leader) => {
        const latest = this.#requests;
        if (!(await this.#isIntact(name, leader.signal))) await this.#fill(name, wanted, leader);
        this.#checkedFor.set(name, latest);
      });
    }
    this.#noteUse(name);
    return this.#pathOf(name, "gate", "files");
  }

  /** Deletes copies that are not in use, least recently used first, while the cache is too large or the disk is low. */
  evict(bytesToCome = 0): Promise<void> {
    const { bytesMax, disk, inUse } = this.#options;
    const isShort = () => {
      const { bytes, inodes } = disk.shortfall();
      const keptBytes = [...this.#copies.values()].reduce((sum, copy) => sum + copy.bytes, 0);
      return keptBytes > bytesMax || this.#copies.size > COPIES_MAX || bytes + bytesToCome > 0 || inodes > 0;
    };
    const evict = async () => {
      for (const [name, { tree }] of [...this.#copies].sort(([, a], [, b]) => a.usedAtMs - b.usedAtMs)) {
        if (!isShort()) return;
        if (!inUse().includes(tree.sha256)) await this.#remove(name);
      }
    };
    this.#evicting = this.#evicting.then(evict).catch(() => {});
    return this.#evicting;
  }

  /** No program can change a file or a folder without moving its ctime. `find` is twice as fast at this as Node. */
  async #isIntact(name: string, signal: AbortSignal): Promise<boolean> {
    const sealed = this.#copies.get(name)?.sealed;
    if (!sealed || !(sealed.isFlushed || sealed.bootId === BOOT_ID)) return false;
    const argv = ["find", this.#pathOf(name, "gate"), "-cnewer", this.#pathOf(name, "seal"), "-print", "-quit"];
    const { isOk, stdout } = await runTool({ argv, account: undefined, env: { PATH: SYSTEM_PATH }, signal });
    return isOk && stdout === "";
  }

  /** Makes a copy, goes on with one, or mends one. Whatever is there already is kept only if it has the right hash. */
  async #fill(name: string, wanted: Wanted, waiter: Waiter): Promise<void> {
    const { source, label } = wanted;
    const copy = await (typeof source === "function"
      ? this.#fillWith(name, wanted, source, waiter)
      : this.#fetch(name, wanted, source, waiter)
    ).catch((error: unknown) => {
      // A system error would count against this worker, so a bad name is thrown as a plain one.
      if (!NAME_ERRORS.some((code) => hasCode(error, code))) throw error;
      throw new Error(`${label} has a name that this disk cannot hold: ${messageOf(error).slice(0, 300)}`);
    });
    await this.#seal(name, wanted.onlyFor);
    this.#save(name, { ...copy, sealed: { bootId: BOOT_ID, atMs: sinceBootMs(), isFlushed: false } });
    void this.evict();
  }

  async #fillWith(name: string, wanted: Wanted, fill: (filling: Filling) => Promise<void>, waiter: Waiter) {
    const { tree, family, keys, label } = wanted;
    const reservedBytes = this.#copies.get(name)?.bytes ?? 0;
    const copy = { tree, family, keys, bytes: 0, usedAtMs: Date.now() };
    const reserve: Filling["reserve"] = async ({ files, bytes }) => {
      const more = bytes + files * FILE_OVERHEAD_BYTES;
      copy.bytes += more;
      if (copy.bytes > reservedBytes) await this.#requireRoom(name, label, more);
      this.#save(name, { ...copy, bytes: Math.max(copy.bytes, reservedBytes) });
    };
    await this.#openGate(name);
    const scratchDir = this.#pathOf(name, "partial");
    fs.mkdirSync(scratchDir, { recursive: true, mode: 0o700 });
    await fill({ ...waiter, dir: this.#pathOf(name, "gate", "files"), scratchDir, reserve });
    this.#options.onKeysChange();
    return copy;
  }

  async #fetch(name: string, wanted: Wanted, source: StoredSource, { signal, progress }: Waiter): Promise<Copy> {
    const { TreeReader } = await import("../../src/node/trees/reader.ts");
    const { fetchTree } = await import("../../src/node/trees/fetch.ts");
    const { tree, family, keys, label } = wanted;
    const client = source.client.with({ signal });
    const readerOf = (sha256: string, ...names: string[]) =>
      new TreeReader({
        ...source,
        client,
        sha256,
        manifestDirs: names.map((each) => this.#pathOf(each, "manifest")),
      });
    const [similarName, similarCopy] = this.#findSimilar(name, wanted) ?? [];
    await this.#openGate(name);
    const reader = readerOf(tree.sha256, name, ...(similarName ? [similarName] : []));
    const head = await reader.head();
    const isNew = !this.#copies.has(name);
    const copy = { tree, family, keys, bytes: head.bytes + head.files * FILE_OVERHEAD_BYTES, usedAtMs: Date.now() };
    if (isNew) await this.#requireRoom(name, label, copy.bytes);
    this.#save(name, copy);
    this.#options.onKeysChange();

    await fetchTree(reader, this.#pathOf(name, "gate", "files"), {
      isCache: true,
      similar:
        similarName && similarCopy && this.#copies.has(similarName)
          ? { reader: readerOf(similarCopy.tree.sha256, similarName), dir: this.#pathOf(similarName, "gate", "files") }
          : undefined,
      signal,
      onProgress: (done, total) => progress(`fetching ${label}: ${formatBytes(done)} of ${formatBytes(total)}`),
    });
    return copy;
  }

  #findSimilar(name: string, { tree, family }: Wanted): [string, Copy] | undefined {
    return [...this.#copies]
      .filter(
        ([other, copy]) => other !== name && copy.sealed && copy.family === family && copy.tree.owner === tree.owner,
      )
      .sort(([, a], [, b]) => b.usedAtMs - a.usedAtMs)[0];
  }

  /** Makes `gate` a folder that only the agent can write in, and that holds nothing but folders. */
  async #openGate(name: string): Promise<void> {
    const [gate, files] = [this.#pathOf(name, "gate"), this.#pathOf(name, "gate", "files")];
    const statOf = (file: string) => fs.lstatSync(file, { throwIfNoEntry: false });
    const gateStat = statOf(gate);
    // An account that owns the gate could have put its own folder there, and could plant links while the agent writes.
    if (gateStat && !(gateStat.isDirectory() && gateStat.uid === process.getuid?.())) await removeTree(gate);
    else if (gateStat) fs.chmodSync(gate, (gateStat.mode & 0o055) | 0o700);
    fs.mkdirSync(gate, { recursive: true, mode: 0o700 });
    for (const dir of [this.#dir, this.#pathOf(name)]) fs.chmodSync(dir, 0o711);
    if (statOf(files)?.isDirectory() === false) fs.rmSync(files);
  }

  async #requireRoom(name: string, label: string, bytes: number): Promise<void> {
    const { disk } = this.#options;
    const evictable = [...this.#copies.values()].reduce((sum, copy) => sum + copy.bytes, 0);
    if (disk.shortfall().bytes + bytes <= evictable) await this.evict(bytes);
    const lacking = disk.shortfall().bytes + bytes;
    if (lacking <= 0) return;
    this.#copies.delete(name);
    await removeTree(this.#pathOf(name));
    throw new Error(`${label} takes ${formatBytes(bytes)}, and the disk has ${formatBytes(lacking)} too little room`);
  }

  async #seal(name: string, onlyFor: Account | undefined): Promise<void> {
    const [gate, seal] = [this.#pathOf(name, "gate"), this.#pathOf(name, "seal")];
    fs.chmodSync(gate, onlyFor ? 0o500 : 0o555);
    if (onlyFor) fs.lchownSync(gate, onlyFor.uid, onlyFor.gid);
    const touch = (file: string) => {
      fs.writeFileSync(file, "\n");
      return fs.statSync(file, { bigint: true }).mtimeNs;
    };
    // The file system's clock moves in ticks, and a change within the seal's own tick would not show.
    for (const sealedAt = touch(seal); touch(`${seal}.after`) === sealedAt; ) await sleep(2);
  }

  #noteUse(name: string): void {
    const copy = this.#copies.get(name);
    if (!copy?.sealed) return;
    const isFlushed = copy.sealed.isFlushed || sinceBootMs() - copy.sealed.atMs > FLUSHED_AFTER_MS;
    withoutDisk(() =>
      this.#save(name, { ...copy, usedAtMs: Date.now(), sealed: copy.sealed && { ...copy.sealed, isFlushed } }),
    );
  }

  #save(name: string, copy: Copy): void {
    this.#copies.set(name, copy);
    writeRecord(this.#pathOf(name, "record.json"), copy);
  }

  /** Moved first, so that a job which wants the tree now gets a new folder and not one that is being emptied. */
  async #remove(name: string): Promise<void> {
    this.#copies.delete(name);
    this.#checkedFor.delete(name);
    this.#options.onKeysChange();
    const doomed = this.#pathOf(`${name}-${++this.#requests}${DOOMED_SUFFIX}`);
    fs.renameSync(this.#pathOf(name), doomed);
    await removeTree(doomed);
  }

  #pathOf(name: string, ...parts: string[]): string {
    return path.join(this.#dir, name, ...parts);
  }
}
