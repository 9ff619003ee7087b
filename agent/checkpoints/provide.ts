// Puts in an attempt's checkpoint folder the newest checkpoints that can be had.

import fs from "node:fs";
import path from "node:path";
import { unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { isEmptyOrAbsent, removeTree } from "../../src/node/files.ts";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import type { CheckpointPlan, CheckpointSource } from "../../src/protocol/checkpoints.ts";
import type { Entry } from "../attempts/entry.ts";
import { markResumable } from "../attempts/janitor.ts";
import { appendNotice } from "../logs/attempt-log.ts";
import type { Account } from "../machine/account.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { makeOwnFolder } from "../prepare/folders.ts";
import type { Waiter } from "../prepare/single-flight.ts";
import { runTool, ToolFailure } from "../prepare/tool.ts";
import { copyFrom, fetchFromHolder, Unobtainable } from "./fetch.ts";
import { fetchingDirOf, localFolderOf, setAsideDirOf } from "./folders.ts";
import type { CheckpointHolder } from "./holder.ts";

const DISCARD = '[ ! -e "$fetching" ] || { chmod -R u+rwX "$fetching"; rm -rf "$fetching"; }';
const DISCARD_MS_MAX = 10_000;

export interface Providing {
  entry: Entry;
  attemptDir: string;
  state: StateDir;
  client: Client;
  holder: CheckpointHolder;
  account: Account | undefined;
  waiter: Waiter;
  connectedForMs(): number;
}

export async function provideCheckpoints(
  { sources, workerId, resumed }: CheckpointPlan,
  providing: Providing,
): Promise<void> {
  const { entry, attemptDir, state, client, holder, account, waiter, connectedForMs } = providing;
  const { ref, gang } = entry.order;
  const isShared = path.dirname(entry.checkpointDir) !== state.checkpoints;
  const folder = isShared ? new SharedFolder(providing) : new LocalFolder(providing);
  const isInPlace = (source: CheckpointSource) =>
    source.jobId === ref.jobId &&
    (source.isShared
      ? isShared && source.clusterId === entry.order.clusterId
      : source.workerId === workerId &&
        localFolderOf(state.checkpoints, source, gang !== null) === entry.checkpointDir);
  // What another rank has left here is never this rank's to start from.
  if (gang && folder instanceof LocalFolder && !sources.some(isInPlace)) folder.setAside();

  /** Resolves with whether the source has any files. */
  const obtain = async (source: CheckpointSource, index: number, mustWait: boolean) => {
    if (isInPlace(source)) return folder.hasFiles();
    try {
      const fetch = { source, account, waiter, connectedForMs, makeFolder: () => folder.beginCopy() };
      const isNear = source.isShared ? holder.hasSharedDir : source.workerId === workerId;
      const whose = source.jobId === ref.jobId ? entry.order : (resumed ?? entry.order);
      const isFound = isNear
        ? await copyFrom(() => holder.pack({ source, isGang: gang !== null, ...whose }), fetch)
        : await fetchFromHolder(client, { ...ref, source: index }, mustWait, fetch);
      if (isFound) await folder.finishCopy();
      return isFound;
    } finally {
      await folder.discardCopy();
    }
  };

  const misses: string[] = [];
  const report = (outcome: string) => {
    if (misses.length > 0) appendNotice(attemptDir, `${misses.join("; ")}. This attempt starts ${outcome}`);
  };
  for (const [index, source] of sources.entries()) {
    const { jobId, attempt, workerName } = source;
    const isResumed = jobId !== ref.jobId;
    try {
      if (await obtain(source, index, isResumed))
        return report(`from older ones, which attempt ${attempt} of job ${jobId} left on ${workerName}`);
      if (source.isCertain) throw new Unobtainable(`the checkpoints of job ${jobId} have gone from ${workerName}`);
    } catch (error) {
      if (isResumed || !(error instanceof Unobtainable)) throw error;
      misses.push(error.message);
    }
  }
  const last = sources.at(-1);
  // In many gangs only rank 0 saves anything.
  if (last && last.jobId !== ref.jobId && !gang?.rank)
    throw new Error(`job ${last.jobId} left no checkpoints on ${last.workerName}, or they have gone`);
  report("without them");
}

/** A copy is made beside the folder, and takes its place only once it is whole. */
interface Folder {
  hasFiles(): Promise<boolean>;
  /** Resolves with an empty folder for the copy. */
  beginCopy(): Promise<string>;
  finishCopy(): Promise<void>;
  discardCopy(): Promise<void>;
}

function noteSetAside({ entry, attemptDir }: Providing): void {
  appendNotice(attemptDir, `other checkpoints of this job were here, and are now in ${setAsideDirOf(entry)}`);
}

/** In the state folder. The agent only renames it, in a parent that no other account can write to. */
class LocalFolder implements Folder {
  readonly #providing: Providing;
  readonly #dir: string;
  readonly #copy: string;

  constructor(providing: Providing) {
    this.#providing = providing;
    this.#dir = providing.entry.checkpointDir;
    this.#copy = fetchingDirOf(providing.entry);
  }

  async hasFiles(): Promise<boolean> {
    return !isEmptyOrAbsent(this.#dir);
  }

  /** An empty folder is set aside too, since the gang's rank that had it may yet ask for it. */
  setAside(): void {
    const { entry, account } = this.#providing;
    const aside = setAsideDirOf(entry);
    if (fs.existsSync(aside)) return;
    if (entry.order.gang) makeOwnFolder(this.#dir, account);
    else if (isEmptyOrAbsent(this.#dir)) return;
    markResumable(aside);
    fs.renameSync(this.#dir, aside);
    makeOwnFolder(this.#dir, account);
    if (!isEmptyOrAbsent(aside)) noteSetAside(this.#providing);
  }

  async beginCopy(): Promise<string> {
    await this.discardCopy();
    makeOwnFolder(this.#copy, this.#providing.account);
    return this.#copy;
  }

  async finishCopy(): Promise<void> {
    this.setAside();
    // Any files that are here now are the whole copy that this attempt made before its agent restarted.
    if (isEmptyOrAbsent(this.#dir)) fs.renameSync(this.#copy, this.#dir);
  }

  discardCopy(): Promise<void> {
    return removeTree(this.#copy);
  }
}

/** Under --shared-dir, where all is done by a shell of the job's user. */
class SharedFolder implements Folder {
  readonly #providing: Providing;

  constructor(providing: Providing) {
    this.#providing = providing;
  }

  async hasFiles(): Promise<boolean> {
    return (await this.#run('ls -A "$dir" | head -n 1')) !== "";
  }

  async beginCopy(): Promise<string> {
    await this.#run(`${DISCARD}; mkdir -m 700 "$fetching"; mkdir "$copy"`);
    const { entry } = this.#providing;
    return path.join(fetchingDirOf(entry), path.basename(entry.checkpointDir));
  }

  /** A rename replaces only an empty folder. Files that stay are the same copy, made by another rank or agent. */
  async finishCopy(): Promise<void> {
    const hasFiles = '[ -n "$(ls -A "$dir")" ]';
    const setAside = `if [ ! -e "$aside" ] && ${hasFiles}; then mv "$dir" "$aside"; echo moved; fi`;
    const script = `mv -f "$copy" "\${dir%/*}/" || ${hasFiles}`;
    if (await this.#run(this.#providing.entry.order.gang ? script : `${setAside}; ${script}`))
      noteSetAside(this.#providing);
  }

  /** Has a signal of its own, so that it runs after a cancel too. */
  async discardCopy(): Promise<void> {
    await this.#run(DISCARD, AbortSignal.timeout(DISCARD_MS_MAX)).catch(() => {});
  }

  async #run(script: string, signal = this.#providing.waiter.signal): Promise<string> {
    const { entry, account } = this.#providing;
    const names = `set -e; dir=$1 fetching=$2 aside=$3 copy=$2/\${1##*/}`;
    const argv = [
      "/bin/sh",
      "-c",
      `${names}; ${script}`,
      "sh",
      entry.checkpointDir,
      fetchingDirOf(entry),
      setAsideDirOf(entry),
    ];
    const { isOk, stdout, output } = await unlessAborted(
      runTool({ argv, account, env: { PATH: SYSTEM_PATH }, signal }),
      signal,
    );
    if (!isOk) throw new ToolFailure("placing the checkpoints", output);
    return stdout;
  }
}
