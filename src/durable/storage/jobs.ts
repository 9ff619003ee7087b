import type { JobSpec } from "../../protocol/job-spec.ts";
import { hasEnded, isLive, type JobState } from "../../protocol/job-states.ts";
import { abridge, WHOLE_SPEC_BYTES_MAX } from "../../scheduling/lifecycle/abridge.ts";
import type { Mark } from "../../scheduling/limits/retention.ts";
import { type Entry, entryOf } from "../../scheduling/model/backlog.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Sql, SqlValue } from "../host.ts";
import type { Ledger } from "./ledger.ts";

type Row = { id: number; owner: string; queue: string; job_set_id: number; progress: string; spec: string };
type Head = { id: number; endedAtMs: number | null; bytes: number };
type SummaryRow = Omit<Row, "spec" | "progress"> & {
  phase: string;
  bytes: number;
  spec: string | null;
  progress: string | null;
};
type AbridgedRow = Omit<Row, "spec"> & { spec: string | null };
type Progress = Omit<Job, "id" | "owner" | "queue" | "jobSetId" | "spec" | "wholeSpecBytes"> & {
  /** Of an unfinished job with a large spec, so that a wake or a pass need not read the whole. */
  abridged?: Pick<Job, "spec" | "wholeSpecBytes">;
};

/** A row can be a megabyte, and several times that once parsed. The object has 128 MB. */
const BYTES_PER_LOAD_MAX = 2_000_000;
const SMALL_ROW_BYTES_MAX = 16_000;
/** Unlike `length`, `octet_length` does not read the text. */
const BYTES = "octet_length(spec) + octet_length(progress)";
const COLUMNS = "id, owner, queue, job_set_id, progress, spec";
const ABRIDGED_COLUMNS = `id, owner, queue, job_set_id, progress, iif(octet_length(spec) <= ${WHOLE_SPEC_BYTES_MAX}, spec, NULL) AS spec`;
/** A small job comes whole, since reading it afterwards would be billed as a second row. */
const SUMMARY_COLUMNS = `id, owner, queue, job_set_id, phase, ${BYTES} AS bytes,
  iif(${BYTES} <= ${SMALL_ROW_BYTES_MAX}, progress, NULL) AS progress, iif(${BYTES} <= ${SMALL_ROW_BYTES_MAX}, spec, NULL) AS spec`;

/** The columns that jobs can be walked by, each with its index. */
const INDEX_OF = { phase: "jobs_by_phase", owner: "jobs_by_owner", queue: "jobs_by_queue", job_set_id: "jobs_by_set" };
/** The index leaves out succeeded jobs, which are the most. SQLite uses it only if a query repeats this condition. */
const HAS_PHASE_ENTRY = "phase <> 'succeeded'";
export type JobFilter = Partial<Record<keyof typeof INDEX_OF, SqlValue>>;

/** What is known of a job without parsing it. */
export interface JobSummary extends Pick<Job, "id" | "owner" | "queue" | "jobSetId"> {
  phase: string;
  bytes: number;
  load(): Job;
}

/** The four live states are one phase, so that moving among them writes no index entry. */
function phaseOf(state: JobState): string {
  return isLive(state) ? "live" : state;
}

export class JobStore {
  readonly #sql: Sql;
  readonly #ledger: Ledger;

  constructor(sql: Sql, ledger: Ledger) {
    this.#sql = sql;
    this.#ledger = ledger;
  }

  get(id: number): Job | undefined {
    return this.#select("WHERE id = ?", id)[0];
  }

  getAbridged(id: number): Job | undefined {
    return this.#selectAbridged("WHERE id = ?", id)[0];
  }

  /** The job with its whole spec. */
  unabridge(job: Job): Job {
    if (job.wholeSpecBytes === undefined) return job;
    const [row] = this.#sql.all<{ spec: string }>("SELECT spec FROM jobs WHERE id = ?", job.id);
    if (!row) throw new Error(`job ${job.id} is in the cache and not in storage`);
    return { ...job, spec: JSON.parse(row.spec) as JobSpec, wholeSpecBytes: undefined };
  }

  findByKey(owner: string, key: string): Job | undefined {
    return this.#select("WHERE owner = ? AND key = ?", owner, key)[0];
  }

  hasKey(owner: string, key: string): boolean {
    return this.#sql.all("SELECT 1 FROM jobs WHERE owner = ? AND key = ?", owner, key).length > 0;
  }

  lastId(): number {
    return this.#sql.all<{ id: number | null }>("SELECT max(id) AS id FROM jobs")[0]?.id ?? 0;
  }

