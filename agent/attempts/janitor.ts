import fs from "node:fs";
import path from "node:path";
import { discardIfEmpty, isInside, removeIfEmpty, removeTree, withoutDisk } from "../../src/node/files.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { fetchingDirOf } from "../checkpoints/folders.ts";
import type { DiskGauge } from "../machine/disk.ts";
import { removeSharedFolderIfEmpty } from "../machine/shared-dir.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { scratchDirOf } from "../prepare/folders.ts";
import type { Entry } from "./entry.ts";

const CLEAN_DELAY_MS = 1000;
/** The checkpoints of a job that has not succeeded are kept this long whatever their size, since a retry needs them. */
const RESUMABLE_MS = 7 * 24 * 3_600_000;
const RESUMABLE_SUFFIX = ".resumable";

interface Measure {
  bytes: number;
  inodes: number;
  changedAtMs: number;
}

/** Deletes the folders of finished jobs, oldest first, when they pass a size cap or the disk is too full for new jobs. */
export class Janitor {
  readonly #state: StateDir;
  readonly #disk: DiskGauge;
  readonly #keepBytes: number;
  readonly #inUse: () => Entry[];
  readonly #isBeingRead: (dir: string) => boolean;
  readonly #note: (message: string) => void;
  readonly #measured = new Map<string, Measure>();
  /** Checkpoint folders that a retry needs, whose marker a full disk has not yet allowed. */
  readonly #unmarked = new Set<string>();
  #cleaning = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    state: StateDir,
    disk: DiskGauge,
    keepMiB: number,
    inUse: () => Entry[],
    isBeingRead: (dir: string) => boolean,
    note: (message: string) => void,
  ) {
    this.#state = state;
    this.#disk = disk;
    this.#keepBytes = keepMiB * MIB;
    this.#inUse = inUse;
    this.#isBeingRead = isBeingRead;
    this.#note = note;
  }

  tidyAfter({ workDir, checkpointDir, order }: Entry, hasSucceeded: boolean): void {
    if ((order.image ?? order.spec?.deps) !== undefined)
      removeTree(scratchDirOf(this.#state, order.ref)).catch(() => {});
    let hasLeftovers = order.workdir === undefined && !discardIfEmpty(workDir);
    // A retry may make the checkpoint folder again at once, so only after a success can it go in the background.
    const dropIfEmpty = hasSucceeded && order.gang === null ? discardIfEmpty : removeIfEmpty;
    if (path.dirname(checkpointDir) !== this.#state.checkpoints) {
      // In a shared folder, another rank or a later attempt elsewhere may be about to write a checkpoint.
      if (hasSucceeded && order.gang === null) void removeSharedFolderIfEmpty(checkpointDir);
    } else if (!this.#isInUse(checkpointDir) && !dropIfEmpty(checkpointDir)) {
      hasLeftovers = true;
      this.#measured.delete(checkpointDir);
      this.#unmarked.delete(checkpointDir);
      if (hasSucceeded) fs.rmSync(checkpointDir + RESUMABLE_SUFFIX, { force: true });
      else this.#markResumable(checkpointDir);
    }
    if (hasLeftovers) this.cleanSoon();
  }

  cleanSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#cleaning = this.#cleaning
        .then(() => this.#clean())
        .catch((error) => this.#note(`cannot clean up: ${messageOf(error)}`));
    }, CLEAN_DELAY_MS).unref();
  }

  #markResumable(checkpointDir: string): void {
    this.#unmarked.add(checkpointDir);
    withoutDisk(() => {
      markResumable(checkpointDir);
      this.#unmarked.delete(checkpointDir);
    });
  }

  async #clean(): Promise<void> {
    const work = await this.#finishedIn(this.#state.work);
    const checkpoints = await this.#finishedIn(this.#state.checkpoints);
    const isLow = () => this.#disk.complaint() !== null;
    for (const { dir } of work) if (isLow()) await this.#remove(dir);
    // A finished job's checkpoints may be its result, so they go for room only if that would end the shortage.
    const { bytes, inodes } = this.#disk.shortfall();
    if (sumOf(checkpoints, "bytes") >= bytes && sumOf(checkpoints, "inodes") >= inodes)
      for (const { dir } of checkpoints) if (isLow()) await this.#remove(dir);

    const left = [...work, ...checkpoints].filter(({ dir }) => this.#measured.has(dir)).sort(byAge);
    let keptBytes = sumOf(left, "bytes");
    for (const { dir, bytes } of left) if (keptBytes > this.#keepBytes && (await this.#remove(dir))) keptBytes -= bytes;

    for (const dir of [...this.#unmarked]) this.#markResumable(dir);
    if (!isLow()) this.#state.replenishSpares();
  }

  /** The folders that may be deleted, oldest first. */
  async #finishedIn(parent: string): Promise<(Measure & { dir: string })[]> {
    const finished = [];
    for (const dir of fs.readdirSync(parent).map((name) => path.join(parent, name))) {
      if (dir.endsWith(RESUMABLE_SUFFIX) || this.#isKept(dir)) continue;
      const measure = this.#measured.get(dir) ?? (await measureTree(dir));
      this.#measured.set(dir, measure);
      finished.push({ dir, ...measure });
    }
    return finished.sort(byAge);
  }

  /** Resolves with false if a retry has begun to use the folder since it was measured. */
  async #remove(dir: string): Promise<boolean> {
    if (this.#isKept(dir)) return false;
    await this.#delete(dir).catch((error) => this.#note(`cannot remove ${dir}: ${messageOf(error)}`));
    return true;
  }

  async #delete(dir: string): Promise<void> {
    this.#measured.delete(dir);
    fs.rmSync(dir + RESUMABLE_SUFFIX, { force: true });
    // Moved first, so that a retry which begins now gets a new folder and not one that is being emptied.
    const doomed = path.join(this.#state.work, `${path.basename(dir, ".deleted")}.deleted`);
    // Moving a folder to another parent needs the right to write in it.
    if (fs.lstatSync(dir).isDirectory()) fs.chmodSync(dir, 0o700);
    fs.renameSync(dir, doomed);
    await removeTree(doomed);
  }

  #isInUse(dir: string): boolean {
    return this.#inUse().some((entry) =>
      [entry.workDir, entry.checkpointDir, fetchingDirOf(entry), scratchDirOf(this.#state, entry.order.ref)].some(
        (used) => isInside(dir, used),
      ),
    );
  }

  #isKept(dir: string): boolean {
    const marker = fs.statSync(dir + RESUMABLE_SUFFIX, { throwIfNoEntry: false });
    return (
      this.#isInUse(dir) ||
      this.#isBeingRead(dir) ||
      this.#unmarked.has(dir) ||
      (marker !== undefined && Date.now() - marker.mtimeMs < RESUMABLE_MS)
    );
  }
}

