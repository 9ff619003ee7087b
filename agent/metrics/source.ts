// The file that LABQ_METRICS names. It is in the state folder, so no mount of a job's can hang its reading.

import fs from "node:fs";
import path from "node:path";
import { type AttemptRef, keyOf } from "../../src/protocol/frames.ts";
import type { Account } from "../machine/account.ts";
import type { StateDir } from "../machine/state-dir.ts";

const { O_CREAT, O_NOFOLLOW, O_NONBLOCK, O_WRONLY } = fs.constants;

export function metricsFileOf(state: StateDir, ref: AttemptRef): string {
  return path.join(state.metrics, `${keyOf(ref)}.jsonl`);
}

/** The folder stays the agent's, so a job that runs as another user can write to the file but cannot replace it. */
export function makeMetricsFile(file: string, account: Account | undefined): void {
  const descriptor = fs.openSync(file, O_CREAT | O_WRONLY | O_NOFOLLOW | O_NONBLOCK, 0o600);
  try {
    if (account) fs.fchownSync(descriptor, account.uid, account.gid);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Never follows a link, or waits for a FIFO. `uid` is the job's user, where that is not the agent's. */
export async function openMetricsFile(file: string, uid: number | undefined): Promise<fs.promises.FileHandle | null> {
  const handle = await fs.promises.open(file, O_NOFOLLOW | O_NONBLOCK).catch(() => null);
  const stat = await handle?.stat();
  if (stat?.isFile() && (uid === undefined || stat.uid === uid)) return handle;
  await handle?.close();
  return null;
}
