import type { Attempt, Job } from "../../scheduling/model/job.ts";
import type { Sql } from "../host.ts";

/** Enough for a full page of attempts on one worker. A wide gang's can take a megabyte each. */
const ATTEMPT_BYTES_PER_LOAD_MAX = 20_000_000;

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

  /** One of a job's attempts, the latest included. */
  find(job: Job, number: number): Attempt | undefined {
    return job.attempt?.number === number ? job.attempt : this.#between(job.id, number, number)[0];
  }

  deleteOf(jobId: number): void {
    this.#sql.run("DELETE FROM earlier_attempts WHERE job_id = ?", jobId);
  }

  /** The last `limit` of those before this number, oldest first. Fewer if they are large. */
  before(jobId: number, number: number, limit: number): Attempt[] {
    const sizes = this.#sql.all<{ number: number; bytes: number }>(
      "SELECT number, octet_length(record) AS bytes FROM earlier_attempts WHERE job_id = ? AND number BETWEEN ? AND ? ORDER BY number DESC",
      ...[jobId, number - limit, number - 1],
    );
    let first = number;
    let bytes = 0;
    for (const size of sizes) {
      bytes += size.bytes;
      if (bytes <= ATTEMPT_BYTES_PER_LOAD_MAX) first = size.number;
    }
    return this.#between(jobId, first, number - 1);
  }

  #between(jobId: number, first: number, last: number): Attempt[] {
    const query = "SELECT record FROM earlier_attempts WHERE job_id = ? AND number BETWEEN ? AND ? ORDER BY number";
    return this.#sql
      .all<{ record: string }>(query, jobId, first, last)
      .map(({ record }) => JSON.parse(record) as Attempt);
  }
}
