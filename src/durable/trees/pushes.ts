// Letting a person store a tree: within their limit, and safely beside the collector.

import { TREES_PER_PERSON_MAX, type TreeName } from "../../protocol/data/tree.ts";
import { ApiError } from "../../protocol/errors.ts";
import { formatBytes } from "../../protocol/format.ts";
import { MIB, MIB_PER_GB } from "../../protocol/limits.ts";
import { DAY_MS } from "../../scheduling/limits/allowance.ts";
import type { Parts } from "../state/cluster.ts";
import type { ObjectStore } from "../storage/data/trees.ts";
import { COLLECTION_RETRY_MS } from "./collector.ts";

/** How long an interrupted push can be taken up again. */
const PUSH_LIFE_MS = 7 * DAY_MS;
const OPEN_PUSHES_MAX = 100;

export interface PushName {
  owner: string;
  key: string;
}

export function limitBytesOf({ stores }: Parts<"stores">, owner: string): number | null {
  const limitGb = stores.people.get(owner)?.dataLimitGb ?? stores.settings.value.dataLimitGb;
  return limitGb === null ? null : Math.floor(limitGb * MIB_PER_GB * MIB);
}

export function openPush(
  cluster: Parts<"host" | "stores" | "step">,
  { owner, key }: PushName,
  bytes: number,
  lifeMs = PUSH_LIFE_MS,
): void {
  const { host, stores, step } = cluster;
  const store = stores.trees.objectsOf(owner);
  requireRoom(cluster, store, bytes);
  const earlier = store.pushes.find((push) => push.key === key);
  const others = store.pushes.filter((push) => push !== earlier);
  if (others.length >= OPEN_PUSHES_MAX) {
    const remedy = `finish or remove some, such as ${others[0]?.key}`;
    throw new ApiError("too_large", `${owner} has ${OPEN_PUSHES_MAX} unfinished pushes; ${remedy}`);
  }
  const lapsesAtMs = step.nowMs + lifeMs;
  const push = { ...earlier, key, id: earlier?.id ?? host.randomId(), lapsesAtMs, isResumed: earlier !== undefined };
  stores.trees.save({ ...store, pushes: [...others, push] });
  stores.trees.collectBy(owner, lapsesAtMs);
}

/** Counts an object before it is stored, and returns the push's id. An upload that failed is taken back with a negative size. */
export function chargePush(cluster: Parts<"stores" | "step">, { owner, key }: PushName, bytes: number): string {
  const store = cluster.stores.trees.objectsOf(owner);
  const push = store.pushes.find((each) => each.key === key);
  if (!push) throw new ApiError("conflict", "the push has not begun, or has ended; begin it again");
  if (bytes >= 0) requireRoom(cluster, store, bytes);
  cluster.stores.trees.save({ ...store, bytes: Math.max(0, store.bytes + bytes) });
  return push.id;
}

/** Returns whether there was such a push. Its objects stay only if a tree that is kept uses them. */
export function closePush(
  { stores, step }: Parts<"stores" | "step">,
  { owner, key }: PushName,
  outcome: "finished" | "abandoned",
): boolean {
  const store = stores.trees.objectsOf(owner);
  const push = store.pushes.find((each) => each.key === key);
  if (!push) return false;
  stores.trees.save({ ...store, pushes: store.pushes.filter((each) => each !== push) });
  if (push.isResumed || outcome === "abandoned") stores.trees.collectBy(owner, step.nowMs);
  return true;
}

/** Call before checking that a tree's objects are all in R2, and give the result to `keepTree`. */
export function deletionsSoFar({ stores }: Parts<"stores">, owner: string): number {
  const { deletions, isDeleting } = stores.trees.objectsOf(owner);
  if (isDeleting) throw beingCollected(owner);
  return deletions;
}

/** Adds a holder to a tree that was found whole, unless objects may have been deleted since that check began. */
export function keepTree({ stores: { trees } }: Parts<"stores">, tree: TreeName, deletions: number): void {
  if (trees.objectsOf(tree.owner).deletions !== deletions) throw beingCollected(tree.owner);
  if (!trees.isKept(tree) && trees.keptBy(tree.owner).length >= TREES_PER_PERSON_MAX)
    throw new ApiError("too_large", `${tree.owner} keeps ${TREES_PER_PERSON_MAX} versions; remove some`);
  trees.countHolder(tree, 1);
}

function requireRoom(cluster: Parts<"stores" | "step">, { owner, bytes }: ObjectStore, more: number): void {
  const limitBytes = limitBytesOf(cluster, owner);
  if (limitBytes === null || bytes + more <= limitBytes) return;
  const isFreeing = cluster.stores.trees.collectionDueMs(owner) <= cluster.step.nowMs + COLLECTION_RETRY_MS;
  if (isFreeing && more <= limitBytes) throw beingCollected(owner);
  throw new ApiError(
    "too_large",
    `${owner} stores ${formatBytes(bytes)}, and ${formatBytes(more)} more would pass the limit of ${formatBytes(limitBytes)}; ` +
      `free some with "labq data rm", or an admin can run "labq user set ${owner} --data-limit SIZE"`,
  );
}

function beingCollected(owner: string): ApiError {
  return new ApiError("unavailable", `data that ${owner} has removed is being deleted; try again`);
}
