// The environments that this worker has built.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { readIfExists, readRecord, removeTree, withoutDisk, writeRecord } from "../../../src/node/files.ts";
import { CACHE_KEYS_MAX, MIB } from "../../../src/protocol/limits.ts";
import type { StateDir } from "../../machine/state-dir.ts";
import { SingleFlight, type Waiter } from "../single-flight.ts";

const BYTES_MAX = 50 * 1024 * MIB;
/** The rest of what a worker may report is for inputs. */
const KEYS_MAX = CACHE_KEYS_MAX / 4;
const RECORD_SUFFIX = ".json";
/** In an attempt's folder, it names the build that the attempt makes or uses. So a restarted agent knows too. */
const PIN_FILE = "build";

export interface Build {
  dir: string;
  bytes: number;
  /** Changes when a package is installed or removed. */
  fingerprint: string;
  /** Shell text, with the paths of the copy that the build ran in. */
  activation: string;
  /** The projects that each job must install for itself, such as those with a compiled extension. */
  perJob: string[];
  /** Reported to the scheduler while the build is here. People who share a build have one each. */
  cacheKeys?: string[];
}

/**
 * An environment has its own path written all over it, so it is built in place, in a folder that is never used twice.
 * It counts as whole once the record for its key names that folder.
 */
export class Builds {
  onKeysChange = () => {};
  readonly #state: StateDir;
  readonly #isDiskLow: () => boolean;
  readonly #bytesMax: number;
  readonly #flights = new SingleFlight();
  #keys: string[] | undefined;
  #evicting: Promise<void> | undefined;

  constructor(state: StateDir, isDiskLow: () => boolean, bytesMax = BYTES_MAX) {
    this.#state = state;
    this.#isDiskLow = isDiskLow;
    this.#bytesMax = bytesMax;
  }

  /** Gives the build, which stays as long as the attempt's folder. If it is absent, one caller's `make` serves all. */
  async pin(
    key: string,
    attemptDir: string,
    waiter: Waiter,
    make: (dir: string, leader: Waiter) => Promise<Build>,
  ): Promise<Build> {
    const record = this.#recordOf(key);
    const pin = (dir: string) => fs.writeFileSync(path.join(attemptDir, PIN_FILE), dir);
    for (;;) {
      const build = readRecord<Build>(record);
      if (build) {
        pin(build.dir);
        fs.utimesSync(record, new Date(), new Date());
        return build;
      }
      await this.#flights.run(key, waiter, async (leader) => {
        const dir = path.join(this.#state.environments, randomBytes(6).toString("hex"));
        pin(dir);
        try {
          writeRecord(record, await make(dir, leader));
        } catch (error) {
          fs.rmSync(path.join(attemptDir, PIN_FILE));
          throw error;
        } finally {
          void this.evict();
        }
      });
    }
  }

  /** Of the builds that were used last, and sorted, since each change is a report. */
  keys(): string[] {
    this.#keys ??= [
      ...new Set(
        this.#readWhole()
          .flatMap(({ cacheKeys = [] }) => cacheKeys)
          .reverse(),
      ),
    ]
      .slice(0, KEYS_MAX)
      .sort();
    return this.#keys;
  }

  /** Has the build reported under this cache key too. */
  advertise(key: string, cacheKey: string): void {
    const build = readRecord<Build>(this.#recordOf(key));
    if (!build || (this.keys().includes(cacheKey) && build.cacheKeys?.includes(cacheKey))) return;
    const cacheKeys = [...new Set(build.cacheKeys).add(cacheKey)];
    withoutDisk(() => writeRecord(this.#recordOf(key), { ...build, cacheKeys }));
    this.#noteChange();
  }

  /** No later job gets this build. Its folder goes when no attempt uses it. */
  discard(key: string, { dir }: Build): void {
    if (readRecord<Build>(this.#recordOf(key))?.dir === dir) fs.rmSync(this.#recordOf(key));
    this.#noteChange();
  }

  /** Deletes what is half made or discarded. Then the least recently used, while there is too much or the disk is low. */
  evict(): Promise<void> {
    this.#evicting ??= this.#evictAll()
      .catch(() => {})
      .finally(() => (this.#evicting = undefined));
    return this.#evicting;
  }

  async #evictAll(): Promise<void> {
    const tried = new Set<string>();
    for (let dir = this.#giveUpOne(tried); dir; dir = this.#giveUpOne(tried)) {
      tried.add(dir);
      this.#noteChange();
      await removeTree(dir).catch(() => {});
    }
  }

  /** Synchronous, so that no attempt can pin the build between the choice and the removal of its record. */
  #giveUpOne(tried: Set<string>): string | undefined {
    const { attempts, environments } = this.#state;
    const files = fs.readdirSync(environments).map((name) => path.join(environments, name));
    if (files.length === 0) return undefined;
    const pinned = new Set(fs.readdirSync(attempts).map((name) => readIfExists(path.join(attempts, name, PIN_FILE))));
    const whole = this.#readWhole();
    const kept = new Set([...pinned, ...tried, ...whole.flatMap(({ record, dir }) => [record, dir])]);
    const stray = files.find((file) => !kept.has(file));
    if (stray) return stray;
    if (whole.reduce((sum, { bytes = 0 }) => sum + bytes, 0) <= this.#bytesMax && !this.#isDiskLow()) return undefined;
    const oldest = whole.find(({ dir }) => dir !== undefined && !pinned.has(dir));
    if (oldest) fs.rmSync(oldest.record);
    return oldest?.dir;
  }

  /** Least recently used first. */
  #readWhole(): (Partial<Build> & { record: string })[] {
    const { environments } = this.#state;
    return fs
      .readdirSync(environments)
      .filter((name) => name.endsWith(RECORD_SUFFIX))
      .map((name) => path.join(environments, name))
      .map((record) => ({ record, usedAtMs: fs.statSync(record).mtimeMs, ...readRecord<Build>(record) }))
      .sort((a, b) => a.usedAtMs - b.usedAtMs);
  }

  #noteChange(): void {
    this.#keys = undefined;
    this.onKeysChange();
  }

  #recordOf(key: string): string {
    return path.join(this.#state.environments, key + RECORD_SUFFIX);
  }
}
