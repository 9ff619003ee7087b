// Reads Slurm jobs from the scheduler's ledger.

import type { Client } from "../../../src/client/client.ts";
import { type LedgerPage, LISTED_IDS_MAX, type Submission, type Task } from "../../../src/protocol/slurm/ledger.ts";

/** A single job or an array's task, with what its submission says of it. */
export interface ListedJob extends Submission, Omit<Task, keyof Submission | "submission"> {
  submittedAtMs: number;
  notBeforeMs?: number;
  startedAtMs?: number;
  finishedAtMs?: number;
  array?: { id: number; index: number };
  /** By rank. Empty until it starts. */
  hosts: string[];
  /** The scheduler's time at the listing. */
  nowMs: number;
  /** Of a row that stands for several tasks of an array, as `foldArrays` gives it. */
  indexes?: number[];
}

export interface Listing {
  /** Oldest first. */
  jobs: ListedJob[];
  unknownIds: Set<number>;
  caller: LedgerPage["caller"];
  nowMs: number;
}

export interface Selection {
  /** Of jobs or arrays. */
  ids?: number[];
  /** With 0, only unfinished jobs. */
  endedWithinSeconds?: number;
  mine?: boolean;
  name?: string;
  steps?: boolean;
}

export async function listJobs(client: Client, { ids, mine, steps, ...filters }: Selection): Promise<Listing> {
  const query = { ...filters, mine: mine ? "true" : undefined, steps: steps ? "true" : undefined };
  const distinct = [...new Set(ids)].sort((a, b) => a - b);
  const groups = Array.from({ length: Math.ceil(distinct.length / LISTED_IDS_MAX) || 1 }, (_, at) =>
    distinct.slice(at * LISTED_IDS_MAX, (at + 1) * LISTED_IDS_MAX),
  );
  const readAll = async (group: number[], cursor?: string): Promise<[LedgerPage, ...LedgerPage[]]> => {
    const page = await client.call("listSlurmJobs", { query: { ...query, ids: group.join(",") || undefined, cursor } });
    return page.cursor === null ? [page] : [page, ...(await readAll(group, page.cursor))];
  };
  const [first = [], ...others] = groups;
  const answers = await Promise.all([readAll(first), ...others.map((group) => readAll(group))]);
  // An id is unknown if no page of its answer had it.
  const unknownIds = answers.flatMap((pages) => [
    ...pages.map((page) => new Set(page.unknownIds)).reduce((all, each) => all.intersection(each)),
  ]);
  // A task is given twice if its own id and its array's were in different requests.
  const byId = new Map(answers.flat().flatMap((page) => jobsOf(page).map((job) => [job.id, job] as const)));
  const jobs = ids?.length === 0 ? [] : [...byId.values()].sort((a, b) => a.id - b.id);
  const nowMs = Math.max(...answers.flat().map((page) => Date.parse(page.now)));
  return { jobs, unknownIds: new Set(unknownIds), caller: answers[0][0].caller, nowMs };
}

function jobsOf({ submissions, tasks, hosts, now }: LedgerPage): ListedJob[] {
  const nowMs = Date.parse(now);
  const msOf = (time?: string) => (time === undefined ? undefined : Date.parse(time));
  const hostByName = new Map(hosts);
  const hostsOf = (names: string[] = []) => names.map((name) => hostByName.get(name) ?? name);
  return tasks.map(({ submission: at, ...task }) => {
    const submission = submissions[at] as Submission;
    const { arrayId } = submission;
    return Object.assign({}, submission, task, {
      array: arrayId === undefined || task.index === undefined ? undefined : { id: arrayId, index: task.index },
      hosts: hostsOf(task.workers),
      onlyWorkers: hostsOf(submission.onlyWorkers),
      excludeWorkers: hostsOf(submission.excludeWorkers),
      submittedAtMs: Date.parse(submission.submittedAt),
      notBeforeMs: msOf(task.notBefore),
      startedAtMs: msOf(task.startedAt),
      finishedAtMs: msOf(task.finishedAt),
      nowMs,
    });
  });
}
