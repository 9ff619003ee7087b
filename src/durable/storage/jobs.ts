import { isLive, type JobState } from "../../protocol/job.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { type Entry, entryOf, groupKeyOf } from "../../scheduling/backlog.ts";
import { type Attempt, isReady, type Job } from "../../scheduling/job.ts";
import type { Sql, SqlValue } from "../host.ts";

type Row = { id: number; owner: string; queue: string; job_set_id: number; progress: string; spec: string };
type Progress = Omit<Job, "id" | "owner" | "queue" | "jobSetId" | "spec">;

const COLUMNS = "id, owner, queue, job_set_id, progress, spec";

/** The columns that jobs can be walked by, each with its index. */
const INDEX_OF = { phase: "jobs_by_phase", owner: "jobs_by_owner", queue: "jobs_by_queue", job_set_id: "jobs_by_set" };
export type JobFilter = Partial<Record<keyof typeof INDEX_OF, SqlValue>>;

/** The four live states are one phase, so that moving among them writes no index entry. */
export function phaseOf(state: JobState): string {
  return isLive(state) ? "live" : state;
}

export class JobStore {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  get(id: number): Job | undefined {
    return this.#select("WHERE id = ?", id)[0];
  }

  findByKey(owner: string, key: string): Job | undefined {
    return this.#select("WHERE owner = ? AND key = ?", owner, key)[0];
  }

  lastId(): number {
    return this.#sql.all<{ id: number | null }>("SELECT max(id) AS id FROM jobs")[0]?.id ?? 0;
  }

  /** Returns the job's group key if it is ready. */
  insert(job: Job): string | null {
    const line = lineColumnsOf(job);
    this.#sql.run(
      `INSERT INTO jobs (id, owner, queue, job_set_id, key, tier, spec, progress, phase, group_key, priority, not_before_ms)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      ...[job.id, job.owner, job.queue, job.jobSetId, job.spec.key ?? null, entryOf(job).tier],
      ...[JSON.stringify(job.spec), progressOf(job), ...line],
    );
    return line[1];
  }

  /** Returns the job's group key if it is ready. */
  update(before: Job, job: Job): string | null {
    if (isLive(before.state) && isLive(job.state)) {
      this.#sql.run("UPDATE jobs SET progress = ? WHERE id = ?", progressOf(job), job.id);
      return null;
    }
    const line = lineColumnsOf(job);
    this.#sql.run(
      "UPDATE jobs SET progress = ?, phase = ?, group_key = ?, priority = ?, not_before_ms = ? WHERE id = ?",
      ...[progressOf(job), ...line, job.id],
    );
    return line[1];
  }

  /** As stored, so that how keys are made may change between releases. */
  groupKeyOf(id: number): string | null {
    return (
      this.#sql.all<{ group_key: string | null }>("SELECT group_key FROM jobs WHERE id = ?", id)[0]?.group_key ?? null
    );
  }

  front(groupKey: string, limit: number): Entry[] {
    return this.#sql.all<{ id: number; priority: number; tier: number }>(
      "SELECT id, priority, tier FROM jobs WHERE group_key = ? ORDER BY priority DESC, tier, id LIMIT ?+0",
      ...[groupKey, limit],
    );
  }

  /** The first job of each group, at one index seek a group. */
  *groupHeads(): Generator<{ key: string; first: Job }> {
    for (let after = ""; ; ) {
      const [row] = this.#sql.all<Row & { group_key: string }>(
        `SELECT ${COLUMNS}, group_key FROM jobs WHERE group_key > ? ORDER BY group_key, priority DESC, tier, id LIMIT 1`,
        after,
      );
      if (!row) return;
      after = row.group_key;
      yield { key: after, first: toJob(row) };
    }
  }

  live(): Job[] {
    return this.#select("WHERE phase = 'live'");
  }

  delayedUntil(nowMs: number, limit: number): Job[] {
    return this.#select("WHERE not_before_ms <= ? ORDER BY not_before_ms LIMIT ?+0", nowMs, limit);
  }

  firstDelayEndMs(): number {
    const query = "SELECT min(not_before_ms) AS at FROM jobs WHERE not_before_ms IS NOT NULL";
    return this.#sql.all<{ at: number | null }>(query)[0]?.at ?? Number.POSITIVE_INFINITY;
  }

  /** Newest first. */
  before(id: number, filter: JobFilter, limit: number): Job[] {
    return this.#walk(filter, "id < ? ORDER BY id DESC LIMIT ?+0", id, limit);
  }

  /** Oldest first. */
  after(filter: JobFilter, id: number, limit: number): Job[] {
    return this.#walk(filter, "id > ? ORDER BY id LIMIT ?+0", id, limit);
  }

  /** Along the index of the filter's one column. */
  #walk(filter: JobFilter, range: string, ...bounds: number[]): Job[] {
    const [column, value] = Object.entries(filter)[0] ?? [];
    if (!column || value === undefined) return this.#select(`WHERE ${range}`, ...bounds);
    return this.#select(
      `INDEXED BY ${INDEX_OF[column as keyof JobFilter]} WHERE ${column} = ? AND ${range}`,
      value,
      ...bounds,
    );
  }

  #select(clause: string, ...values: SqlValue[]): Job[] {
    return this.#sql.all<Row>(`SELECT ${COLUMNS} FROM jobs ${clause}`, ...values).map(toJob);
  }
}

/** Attempts that a later one has replaced. The latest is in its job's row, so a job that runs once writes none here. */
export class AttemptStore {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  put(jobId: number, attempt: Attempt): void {
    this.#sql.run(
      "INSERT OR REPLACE INTO earlier_attempts VALUES (?, ?, ?)",
      jobId,
      attempt.number,
      JSON.stringify(attempt),
    );
  }

  /** Those numbered from `first` to `last`. */
  between(jobId: number, first: number, last: number): Attempt[] {
    const query = "SELECT record FROM earlier_attempts WHERE job_id = ? AND number BETWEEN ? AND ? ORDER BY number";
    return this.#sql
      .all<{ record: string }>(query, jobId, first, last)
      .map(({ record }) => JSON.parse(record) as Attempt);
  }
}

function lineColumnsOf(job: Job): [string, string | null, number, number | null] {
  return [phaseOf(job.state), isReady(job) ? groupKeyOf(job) : null, job.priority, job.notBeforeMs];
}

function progressOf({ id, owner, queue, jobSetId, spec, ...progress }: Job): string {
  return JSON.stringify(progress satisfies Progress);
}

function toJob({ id, owner, queue, job_set_id, progress, spec }: Row): Job {
  return {
    id,
    owner,
    queue,
    jobSetId: job_set_id,
    spec: JSON.parse(spec) as JobSpec,
    ...(JSON.parse(progress) as Progress),
  };
}
