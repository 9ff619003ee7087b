// Checkpoint folders under --shared-dir, which is on a network mount.

import path from "node:path";
import { sleep, unlessAborted } from "../../src/client/backoff.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { NoAnswer } from "../paths/file-shell.ts";
import { exists, lookUp, runOnMountOf } from "../paths/lookup.ts";
import { quote } from "../process/shell-text.ts";
import type { Account } from "./account.ts";
import { WorkerFault } from "./worker-fault.ts";

const RETRY_MS = 1000;

/** The signals of the attempts that wait for a dead mount. */
const waiting = new Set<AbortSignal>();

export async function requireSharedDir(dir: string): Promise<void> {
  const isFolder = await exists(path.resolve(dir), undefined, "folder").catch((error: unknown) => {
    throw new SetupError(`--shared-dir: ${messageOf(error)}`);
  });
  if (!isFolder) throw new SetupError(`--shared-dir: ${dir} is not a folder; is it mounted?`);
}

/** Every job needs the folder, so a worker takes no more while its jobs wait for it. */
export function sharedDirComplaint(): string | null {
  return waiting.size > 0 ? "its --shared-dir does not answer" : null;
}

/** Waits for a dead mount until the signal aborts, so that a file server's reboot fails no job. */
export async function makeSharedFolder(dir: string, account: Account | undefined, signal: AbortSignal): Promise<void> {
  try {
    for (; ; await sleep(RETRY_MS, signal)) {
      try {
        return await unlessAborted(tryToMake(dir, account), signal);
      } catch (error) {
        if (!(error instanceof NoAnswer)) throw error;
        waiting.add(signal);
      }
    }
  } finally {
    waiting.delete(signal);
  }
}

export async function removeSharedFolderIfEmpty(dir: string): Promise<void> {
  try {
    const parent = (await lookUp(path.resolve(dir, ".."), undefined)).realPath;
    await runOnMountOf(parent, undefined, `rmdir ${quote(path.join(parent, path.basename(dir)))}`);
  } catch {
    // An empty folder does no harm.
  }
}

/** Made as the job's user, because an NFS server usually treats root as nobody. */
async function tryToMake(dir: string, account: Account | undefined): Promise<void> {
  const { realPath } = await lookUp(path.resolve(dir), account);
  const [folder, parent] = [realPath, path.dirname(realPath)].map(quote);
  const make = account ? `mkdir -p -m 1777 ${parent} && mkdir -p -m 700 ${folder}` : `mkdir -p ${folder}`;
  const script = `{ ${make}; } 2>&1 && if [ -O ${folder} ]; then printf owned; else printf foreign; fi`;
  const answer = `${await runOnMountOf(realPath, account, script)}`.trim();
  if (answer === "foreign" && account) throw new Error(`${account.name} cannot have the folder ${dir}`);
  if (answer !== "owned" && answer !== "foreign") throw new WorkerFault(answer);
}
