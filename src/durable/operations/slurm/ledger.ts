import type { InputOf } from "../../../protocol/endpoints.ts";
import { isoTime } from "../../../protocol/format.ts";
import type { LedgerPage } from "../../../protocol/slurm/ledger.ts";
import type { Actor } from "../../access/actor.ts";
import type { Parts } from "../../state/cluster.ts";
import type { Ledger } from "../../storage/ledger.ts";
import { LedgerViewer } from "../../views/ledger.ts";

/** One answer ends after pages with this many characters, whether or not their jobs match. */
const SIZE_PER_ANSWER_MAX = 3_000_000;
/** The least that a page counts for, so that an answer reads a bounded number of rows. */
const PAGE_SIZE_MIN = 30_000;
const PAGES_PER_ANSWER_MAX = SIZE_PER_ANSWER_MAX / PAGE_SIZE_MIN;

export function listSlurmJobs(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { query }: InputOf<"listSlurmJobs">,
): LedgerPage {
  const { stores, step } = cluster;
  const { ledger } = stores;
  ledger.flush();
  const { endedWithinSeconds: seconds, name } = query;
  const sinceMs = seconds === undefined ? 0 : seconds === 0 ? Number.MAX_SAFE_INTEGER : step.nowMs - seconds * 1000;
  const isOwnOnly = query.mine || actor.jobId !== undefined;
  const ids = query.ids === undefined ? undefined : new Set(query.ids.split(",").map(Number));
  const unknownIds = new Set(ids);
  const afterId = Number(query.cursor ?? 0);
  const viewer = new LedgerViewer(cluster, query.steps ?? false);

  let size = 0;
  let cursor: string | null = null;
  for (const firstId of ids ? pageIdsOfJobs(cluster, ids, afterId) : pageIdsSince(ledger, sinceMs, afterId)) {
    const page = ledger.page(firstId);
    for (const entry of page.entries) {
      const submission = page.submissions[entry.submission];
      if (!submission || entry.id <= afterId || (isOwnOnly && submission.owner !== actor.name)) continue;
      const { arrayId = entry.id } = submission;
      if (ids && !ids.has(entry.id) && !ids.has(arrayId)) continue;
      unknownIds.delete(entry.id);
      unknownIds.delete(arrayId);
      if ((entry.finishedAtMs ?? Number.MAX_SAFE_INTEGER) < sinceMs) continue;
      size += viewer.add(submission, entry, name);
    }
    size += Math.max(page.size, PAGE_SIZE_MIN);
    if (size < SIZE_PER_ANSWER_MAX) continue;
    // A job's id and not a page's, since a page can be split between two requests.
    cursor = `${Math.max(afterId, page.entries.at(-1)?.id ?? 0)}`;
    break;
  }
  const caller = { name: actor.name, isAdmin: actor.role === "admin" };
  return { ...viewer.finish(), unknownIds: [...unknownIds], caller, now: isoTime(step.nowMs), cursor };
}

function pageIdsSince(ledger: Ledger, sinceMs: number, afterId: number): number[] {
  if (afterId === 0) return ledger.pageIdsActiveSince(sinceMs);
  const fromId = ledger.pageAround(afterId)?.firstId ?? 0;
  return ledger.pageIdsActiveSince(sinceMs).filter((firstId) => firstId >= fromId);
}

/** In order and each once, and read only as far as they are taken. An array lies between its id and its set's last. */
function* pageIdsOfJobs({ stores }: Parts<"stores">, ids: Set<number>, afterId: number): Generator<number> {
  const { ledger, jobSets } = stores;
  let givenId = 0;
  for (const id of [...ids].sort((a, b) => a - b)) {
    const fromId = Math.max(id, afterId);
    const page = ledger.pageAround(fromId);
    const entry = page?.entries.find((each) => each.id === id);
    const isNoArray = entry && page?.submissions[entry.submission]?.arrayId !== id;
    const lastId = isNoArray ? id : (jobSets.get(id)?.lastJobId ?? id);
    if (lastId <= afterId) continue;
    const reachedId = Math.max(fromId, givenId);
    const later = lastId > reachedId ? ledger.pageIdsBetween(reachedId, lastId, PAGES_PER_ANSWER_MAX) : [];
    for (const firstId of [page?.firstId ?? 0, ...later]) {
      if (firstId <= givenId) continue;
      givenId = firstId;
      yield firstId;
    }
  }
}
