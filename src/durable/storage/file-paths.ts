// Where files are in R2, below their cluster's prefix.
import type { AttemptRef } from "../../protocol/frames.ts";

export function jobPathOf(kind: "logs" | "outputs", jobId: number): string {
  return `${kind}/${jobId}/`;
}

export function attemptPathOf(kind: "logs" | "outputs", { jobId, attempt, nonce }: AttemptRef): string {
  return `${jobPathOf(kind, jobId)}${attempt}-${nonce}/`;
}

export function rankPathOf(kind: "logs" | "outputs", ref: AttemptRef, rank: number): string {
  return `${attemptPathOf(kind, ref)}${rank}`;
}

/** Stored per owner, since anybody can see a job's hash and must not be able to fetch the code with it. */
export function snapshotPathOf(owner: string, sha256: string): string {
  return `code/${encodeURIComponent(owner)}/${sha256}`;
}

/** Trees' objects are stored per owner too, so that knowing a hash gives nobody another person's bytes. */
export function objectFolderOf(owner: string): string {
  return `trees/${encodeURIComponent(owner)}/`;
}
