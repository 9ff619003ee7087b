// Datasets' names, versions and limits. The bytes go between the Worker and R2.

import type { DatasetView } from "../../../protocol/data/dataset.ts";
import { cacheKeysOfDataset } from "../../../protocol/data/inputs.ts";
import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError, outcomeOf, unwrap } from "../../../protocol/errors.ts";
import { isoTime } from "../../../protocol/format.ts";
import type { Fleet } from "../../../scheduling/model/fleet.ts";
import type { Actor } from "../../access/actor.ts";
import type { Parts } from "../../state/cluster.ts";
import { requireAllowance } from "../../state/spending.ts";
import { objectFolderOf } from "../../storage/file-paths.ts";
import { mayRead, requireOwnerOf, requireReadable } from "../../trees/datasets.ts";
import * as pushes from "../../trees/pushes.ts";

export function listDatasets(
  { stores, scheduling }: Parts<"stores" | "scheduling">,
  actor: Actor,
  { query }: InputOf<"listDatasets">,
): AnswerOf<"listDatasets"> {
  const [name = "", version = 0] = query.cursor?.split("@") ?? [];
  const found = stores.datasets.after(name, Number(version), query.limit + 1);
  const last = found.length > query.limit ? found[query.limit - 1] : undefined;
  const readable = found.slice(0, query.limit).filter((dataset) => mayRead(actor, dataset));
  const holdersOf = findHolders(scheduling.fleet);
  return {
    datasets: readable.map((dataset) => ({ ...dataset, workers: holdersOf(dataset) })),
    cursor: last ? `${last.name}@${last.version}` : null,
  };
}

/** Two people's datasets can have the same tree, and a worker keeps a copy for each. So the name's key counts too. */
function findHolders(fleet: Fleet): (dataset: DatasetView) => string[] {
  const byKey = new Map<string, Set<string>>();
  for (const { record } of fleet.workers.values())
    for (const key of record.condition.cached ?? [])
      byKey.set(key, (byKey.get(key) ?? new Set<string>()).add(record.name));
  return ({ name, tree }) => {
    const holders = cacheKeysOfDataset(name, tree).map((key) => byKey.get(key) ?? new Set<string>());
    return [...holders.reduce((some, others) => some.intersection(others))].sort();
  };
}

export function getDataset(
  cluster: Parts<"stores">,
  actor: Actor,
  { params, query }: InputOf<"getDataset">,
): { dataset: DatasetView; path: string } {
  const dataset = requireReadable(cluster, actor, { ...params, ...query });
  return { dataset, path: objectFolderOf(dataset.owner) + dataset.tree };
}

export function removeDataset(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params: { name }, query: { version } }: InputOf<"removeDataset">,
): AnswerOf<"removeDataset"> {
  const { stores, step } = cluster;
  const push = pushOf(cluster, actor, name);
  const hadPush = version === undefined && pushes.closePush(cluster, push, "abandoned");
  const removed =
    version === undefined ? stores.datasets.versionsOf(name) : [requireReadable(cluster, actor, { name, version })];
  if (removed.length === 0 && !hadPush) throw new ApiError("not_found", `there is no dataset ${name}`);
  for (const dataset of removed) {
    stores.datasets.delete(dataset);
    stores.trees.countHolder({ owner: dataset.owner, sha256: dataset.tree }, -1);
  }
  if (push.owner !== actor.name)
    stores.audit.add({ at: isoTime(step.nowMs), who: actor.name, action: "removeDataset", details: { name, version } });
  return { versions: removed.map((dataset) => dataset.version) };
}

export function beginPush(
  cluster: Parts<"host" | "stores" | "step">,
  actor: Actor,
  { params, body }: InputOf<"beginPush">,
): AnswerOf<"beginPush"> {
  // A push stops when submits do, so that running jobs can still report.
  const allowed = outcomeOf(() => requireAllowance(cluster, actor, { jobs: 1, dependencies: 0 }));
  if ("error" in allowed)
    unwrap({ error: { ...allowed.error, message: `a push counts as a job: ${allowed.error.message}` } });
  pushes.openPush(cluster, pushOf(cluster, actor, params.name), body.bytes);
  return {};
}

export function getDatasetObject(
  cluster: Parts<"stores">,
  actor: Actor,
  { params }: InputOf<"getDatasetObject">,
): { path: string } {
  return { path: objectFolderOf(requireOwnerOf(cluster, actor, params.name)) + params.sha256 };
}

export function putDatasetObject(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params, bytes }: InputOf<"putDatasetObject"> & { bytes: number },
): { path: string; tag: string } {
  const push = pushOf(cluster, actor, params.name);
  return { path: objectFolderOf(push.owner) + params.sha256, tag: pushes.chargePush(cluster, push, bytes) };
}

/** Where to check that a tree is whole. */
export interface Check {
  folder: string;
  deletions: number;
}

/** Unless nothing has changed, it first asks for a check, and is called again with what the check found. */
export function finishPush(
  cluster: Parts<"stores" | "step">,
  actor: Actor,
  { params: { name }, body, found }: InputOf<"finishPush"> & { found?: Check & Pick<DatasetView, "files" | "bytes"> },
): { dataset: DatasetView; isNew: boolean } | { check: Check } {
  const { stores, step } = cluster;
  const push = pushOf(cluster, actor, name);
  const { owner } = push;
  const newest = stores.datasets.newest(name);
  if (newest?.tree === body.tree) {
    const isNewlyShared = body.isShared && !newest.isShared;
    return { dataset: isNewlyShared ? stores.datasets.put({ ...newest, isShared: true }) : newest, isNew: false };
  }
  const folder = objectFolderOf(owner);
  if (!found) return { check: { folder, deletions: pushes.deletionsSoFar(cluster, owner) } };
  if (found.folder !== folder) throw new ApiError("conflict", `the dataset ${name} has changed hands; push it again`);
  pushes.keepTree(cluster, { owner, sha256: body.tree }, found.deletions);
  pushes.closePush(cluster, push, "finished");
  const { files, bytes } = found;
  const version = stores.datasets.takeNumber(name);
  const dataset = { name, version, owner, ...body, files, bytes, pushedAt: isoTime(step.nowMs) };
  return { dataset: stores.datasets.put(dataset), isNew: true };
}

export function getDataUsage(cluster: Parts<"stores">, actor: Actor): AnswerOf<"getDataUsage"> {
  const { trees } = cluster.stores;
  const others = actor.role === "admin" ? trees.allObjectStores() : [];
  const shown = [
    trees.objectsOf(actor.name),
    ...others.filter(({ owner, bytes }) => owner !== actor.name && bytes > 0),
  ];
  return {
    users: shown.map(({ owner, bytes }) => ({
      name: owner,
      storedBytes: bytes,
      limitBytes: pushes.limitBytesOf(cluster, owner),
    })),
  };
}

function pushOf(cluster: Parts<"stores">, actor: Actor, name: string): pushes.PushName {
  return { owner: requireOwnerOf(cluster, actor, name), key: `data:${name}` };
}
