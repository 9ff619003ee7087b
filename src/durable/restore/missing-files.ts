// Finds which files the restored records name and R2 lacks. The Worker looks for them, a batch at each request.

import type { Reason } from "../../protocol/fields.ts";
import { formatList } from "../../protocol/format.ts";
import { lastExpiredAttempt } from "../../scheduling/limits/retention.ts";
import { type Job, refOf } from "../../scheduling/model/job.ts";
import { objectFolderOf, rankPathOf, snapshotPathOf } from "../storage/file-paths.ts";
import type { Stores } from "../storage/stores.ts";

/** The free plan allows a request 1,000 calls to R2. */
const FILES_PER_BATCH = 500;
/** Looking for every job's files would take two requests to R2 for each. */
const NEWEST_JOBS = FILES_PER_BATCH / 2;
const NAMES_KEPT_MAX = 20;

type Key = [string, string | number];

interface File {
  path: string;
  name: string;
  key: Key;
  /** What to do to the records if it is missing. */
  forget?(): void;
}

interface Kind {
  code: string;
  after(stores: Stores, key: Key | null): File[];
  describe(missing: string, names: string): string;
}

const KINDS: Kind[] = [
  {
    code: "code_missing",
    after: ({ snapshots }, key) =>
      snapshots.after({ owner: key?.[0] ?? "", sha256: `${key?.[1] ?? ""}` }, FILES_PER_BATCH).map((snapshot) => ({
        path: snapshotPathOf(snapshot.owner, snapshot.sha256),
        name: snapshot.owner,
        key: [snapshot.owner, snapshot.sha256],
        // Otherwise a submit of the same code would be told that it need not upload it.
        forget: () => snapshots.delete(snapshot),
      })),
    describe: (missing, names) =>
      `R2 lacks ${missing} code snapshots and Slurm scripts, of ${names}. A job that needs one fails to start; submit it again`,
  },
  {
    code: "datasets_missing",
    after: ({ datasets }, key) =>
      datasets.after(key?.[0] ?? "", Number(key?.[1] ?? 0), FILES_PER_BATCH).map(({ name, version, owner, tree }) => ({
        path: objectFolderOf(owner) + tree,
        name: `${name}@${version}`,
        key: [name, version],
      })),
    describe: (missing, names) =>
      `R2 lacks ${missing} versions of datasets: ${names}. Copy the old bucket's files, or "labq data rm" each and push it again`,
  },
  {
    code: "job_files_missing",
    after: (stores, key) => (key ? [] : stores.jobs.lastEnded(NEWEST_JOBS).flatMap((job) => filesOf(stores, job))),
    describe: (missing, names) =>
      `R2 lacks ${missing} logs and outputs of the jobs that ended last: those of ${names}. Earlier jobs were not checked`,
  },
];

/** Of its first rank. */
function filesOf({ expired }: Stores, job: Job): File[] {
  const { id, attempt } = job;
  const placement = attempt?.placements[0];
  if (!attempt || !placement) return [];
  const isKept = (file: "log" | "outputs") => attempt.number > lastExpiredAttempt(job, file, expired.value[file]);
  const hasOutputs = placement.outputs === "complete" || placement.outputs === "partial";
  const paths = [
    ...(placement.log === "stored" && isKept("log") ? [`${rankPathOf("logs", refOf(id, attempt), 0)}/whole`] : []),
    ...(hasOutputs && isKept("outputs") ? [`${rankPathOf("outputs", refOf(id, attempt), 0)}/manifest`] : []),
  ];
  return paths.map((path) => ({ path, name: `job ${id}`, key: ["", id] }));
}

/** How far the search has come. */
export interface Search {
  batch: number;
  /** The index of a kind, and what has been found of that kind so far. */
  kind: number;
  after: Key | null;
  found: { checked: number; missing: number; names: string[] };
  warnings: Reason[];
}

export interface Batch {
  batch: number;
  paths: string[];
}

const KIND_START = { after: null, found: { checked: 0, missing: 0, names: [] } };
export const SEARCH_START: Search = { ...KIND_START, batch: 0, kind: 0, warnings: [] };

/** Moves past each kind that has no more files. There are no `files` at the end of the search. */
export function nextBatch(stores: Stores, search: Search): { search: Search; files: File[] } {
  const kind = KINDS[search.kind];
  const files = kind?.after(stores, search.after) ?? [];
  if (!kind || files.length > 0) return { search, files };
  const { checked, missing, names } = search.found;
  const shown = formatList(names, NAMES_KEPT_MAX).replace(/ \d+ more$/, " others");
  const warning = { code: kind.code, message: kind.describe(`${missing} of the ${checked}`, shown) };
  const warnings = missing > 0 ? [...search.warnings, warning] : search.warnings;
  return nextBatch(stores, { ...search, ...KIND_START, kind: search.kind + 1, warnings });
}

/** `missingPaths` are those of the next batch that R2 lacks. */
export function recordBatch(stores: Stores, before: Search, missingPaths: string[]): Search {
  const { search, files } = nextBatch(stores, before);
  const missing = files.filter(({ path }) => missingPaths.includes(path));
  for (const file of missing) file.forget?.();
  const { found } = search;
  return {
    ...search,
    batch: search.batch + 1,
    after: files.at(-1)?.key ?? search.after,
    found: {
      checked: found.checked + files.length,
      missing: found.missing + missing.length,
      names: [...new Set([...found.names, ...missing.map(({ name }) => name)])].slice(0, NAMES_KEPT_MAX + 1),
    },
  };
}
