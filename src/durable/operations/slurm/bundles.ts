// A bundle is a row among its owner's snapshots, and expires as they do. Only the Worker sees its contents.

import type { InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import type { Actor } from "../../access/actor.ts";
import { requireLiveRank } from "../../access/lookups.ts";
import { useSnapshot } from "../../expiry/snapshots.ts";
import type { Parts } from "../../state/cluster.ts";
import { snapshotPathOf } from "../../storage/file-paths.ts";

/** Called before the upload, which `isStored` makes needless, and again after it with `storedBytes`. */
export function createBundle(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { id, storedBytes }: { id: string; storedBytes?: number },
): { path: string; isStored: boolean } {
  const { stores, step } = cluster;
  const name = { owner: actor.name, sha256: id };
  const isStored = useSnapshot(cluster, name) !== undefined;
  if (!isStored && stores.snapshots.get(name))
    throw new ApiError("unavailable", "an expired copy of this environment is being deleted; try again");
  if (!isStored && storedBytes !== undefined)
    stores.snapshots.put({ ...name, sizeBytes: storedBytes, usedAtMs: step.nowMs });
  return { path: snapshotPathOf(actor.name, id), isStored };
}

export function revealBundle(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { body: { ref } }: InputOf<"revealBundle">,
): { owner: string; path: string } {
  const { id, owner, spec } = requireLiveRank(cluster, actor, ref);
  if (!spec.slurm) throw new ApiError("not_found", `job ${id} has no bundle`);
  return { owner, path: snapshotPathOf(owner, spec.slurm.bundle) };
}
