import type { Reason } from "../../protocol/fields.ts";
import { isoTime } from "../../protocol/format.ts";
import type { JobState } from "../../protocol/job-states.ts";
import type { NotifyEvent } from "../../protocol/notify-events.ts";
import { type Counts, emptyCounts, type JobSetEvent, type JobSetView } from "../../protocol/queue.ts";
import type { Tallies } from "../../scheduling/lifecycle/hold-back.ts";
import { hasPartialOutputs, type Job } from "../../scheduling/model/job.ts";
import type { Sql, SqlValue } from "../host.ts";
import { type CohortBook, cohortsOf, countInCohorts } from "./cohorts.ts";

export interface JobSet extends CohortBook {
  /** The id of its first job. */
  id: number;
  queue: string;
  name: string;
  owners: string[];
  counts: Counts;
  /** In the order of `owners`. Kept once there are two, except in a set that had two before labq kept this. */
  ownersCounts?: Counts[];
  lastJobId: number;
  submittedAtMs: number;
  lastSeq: number;
  /** Events are kept in the set's row until they fill a page, so that an event costs no row of its own. */
  recentEvents: StoredEvent[];
  tallies?: Tallies;
  refusedRetries?: JobSetView["refusedRetries"];
  /** One for each person whose jobs here have `notify`, until that person has been told of the set's end. */
  subscriptions?: Subscription[];
}

export interface Subscription {
  person: string;
  events: NotifyEvent[];
  /** A set posts only its first start, and its first requeue. */
  posted?: NotifyEvent[];
  /** What the messages call the set. */
  title: string;
  /** The person's first few jobs that failed, less those that have been retried. Absent if none has failed. */
  failedIds?: number[];
  /** When the set was last left with no unfinished job. */
  endedAtMs?: number;
}

export type JobSetSummary = Omit<JobSet, "recentEvents">;
type JobSetFilter = { name?: string; queue?: string };
type StoredEvent = [jobId: number, attempt: number, state: JobState, atMs: number, reason: Reason | null];

const SUMMARY = "json_remove(record, '$.recentEvents', '$.cohorts', '$.uploadingIds', '$.stretches')";
const RECENT_EVENTS_MAX = 50;
const EVENTS_PER_ROW_MAX = 250;

export class JobSetStore {
  readonly #sql: Sql;
  /** The sets that this step has changed, each with the seq it had before. */
  readonly #changed = new Map<number, { set: JobSet; seqBefore: number }>();

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  get(id: number): JobSet | undefined {
    return this.#changed.get(id)?.set ?? this.#select("WHERE id = ?", id)[0];
  }

