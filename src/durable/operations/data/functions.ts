// A payload is a push that stays open and holds its tree, until the jobs that need the tree have been submitted.

import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { hasEnded } from "../../../protocol/job-states.ts";
import { DAY_MS } from "../../../scheduling/limits/allowance.ts";
import { refOf } from "../../../scheduling/model/job.ts";
import type { Actor } from "../../access/actor.ts";
import type { Parts } from "../../state/cluster.ts";
import { Effort } from "../../state/effort.ts";
import { requireAllowance } from "../../state/spending.ts";
import { objectFolderOf, rankPathOf } from "../../storage/file-paths.ts";
import * as pushes from "../../trees/pushes.ts";
import { fileStateOfAttempt } from "../../views/file-states.ts";
import type { Check } from "./datasets.ts";

/** Enough for a full request of small jobs. */
const CHUNKS_FOR_GATHERING = 3;

export function beginPayload(
  cluster: Parts<"host" | "stores" | "step">,
  actor: Actor,
  { params, body }: InputOf<"beginPayload">,
): AnswerOf<"beginPayload"> {
  requireAllowance(cluster, actor, { jobs: 1, dependencies: 0 });
  pushes.openPush(cluster, pushOf(actor, params), body.bytes, DAY_MS);
  return {};
}

export function getPayloadObject(_: unknown, actor: Actor, { params }: InputOf<"getPayloadObject">): { path: string } {
  return { path: objectFolderOf(actor.name) + params.sha256 };
}

export function putPayloadObject(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params, bytes }: InputOf<"putPayloadObject"> & { bytes: number },
): { path: string; tag: string } {
  const tag = pushes.chargePush(cluster, pushOf(actor, params), bytes);
  return { path: objectFolderOf(actor.name) + params.sha256, tag };
}

/** It first asks for a check that the tree is whole, and is called again once that has passed. */
export function keepPayload(
  cluster: Parts<"stores">,
  actor: Actor,
  { params, body, passed }: InputOf<"keepPayload"> & { passed?: Check },
): { check?: Check } {
  const { owner, key } = pushOf(actor, params);
  const store = cluster.stores.trees.objectsOf(owner);
  const push = store.pushes.find((each) => each.key === key);
  if (!push) throw new ApiError("conflict", "the push has not begun, or has ended; begin it again");
  if (push.tree === body.tree) return {};
  if (push.tree) throw new ApiError("conflict", `the payload ${params.name} has another tree already`);
  if (!passed) return { check: { folder: objectFolderOf(owner), deletions: pushes.deletionsSoFar(cluster, owner) } };
  pushes.keepTree(cluster, { owner, sha256: body.tree }, passed.deletions);
  const held = store.pushes.map((each) => (each === push ? { ...push, tree: body.tree } : each));
  cluster.stores.trees.save({ ...store, pushes: held });
  return {};
}

export function releasePayload(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params }: InputOf<"releasePayload">,
): AnswerOf<"releasePayload"> {
  const { owner, key } = pushOf(actor, params);
  const tree = cluster.stores.trees.objectsOf(owner).pushes.find((each) => each.key === key)?.tree;
  pushes.closePush(cluster, { owner, key }, tree ? "finished" : "abandoned");
  if (tree) cluster.stores.trees.countHolder({ owner, sha256: tree }, -1);
  return {};
}

/** Where rank 0's outputs are. An admin gets no other person's, since a client unpickles what this finds. */
export function gatherOutputs(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { body }: InputOf<"gatherOutputs">,
): { jobId: number; folder: string }[] {
  const found = [];
  const effort = new Effort(CHUNKS_FOR_GATHERING);
  for (const jobId of new Set(body.jobs)) {
    if (effort.isSpent) break;
    const job = cluster.scheduling.findJob(jobId);
    if (job) effort.spendOnJob(job);
    if (job?.owner !== actor.name || !job.attempt || !hasEnded(job.state)) continue;
    if (fileStateOfAttempt(cluster, job, job.attempt, "outputs") === "complete")
      found.push({ jobId, folder: rankPathOf("outputs", refOf(jobId, job.attempt), 0) });
  }
  return found;
}

function pushOf({ name: owner }: Actor, { name }: { name: string }): pushes.PushName {
  return { owner, key: `payload:${name}` };
}
