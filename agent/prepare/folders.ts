// The folders that an attempt works in.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { isEmptyOrAbsent, removeIfEmpty, removeTree } from "../../src/node/files.ts";
import { type AttemptRef, keyOf } from "../../src/protocol/frames.ts";
import type { Account } from "../machine/account.ts";
import { makeSharedFolder } from "../machine/shared-dir.ts";
import type { StateDir } from "../machine/state-dir.ts";

/** A Unix socket's path has at most 107 bytes, and Ray adds 68 of them to TMPDIR. */
const TMP_PARENT_LENGTH_MAX = 24;

/** In the TMPDIR of `labq agent --env`, or else in the agent's own if that is short enough. */
export function chooseTmpDir(machineEnv: Record<string, string>): string {
  const parent = machineEnv.TMPDIR || (os.tmpdir().length <= TMP_PARENT_LENGTH_MAX ? os.tmpdir() : "/tmp");
  return path.resolve(parent, `labq-${randomBytes(6).toString("base64url")}`);
}

/** Anybody can write in the parent, so a folder that is there already is never taken over. */
export function makeTmpDir(dir: string, account: Account | undefined): void {
  if (fs.existsSync(dir)) removeIfEmpty(dir);
  fs.mkdirSync(dir, { mode: 0o700 });
  if (account) fs.lchownSync(dir, account.uid, account.gid);
}

/** Holds a container's /tmp under Apptainer, or the job's own layer over its `deps`. */
export function scratchDirOf(state: StateDir, ref: AttemptRef): string {
  return path.join(state.work, `${keyOf(ref)}.tmp`);
}

export function makeOwnFolder(dir: string, account: Account | undefined): void {
  fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  if (account) fs.lchownSync(dir, account.uid, account.gid);
}

/** The folder itself is handed over last, so that the job's user cannot plant a link in it while the agent writes there. */
export async function unpackInto(
  dir: string,
  archive: string,
  account: Account | undefined,
  signal: AbortSignal,
): Promise<void> {
  await removeTree(dir);
  makeOwnFolder(dir, undefined);
  const { extractArchive } = await import("../../src/node/archive.ts");
  const made = await extractArchive(archive, dir, undefined, signal);
  if (account) for (const file of [...made, dir]) await fs.promises.lchown(file, account.uid, account.gid);
}

export async function makeCheckpointFolder(
  dir: string,
  state: StateDir,
  account: Account | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (path.dirname(dir) !== state.checkpoints) return makeSharedFolder(dir, account, signal);
  if (account) makeOwnFolder(dir, account);
  else fs.mkdirSync(dir, { recursive: true });
}

/** Whether a retry on another worker would find all that is in this checkpoint folder. */
export function isEmptyOrShared(checkpointDir: string, state: StateDir): boolean {
  return path.dirname(checkpointDir) !== state.checkpoints || isEmptyOrAbsent(checkpointDir);
}
