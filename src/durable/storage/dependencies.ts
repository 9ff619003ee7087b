import type { EndedState } from "../../protocol/job-states.ts";
import type { DependencyKey } from "../../scheduling/lifecycle/dependencies.ts";
import type { Sql } from "../host.ts";
import { Cell } from "./records.ts";

export type ParentState = EndedState | "unfinished";

const LISTED = "(SELECT value FROM json_each(?))";
const OF_CHILD = `FROM dependencies WHERE child_id = ? AND parent_id IN ${LISTED}`;

/**
 * Which jobs wait for what. `parent_id` holds a dependency's key, which SQLite keeps as text where it is no number.
 * A row is deleted once the child has been told that the dependency is met or broken.
 */
export class DependencyStore {
  readonly #sql: Sql;
  readonly #savedCount: Cell<number>;
  #count: number;

  constructor(sql: Sql) {
    this.#sql = sql;
    this.#savedCount = new Cell(sql, "dependencies", 0);
    this.#count = this.#savedCount.value;
  }

  /** How many rows there are. Those that 0.1.0 stored were not counted. */
  get count(): number {
    return this.#count;
  }

  /** Leaves out the jobs that do not exist. It reads no spec, since these columns come before it in a row. */
  statesOf(jobIds: number[]): { id: number; state: ParentState }[] {
    const state = "iif(finished_at_ms IS NULL, 'unfinished', phase) AS state";
    return this.#sql.all(`SELECT id, ${state} FROM jobs WHERE id IN ${LISTED}`, JSON.stringify(jobIds));
  }

  /** The child must not be waiting for any of these yet. */
  add(keys: DependencyKey[], childId: number): void {
    if (keys.length === 0) return;
    this.#sql.run("INSERT INTO dependencies SELECT value, ? FROM json_each(?)", childId, JSON.stringify(keys));
    this.#count += keys.length;
  }

  /** Those of these keys for which the child has a row. */
  keysOf(childId: number, keys: DependencyKey[]): DependencyKey[] {
    const query = `SELECT parent_id AS id ${OF_CHILD}`;
    return this.#sql.all<{ id: DependencyKey }>(query, childId, JSON.stringify(keys)).map(({ id }) => id);
  }

  /** The newest waiting job with a lower id. The second condition on `phase` lets SQLite use the index. */
  waitingBefore(id: number): { id: number; owner: string; jobSetId: number } | undefined {
    return this.#sql.all<{ id: number; owner: string; jobSetId: number }>(
      `SELECT id, owner, job_set_id AS jobSetId FROM jobs INDEXED BY jobs_by_phase
       WHERE phase = 'queued' AND phase <> 'succeeded' AND id < ? ORDER BY id DESC LIMIT 1`,
      id,
    )[0];
  }

  /** For a retried or changed child, which may still have rows for any of its parents. */
  replace(keys: DependencyKey[], unmetKeys: DependencyKey[], childId: number): void {
    if (keys.length === 0) return;
    const stored = new Set(this.keysOf(childId, keys));
    const unmet = new Set(unmetKeys);
    const stale = [...stored.difference(unmet)];
    this.#sql.run(`DELETE ${OF_CHILD}`, childId, JSON.stringify(stale));
    this.#subtract(stale.length);
    this.add([...unmet.difference(stored)], childId);
  }

  hasChildren(key: DependencyKey): boolean {
    return this.#sql.all("SELECT 1 FROM dependencies WHERE parent_id = ? LIMIT 1", key).length > 0;
  }

  keysStartingWith(prefix: string): string[] {
    const query = "SELECT DISTINCT parent_id AS key FROM dependencies WHERE parent_id BETWEEN ? AND ?";
    return this.#sql.all<{ key: string }>(query, prefix, `${prefix}~`).map(({ key }) => key);
  }

  /** In order of id. A child keeps its rows when it is cancelled or archived, and is then not waiting. */
  firstChildrenOf(key: DependencyKey, limit: number): { id: number; owner: string | null; isWaiting: 0 | 1 }[] {
    return this.#sql.all(
      `SELECT child_id AS id, owner, phase IS 'queued' AS isWaiting FROM dependencies LEFT JOIN jobs ON jobs.id = child_id
       WHERE parent_id = ? ORDER BY child_id LIMIT ?+0`,
      ...[key, limit],
    );
  }

  /** `children` is the start of what `firstChildrenOf` returned. */
  removeFirst(key: DependencyKey, children: { id: number }[]): void {
    this.#sql.run("DELETE FROM dependencies WHERE parent_id = ? AND child_id <= ?", key, children.at(-1)?.id ?? 0);
    this.#subtract(children.length);
  }

  /** Call at the end of a step. */
  flush(): void {
    this.#savedCount.set(this.#count);
  }

  #subtract(rows: number): void {
    this.#count = Math.max(0, this.#count - rows);
  }
}
