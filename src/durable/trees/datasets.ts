// Who may read and change a dataset. A name is the whole cluster's, and belongs to whoever has versions under it.

import type { DatasetView } from "../../protocol/data/dataset.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Parts } from "../state/cluster.ts";
import type { Requester } from "../state/spending.ts";

function controls(person: Requester, { owner }: DatasetView): boolean {
  return person.role === "admin" || person.name === owner;
}

export function mayRead(person: Requester, dataset: DatasetView): boolean {
  return dataset.isShared || controls(person, dataset);
}

/** Without a version, the newest that the person may read. */
export function requireReadable(
  { stores: { datasets } }: Parts<"stores">,
  person: Requester,
  { name, version }: { name: string; version?: number },
): DatasetView {
  const found = version === undefined ? datasets.newest(name) : datasets.get(name, version);
  const shown = version === undefined ? name : `${name}@${version}`;
  if (!found) throw new ApiError("not_found", `there is no dataset ${shown}; "labq data ls" lists them`);
  if (mayRead(person, found)) return found;
  const shared = version === undefined ? datasets.newestShared(name) : undefined;
  if (!shared) throw new ApiError("forbidden", `the dataset ${shown} belongs to ${found.owner}, and is not shared`);
  return shared;
}

/** The owner of a dataset that the person may change. A name that is free would be the person's own. */
export function requireOwnerOf({ stores }: Parts<"stores">, person: Requester, name: string): string {
  const newest = stores.datasets.newest(name);
  if (newest && !controls(person, newest))
    throw new ApiError("forbidden", `the dataset ${name} belongs to ${newest.owner}; give yours another name`);
  return newest?.owner ?? person.name;
}
