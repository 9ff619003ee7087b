import type { EndedState } from "../../protocol/job.ts";
import type { Sql } from "../host.ts";
import { Cell } from "./records.ts";

export type ParentState = EndedState | "unfinished";

const LISTED = "(SELECT value FROM json_each(?))";

/** Which jobs wait for which. A row is deleted once the parent's end has been applied to the child. */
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
  add(parentIds: number[], childId: number): void {
    if (parentIds.length === 0) return;
    this.#sql.run("INSERT INTO dependencies SELECT value, ? FROM json_each(?)", childId, JSON.stringify(parentIds));
    this.#count += parentIds.length;
  }

  /** For a retried child, which may still have rows for any of its parents. */
  replace(parentIds: number[], unfinishedIds: number[], childId: number): void {
    if (parentIds.length === 0) return;
    const rows = `FROM dependencies WHERE child_id = ? AND parent_id IN ${LISTED}`;
    const found = this.#sql.all<{ id: number }>(`SELECT parent_id AS id ${rows}`, childId, JSON.stringify(parentIds));
    const stored = new Set(found.map(({ id }) => id));
    const unfinished = new Set(unfinishedIds);
    const stale = [...stored.difference(unfinished)];
    this.#sql.run(`DELETE ${rows}`, childId, JSON.stringify(stale));
    this.#subtract(stale.length);
    this.add([...unfinished.difference(stored)], childId);
  }

  hasChildren(parentId: number): boolean {
    return this.#sql.all("SELECT 1 FROM dependencies WHERE parent_id = ? LIMIT 1", parentId).length > 0;
  }

  /** In order of id. A child keeps its rows when it is cancelled or archived, and is then not waiting. */
  firstChildrenOf(parentId: number, limit: number): { id: number; owner: string | null; isWaiting: 0 | 1 }[] {
    return this.#sql.all(
      `SELECT child_id AS id, owner, phase IS 'queued' AS isWaiting FROM dependencies LEFT JOIN jobs ON jobs.id = child_id
       WHERE parent_id = ? ORDER BY child_id LIMIT ?+0`,
      ...[parentId, limit],
    );
  }

  /** `children` is the start of what `firstChildrenOf` returned. */
  removeFirst(parentId: number, children: { id: number }[]): void {
    this.#sql.run("DELETE FROM dependencies WHERE parent_id = ? AND child_id <= ?", parentId, children.at(-1)?.id ?? 0);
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
