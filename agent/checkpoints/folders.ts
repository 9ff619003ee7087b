// Where checkpoint folders are. Beside the folder ID lie ID.fetching-… and ID.before-attempt-…, which was set aside.

import fs from "node:fs";
import path from "node:path";
import { type CheckpointSource, sharedFolderNameOf } from "../../src/protocol/checkpoints.ts";
import type { Entry } from "../attempts/entry.ts";

export function sharedFolderOf(sharedDir: string, job: Pick<CheckpointSource, "jobId" | "clusterId">): string {
  return path.join(sharedDir, "checkpoints", sharedFolderNameOf(job));
}

/** With the rank, since the ranks of a gang may fetch into one shared folder. */
export function fetchingDirOf({ checkpointDir, order }: Entry): string {
  return `${checkpointDir}.fetching-${order.ref.attempt}-${order.gang?.rank ?? 0}`;
}

/** With the nonce, since an attempt's number can be used again after a database restore. */
export function setAsideDirOf({ checkpointDir, order: { ref } }: Entry): string {
  return `${checkpointDir}.before-attempt-${ref.attempt}-${ref.nonce}`;
}

/**
 * The folder under `parent` that has a source's files now. A later attempt of a gang may have put another rank on this
 * worker, and the first such attempt has set them aside.
 * A one-node job's folder is set aside only for newer checkpoints.
 */
export function localFolderOf(parent: string, { jobId, attempt }: CheckpointSource, isGang: boolean): string {
  const pattern = new RegExp(`^${jobId}\\.before-attempt-(\\d+)-[\\w-]+$`);
  const [first] = (isGang ? fs.readdirSync(parent) : [])
    .map((name) => ({ name, setAsideBy: Number(pattern.exec(name)?.[1] ?? 0) }))
    .filter(({ setAsideBy }) => setAsideBy > attempt)
    .sort((a, b) => a.setAsideBy - b.setAsideBy);
  return path.join(parent, first?.name ?? `${jobId}`);
}
