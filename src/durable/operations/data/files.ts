// Who may get at which file. The bytes go between the Worker and R2.

import { treesOf } from "../../../protocol/data/inputs.ts";
import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import type { FileState } from "../../../protocol/job.ts";
import { lastExpiredAttempt } from "../../../scheduling/limits/retention.ts";
import { type Job, refOf } from "../../../scheduling/model/job.ts";
import type { Actor } from "../../access/actor.ts";
import { requireAttempt, requireOwnJob, requireRank, requireReadableJob } from "../../access/lookups.ts";
import { useSnapshot } from "../../expiry/snapshots.ts";
import type { Parts } from "../../state/cluster.ts";
import { objectFolderOf, rankPathOf, snapshotPathOf } from "../../storage/file-paths.ts";
import { viewAttempt } from "../../views/jobs.ts";

export function getSnapshot(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params: { sha256 } }: InputOf<"getSnapshot">,
): AnswerOf<"getSnapshot"> {
  const snapshot = useSnapshot(cluster, { owner: actor.name, sha256 });
  if (!snapshot) throw new ApiError("not_found", `${actor.name} has uploaded no snapshot with this hash`);
  return { sha256, sizeBytes: snapshot.sizeBytes };
}

/** Called before the upload, for permission, and again after it with `storedBytes`. */
export function putSnapshot(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params, storedBytes }: InputOf<"putSnapshot"> & { storedBytes?: number },
): { path: string } {
  const { stores, step } = cluster;
  const name = { owner: actor.name, sha256: params.sha256 };
  if (!useSnapshot(cluster, name) && stores.snapshots.get(name))
    throw new ApiError("unavailable", "an expired copy of this snapshot is being deleted; try again");
  if (storedBytes !== undefined) stores.snapshots.put({ ...name, sizeBytes: storedBytes, usedAtMs: step.nowMs });
  return { path: snapshotPathOf(actor.name, params.sha256) };
}

export function readCode(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { params }: InputOf<"readCode">,
): { path: string } {
  return { path: codePathOf(requireOwnJob(cluster, actor, params.id)) };
}

export interface OutputsPlace {
  attempt: number;
  state: FileState;
  /** By rank; null where nothing has been stored. */
  paths: (string | null)[];
}

export function listOutputs(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { params, query }: InputOf<"listOutputs">,
): OutputsPlace {
  const job = requireReadableJob(cluster, actor, params.id);
  const attempt = requireAttempt(cluster, job, query.attempt);
  if (!attempt) return { attempt: 0, state: job.finishedAtMs === null ? "pending" : "complete", paths: [] };
  const state = viewAttempt(cluster, job, attempt).outputsState;
  if (state === "expired") return { attempt: attempt.number, state, paths: [] };
  const paths = attempt.placements.map(({ outputs }, rank) =>
    outputs === "complete" || outputs === "partial" ? rankPathOf("outputs", refOf(job.id, attempt), rank) : null,
  );
  return { attempt: attempt.number, state, paths };
}

export const readOutput = listOutputs;

export function createTicket(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { body: { ref, use, tree } }: InputOf<"createTicket">,
): { path: string } {
  const { job, attempt, rank } = requireRank(cluster, actor, ref);
  if (use === "tree") return { path: treePathOf(job, tree) };
  // Expiry has passed this job, and would never delete a file uploaded now.
  if (use !== "code" && attempt.number <= lastExpiredAttempt(job, use, cluster.stores.expired.value[use]))
    throw new ApiError("not_found", `job ${job.id} ended too long ago for its files to be kept`);
  return { path: use === "code" ? codePathOf(job) : rankPathOf(use === "log" ? "logs" : "outputs", ref, rank) };
}

function treePathOf({ id, inputs }: Job, sha256: string | undefined): string {
  const tree = treesOf(inputs).find((each) => each.sha256 === sha256);
  if (!tree) throw new ApiError("not_found", `job ${id} has no such input`);
  return objectFolderOf(tree.owner) + tree.sha256;
}

function codePathOf({ id, owner, spec }: Job): string {
  if (spec.code === undefined) throw new ApiError("not_found", `job ${id} has no snapshot`);
  return snapshotPathOf(owner, spec.code);
}