  /** `groupKey` is null unless the job is ready. */
  insert(job: Job, groupKey: string | null): void {
    const line = lineColumnsOf(job, groupKey);
    this.#sql.run(
      `INSERT INTO jobs (id, owner, queue, job_set_id, key, tier, spec, progress, phase, group_key, priority, not_before_ms, finished_at_ms)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      ...[job.id, job.owner, job.queue, job.jobSetId, job.spec.key ?? null, entryOf(job).tier],
      ...[JSON.stringify(job.spec), progressOf(abridge(job)), ...line],
    );
    this.#ledger.add(job, groupKey);
  }

  /** `job` has been through `abridge`. */
  update(before: Job, job: Job, groupKey: string | null): void {
    this.#ledger.update(before, job, groupKey);
    // Setting an indexed column is billed even when its value stays.
    if (job.state !== "queued" && phaseOf(before.state) === phaseOf(job.state)) {
      this.#sql.run("UPDATE jobs SET progress = ? WHERE id = ?", progressOf(job), job.id);
      return;
    }
    const line = lineColumnsOf(job, groupKey);
    this.#sql.run(
      "UPDATE jobs SET progress = ?, phase = ?, group_key = ?, priority = ?, not_before_ms = ?, finished_at_ms = ? WHERE id = ?",
      ...[progressOf(job), ...line, job.id],
    );
  }

  /** Read and not computed, since the key depends on the lines that there were, and on the release that stored it. */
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

  /** The next in its group's order. Each condition is one seek in the index, which a single query would scan. */
  entryAfter(groupKey: string, { priority, tier, id }: Entry): Entry | undefined {
    const first = (condition: string, ...values: number[]) =>
      this.#sql.all<{ id: number; priority: number; tier: number }>(
        `SELECT id, priority, tier FROM jobs INDEXED BY jobs_ready WHERE group_key = ? AND ${condition} ORDER BY priority DESC, tier, id LIMIT 1`,
        ...[groupKey, ...values],
      )[0];
    return (
      first("priority = ? AND tier = ? AND id > ?", priority, tier, id) ??
      first("priority = ? AND tier > ?", priority, tier) ??
      first("priority < ?", priority)
    );
  }

  /** The first job of each group, abridged, at one index seek a group. */
  *groupHeads(): Generator<{ key: string; first: Job }> {
    for (let after = ""; ; ) {
      const [row] = this.#sql.all<AbridgedRow & { group_key: string }>(
        `SELECT ${ABRIDGED_COLUMNS}, group_key FROM jobs WHERE group_key > ? ORDER BY group_key, priority DESC, tier, id LIMIT 1`,
        after,
      );
      if (!row) return;
      after = row.group_key;
      yield { key: after, first: this.#toAbridged(row) };
    }
  }

  /** Abridged. */
  firstQueuedId(): number | undefined {
    return this.#summary(...along({ phase: "queued" }, "id > ? ORDER BY id LIMIT 1", 0))?.id;
  }

  live(): Job[] {
    return this.#selectAbridged(`WHERE phase = 'live' AND ${HAS_PHASE_ENTRY}`);
  }

  /** Fewer than `limit` if they are large. */
  delayedUntil(nowMs: number, limit: number): Job[] {
    return this.#load(this.#heads("not_before_ms <= ? ORDER BY not_before_ms LIMIT ?+0", nowMs, limit));
  }

  firstDelayEndMs(): number {
    const query = "SELECT min(not_before_ms) AS at FROM jobs WHERE not_before_ms IS NOT NULL";
    return this.#sql.all<{ at: number | null }>(query)[0]?.at ?? Number.POSITIVE_INFINITY;
  }

  firstEndAfter(mark: Mark): number | undefined {
    return this.#headsEndedBetween(mark, Number.MAX_SAFE_INTEGER, 1)[0]?.endedAtMs ?? undefined;
  }

  /** In the order in which they ended. Fewer than `limit` if they are large. */
  endedBetween(mark: Mark, untilMs: number, limit: number): Job[] {
    return this.#load(this.#headsEndedBetween(mark, untilMs, limit));
  }

  /** The last to end first. Fewer than `limit` if they are large. */
  lastEnded(limit: number): Job[] {
    return this.#load(this.#heads("finished_at_ms IS NOT NULL ORDER BY finished_at_ms DESC LIMIT ?+0", limit));
  }

  /** Newest first. Fewer than `limit` if they are large. */
  someBefore(id: number, limit: number): Job[] {
    return this.#load(this.#heads("id < ? ORDER BY id DESC LIMIT ?+0", id, limit));
  }

  /** As "OWNER HASH", for the jobs submitted by then. Null if too many jobs or bytes would have to be read. */
  snapshotsOfUnfinished(submittedByMs: number, most: { jobs: number; bytes: number }): Set<string> | null {
    const needed = new Set<string>();
    let { jobs, bytes } = most;
    for (const phase of ["queued", "live"]) {
      const after = (id: number) => this.#summary(...along({ phase }, "id > ? ORDER BY id LIMIT 1", id));
      for (let summary = after(0); summary; summary = after(summary.id)) {
        bytes -= summary.bytes;
        if (--jobs < 0 || bytes < 0) return null;
        const { owner, spec, submittedAtMs } = summary.load();
        if (submittedAtMs > submittedByMs) break;
        needed.add(`${owner} ${spec.code}`).add(`${owner} ${spec.slurm?.bundle}`);
      }
    }
    return needed;
  }

  delete(job: Job): void {
    this.#sql.run("DELETE FROM jobs WHERE id = ?", job.id);
    this.#ledger.remove(job);
  }

  /** The newest job with a lower id. */
  summaryBefore(id: number, filter: JobFilter): JobSummary | undefined {
    return this.#summary(...along(filter, "id < ? ORDER BY id DESC LIMIT 1", id));
  }

  /** Oldest first. */
  after(filter: JobFilter, id: number, limit: number): Job[] {
    return this.#select(...along(filter, "id > ? ORDER BY id LIMIT ?+0", id, limit));
  }

  #headsEndedBetween([atMs, id]: Mark, untilMs: number, limit: number): Head[] {
    // Two queries. A single one would reread every job that ended in the mark's millisecond, as in a bulk cancel.
    const alike =
      atMs > untilMs ? [] : this.#heads("finished_at_ms = ? AND id > ? ORDER BY id LIMIT ?+0", atMs, id, limit);
    const later = "finished_at_ms > ? AND finished_at_ms <= ? ORDER BY finished_at_ms, id LIMIT ?+0";
    return [...alike, ...this.#heads(later, atMs, untilMs, limit - alike.length)];
  }

  #heads(condition: string, ...values: number[]): Head[] {
    const columns = `id, finished_at_ms AS endedAtMs, ${BYTES} AS bytes`;
    return this.#sql.all<Head>(`SELECT ${columns} FROM jobs WHERE ${condition}`, ...values);
  }

  #load(heads: Head[]): Job[] {
    const jobs: Job[] = [];
    let bytes = 0;
    for (const head of heads) {
      if (bytes > BYTES_PER_LOAD_MAX) break;
      bytes += head.bytes;
      jobs.push(...this.#select("WHERE id = ?", head.id));
    }
    return jobs;
  }

  #summary(clause: string, ...values: SqlValue[]): JobSummary | undefined {
    const [row] = this.#sql.all<SummaryRow>(`SELECT ${SUMMARY_COLUMNS} FROM jobs ${clause}`, ...values);
    if (!row) return undefined;
    const { id, owner, queue, job_set_id: jobSetId, phase, bytes } = row;
    const load = () => (row.spec === null ? (this.get(id) as Job) : toJob(row as Row));
    return { id, owner, queue, jobSetId, phase, bytes, load };
  }

  #select(clause: string, ...values: SqlValue[]): Job[] {
    return this.#sql.all<Row>(`SELECT ${COLUMNS} FROM jobs ${clause}`, ...values).map(toJob);
  }

  #selectAbridged(clause: string, ...values: SqlValue[]): Job[] {
    const rows = this.#sql.all<AbridgedRow>(`SELECT ${ABRIDGED_COLUMNS} FROM jobs ${clause}`, ...values);
    return rows.map((row) => this.#toAbridged(row));
  }

  #toAbridged(row: AbridgedRow): Job {
    if (row.spec !== null) return toJob(row as Row);
    const { id, owner, queue, job_set_id: jobSetId } = row;
    const { abridged, ...progress } = JSON.parse(row.progress) as Progress;
    // A job that has ended, or that 0.1.0 stored, has no abridged copy.
    return abridged ? { ...progress, id, owner, queue, jobSetId, ...abridged } : abridge(this.get(id) as Job);
  }
}

/** The clause and values that walk a range along the index of the filter's one column. */
function along(filter: JobFilter, range: string, ...bounds: number[]): [clause: string, ...values: SqlValue[]] {
  const [column, value] = Object.entries(filter)[0] ?? [];
  if (!column || value === undefined) return [`WHERE ${range}`, ...bounds];
  const condition = column === "phase" ? `phase = ? AND ${HAS_PHASE_ENTRY}` : `${column} = ?`;
  return [`INDEXED BY ${INDEX_OF[column as keyof JobFilter]} WHERE ${condition} AND ${range}`, value, ...bounds];
}

function lineColumnsOf(job: Job, groupKey: string | null): SqlValue[] {
  return [phaseOf(job.state), groupKey, job.priority, job.notBeforeMs, job.finishedAtMs];
}

function progressOf({ id, owner, queue, jobSetId, spec, wholeSpecBytes, ...progress }: Job): string {
  if (wholeSpecBytes === undefined || hasEnded(progress.state)) return JSON.stringify(progress satisfies Progress);
  return JSON.stringify({ ...progress, abridged: { spec, wholeSpecBytes } } satisfies Progress);
}

function toJob({ id, owner, queue, job_set_id, progress, spec }: Row): Job {
  // Spreading into a new object takes longer than all the parsing.
  return Object.assign(JSON.parse(progress) as Progress, {
    id,
    owner,
    queue,
    jobSetId: job_set_id,
    spec: JSON.parse(spec) as JobSpec,
    abridged: undefined,
  });
}
