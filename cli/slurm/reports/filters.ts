// The filters that squeue, sacct and scancel share.

import os from "node:os";
import type { Client } from "../../../src/client/client.ts";
import { type ListedJob, type Listing, listJobs, type Selection } from "./jobs.ts";
import { findWorkers } from "./nodes.ts";
import { splitList } from "./values.ts";

/** Each text is a list, of which any item may match. */
export interface Filters {
  me?: boolean;
  user?: string;
  name?: string;
  partition?: string;
  account?: string;
  qos?: string;
  wckey?: string;
  constraint?: string;
  nodelist?: string;
}

export const DEFAULT_QOS = "normal";
const EXACT_FIELDS = ["name", "partition", "account", "qos", "wckey", "constraint"] as const;

/** The listing, and whether a job of it passes the filters. */
export async function listFiltered(
  client: Client,
  filters: Filters,
  selection: Selection,
): Promise<Listing & { passes(job: ListedJob): boolean }> {
  const users = filters.me || filters.user === undefined ? undefined : splitList(filters.user);
  const localNames = namesOfThisAccount();
  const others = new Set(users?.filter((user) => !localNames.includes(user)));
  const mine = filters.me || (users !== undefined && others.size === 0);
  const [listing, workers] = await Promise.all([
    // With ids, another person's job is to be left out, and not taken for an unknown one.
    listJobs(client, { ...selection, mine: mine && !selection.ids }),
    filters.nodelist === undefined ? undefined : findWorkers(client, filters.nodelist),
  ]);

  const tests: ((job: ListedJob) => boolean)[] = [];
  // This account's name means the caller, even if another person has the same Unix name elsewhere.
  const hasCaller = mine || users?.some((user) => localNames.includes(user));
  const isWanted = ({ owner, user, uid }: ListedJob) =>
    (hasCaller && owner === listing.caller.name) || [owner, user, `${uid}`].some((name) => others.has(name));
  if (mine || users) tests.push(isWanted);
  for (const field of EXACT_FIELDS) {
    const text = filters[field];
    const wanted = text === undefined ? undefined : new Set([text, ...splitList(text)]);
    if (wanted) tests.push((job) => wanted.has(job[field] ?? (field === "qos" ? DEFAULT_QOS : "")));
  }
  const names = new Set(workers?.map(({ name }) => name));
  if (workers) tests.push((job) => job.workers?.some((name) => names.has(name)) ?? false);
  return { ...listing, passes: (job) => tests.every((test) => test(job)) };
}

/** The one name that the scheduler can filter by, if the filter is no list. */
export function soleName({ name }: Filters): string | undefined {
  return name && name.length <= 256 && !name.includes(",") ? name : undefined;
}

function namesOfThisAccount(): string[] {
  const names = [process.env.USER, process.env.LOGNAME, `${process.getuid?.()}`];
  try {
    names.push(os.userInfo().username);
  } catch {
    // In a container, the uid may have no name.
  }
  return names.flatMap((name) => name || []);
}