export function markResumable(dir: string): void {
  fs.closeSync(fs.openSync(dir + RESUMABLE_SUFFIX, "w"));
}

function byAge(a: Measure, b: Measure): number {
  return a.changedAtMs - b.changedAtMs;
}

function sumOf(measures: Measure[], field: "bytes" | "inodes"): number {
  return measures.reduce((sum, measure) => sum + measure[field], 0);
}

/** Never follows a link. Paths are bytes, since a name need not be UTF-8. */
async function measureTree(root: string): Promise<Measure> {
  const measure = { bytes: 0, inodes: 0, changedAtMs: 0 };
  const pending = [Buffer.from(root)];
  for (let file = pending.pop(); file !== undefined; file = pending.pop()) {
    const stat = await fs.promises.lstat(file).catch(() => undefined);
    if (!stat) continue;
    measure.bytes += stat.blocks * 512;
    measure.inodes++;
    measure.changedAtMs = Math.max(measure.changedAtMs, stat.ctimeMs);
    if (!stat.isDirectory()) continue;
    // A folder that its job closed to its own owner would otherwise count as empty.
    if ((stat.mode & 0o500) !== 0o500 && stat.uid === process.getuid?.())
      await fs.promises.chmod(file, stat.mode | 0o500).catch(() => {});
    for (const name of await fs.promises.readdir(file, "buffer").catch(() => []))
      pending.push(Buffer.concat([file, Buffer.from("/"), name]));
  }
  return measure;
}