  find(queue: string, name: string): JobSet | undefined {
    for (const { set } of this.#changed.values()) if (set.name === name && set.queue === queue) return set;
    return this.#select("WHERE name = ? AND queue = ?", name, queue)[0];
  }

  /** The ids of the sets with this name, in one queue or in all. */
  idsNamed(name: string, queue: string | undefined): number[] {
    const [condition, values] = matching({ name, queue });
    return this.#sql.all<{ id: number }>(`SELECT id FROM job_sets WHERE ${condition}`, ...values).map(({ id }) => id);
  }

  /** Newest first, and without their events, which can be a hundred times the rest. */
  before(id: number, { name, queue }: JobSetFilter, limit: number): JobSetSummary[] {
    const read = (clause: string, ...values: SqlValue[]) =>
      this.#sql
        .all<{ summary: string }>(`SELECT ${SUMMARY} AS summary FROM job_sets WHERE ${clause}`, ...values)
        .map(({ summary }) => JSON.parse(summary) as JobSetSummary);
    if (name === undefined) {
      const [condition, values] = matching({ queue });
      return read(`${condition} AND id < ? ORDER BY id DESC LIMIT ?+0`, ...values, id, limit);
    }
    // The index of names is not in the order of ids.
    const ids = this.idsNamed(name, queue).filter((each) => each < id);
    return ids
      .sort((a, b) => b - a)
      .slice(0, limit)
      .flatMap((each) => read("id = ?", each));
  }

  /** The set is stored with its first event. */
  create(id: number, queue: string, name: string, nowMs: number): void {
    const empty = { owners: [], counts: emptyCounts(), lastSeq: 0, recentEvents: [] };
    const set: JobSet = { id, queue, name, lastJobId: id, submittedAtMs: nowMs, ...empty };
    this.#changed.set(id, { set, seqBefore: 0 });
  }

  /** The set, which the next flush writes with whatever has been changed in it. */
  edit(id: number): JobSet | undefined {
    const set = this.get(id);
    if (set && !this.#changed.has(id)) this.#changed.set(id, { set, seqBefore: set.lastSeq });
    return set;
  }

  recordChange(before: Job | null, job: Job, reason: Reason | null, nowMs: number): void {
    const set = this.edit(job.jobSetId);
    if (!set) return;
    countForOwner(set, before, job);
    if (before) set.counts[before.state]--;
    set.counts[job.state]++;
    countInCohorts(set, before, job);
    set.lastJobId = Math.max(set.lastJobId, job.id);
    set.recentEvents.push([job.id, job.attempt?.number ?? 0, job.state, nowMs, reason]);
    set.lastSeq++;
  }

  recordUpload(job: Job): void {
    const isWanted = hasPartialOutputs(job) || cohortsOf(this.get(job.jobSetId) ?? {}, job.id).length > 0;
    const set = isWanted ? this.edit(job.jobSetId) : undefined;
    if (set) countInCohorts(set, job, job);
  }

  recordRename({ jobSetId }: Job): void {
    const set = this.get(jobSetId)?.jobName === undefined ? undefined : this.edit(jobSetId);
    if (set) set.jobName = undefined;
  }

  noteRefusedRetry({ id: jobId, jobSetId }: Job, message: string): void {
    const set = this.edit(jobSetId);
    if (set)
      set.refusedRetries = { jobId, message, ...set.refusedRetries, count: (set.refusedRetries?.count ?? 0) + 1 };
  }

  eventsAfter(set: JobSet, seq: number, limit: number): JobSetEvent[] {
    const events: JobSetEvent[] = [];
    const take = (stored: StoredEvent[], lastSeq: number) =>
      events.push(...numbered(stored.slice(Math.max(0, stored.length - (lastSeq - seq))), lastSeq));
    const firstRecentSeq = set.lastSeq - set.recentEvents.length + 1;
    while (events.length < limit) {
      const reached = events.at(-1)?.seq ?? seq;
      const [row] =
        reached + 1 >= firstRecentSeq
          ? []
          : this.#sql.all<{ last_seq: number; events: string }>(
              "SELECT last_seq, events FROM event_pages WHERE job_set_id = ? AND last_seq > ? ORDER BY last_seq LIMIT 1",
              ...[set.id, reached],
            );
      if (!row) {
        take(set.recentEvents, set.lastSeq);
        break;
      }
      take(JSON.parse(row.events) as StoredEvent[], row.last_seq);
    }
    return events.slice(0, limit);
  }

  /** Deletes the pages whose events are all from `untilMs` or earlier. The other events keep their numbers. */
  forgetEvents(id: number, untilMs: number): void {
    const firstKept =
      "SELECT last_seq FROM event_pages WHERE job_set_id = ? AND last_at_ms > ? ORDER BY last_seq LIMIT 1";
    this.#sql.run(
      `DELETE FROM event_pages WHERE job_set_id = ? AND last_seq < coalesce((${firstKept}), ?)`,
      ...[id, id, untilMs, Number.MAX_SAFE_INTEGER],
    );
  }

  delete(id: number): void {
    this.#sql.run("DELETE FROM event_pages WHERE job_set_id = ?", id);
    this.#sql.run("DELETE FROM job_sets WHERE id = ?", id);
  }

  /** Writes each changed set once, and returns them. */
  flush(): { set: JobSet; seqBefore: number }[] {
    const changed = [...this.#changed.values()];
    this.#changed.clear();
    for (const { set, seqBefore } of changed) {
      while (set.recentEvents.length > RECENT_EVENTS_MAX) {
        const page = set.recentEvents.splice(0, EVENTS_PER_ROW_MAX);
        const last = [set.lastSeq - set.recentEvents.length, page.at(-1)?.[3] ?? 0];
        this.#sql.run("INSERT INTO event_pages VALUES (?, ?, ?, ?)", set.id, ...last, JSON.stringify(page));
      }
      if (seqBefore > 0) this.#sql.run("UPDATE job_sets SET record = ? WHERE id = ?", JSON.stringify(set), set.id);
      else this.#sql.run("INSERT INTO job_sets VALUES (?, ?, ?, ?)", set.id, set.queue, set.name, JSON.stringify(set));
    }
    return changed;
  }

  #select(clause: string, ...values: SqlValue[]): JobSet[] {
    const rows = this.#sql.all<{ record: string }>(`SELECT record FROM job_sets ${clause}`, ...values);
    return rows.map(({ record }) => JSON.parse(record) as JobSet);
  }
}

/** Call before the set's own counts change. */
function countForOwner(set: JobSet, before: Job | null, { owner, state }: Job): void {
  if (!set.owners.includes(owner)) {
    if (set.owners.length === 1) set.ownersCounts = [{ ...set.counts }];
    set.owners.push(owner);
    set.ownersCounts?.push(emptyCounts());
  }
  const counts = set.ownersCounts?.[set.owners.indexOf(owner)];
  if (!counts) return;
  if (before) counts[before.state]--;
  counts[state]++;
}

function matching(filter: JobSetFilter): [condition: string, values: string[]] {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  return [given.map(([column]) => `${column} = ?`).join(" AND ") || "TRUE", given.map(([, value]) => value)];
}

function numbered(events: StoredEvent[], lastSeq: number): JobSetEvent[] {
  return events.map(([jobId, attempt, state, atMs, reason], index) => ({
    seq: lastSeq - events.length + 1 + index,
    jobId,
    attempt,
    state,
    reason,
    at: isoTime(atMs),
  }));
}
