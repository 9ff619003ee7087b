// Which trees are kept, and what each person's objects take in R2.

import { treesOf } from "../../../protocol/data/inputs.ts";
import type { TreeName } from "../../../protocol/data/tree.ts";
import { hasEnded } from "../../../protocol/job-states.ts";
import type { Job } from "../../../scheduling/model/job.ts";
import type { Sql } from "../../host.ts";
import { Cell, RecordTable } from "../records.ts";

/** Its objects are tagged with its id, and are not collected while it is open. */
export interface Push {
  /** What it is for, such as `data:corpus`. */
  key: string;
  id: string;
  lapsesAtMs: number;
  /** An earlier try may have left objects that the tree does not use. */
  isResumed: boolean;
  /** The root of a payload's tree, of which the push is a holder. */
  tree?: string;
}

/** One person's objects. */
export interface ObjectStore {
  owner: string;
  bytes: number;
  pushes: Push[];
  /** How many batches of objects the collector has begun to delete. */
  deletions: number;
  isDeleting: boolean;
}

export class TreeStore {
  readonly #sql: Sql;
  readonly #objectStores: RecordTable<ObjectStore>;
  /** When each owner's objects are next to be collected. */
  readonly #collections: Cell<[owner: string, dueMs: number][]>;
  /** This step's changes, so that a batch of jobs writes a tree's row once. */
  readonly #changes = new Map<string, { tree: TreeName; holders: number }>();

  constructor(sql: Sql) {
    this.#sql = sql;
    this.#objectStores = new RecordTable(sql, "object_stores", "name");
    this.#collections = new Cell(sql, "collections", []);
  }

  objectsOf(owner: string): ObjectStore {
    return this.#objectStores.get(owner) ?? { owner, bytes: 0, pushes: [], deletions: 0, isDeleting: false };
  }

  allObjectStores(): ObjectStore[] {
    return this.#objectStores.all();
  }

  save(store: ObjectStore): void {
    this.#objectStores.put(store.owner, store);
  }

  isKept({ owner, sha256 }: TreeName): boolean {
    return this.#sql.all("SELECT 1 FROM trees WHERE owner = ? AND sha256 = ?", owner, sha256).length > 0;
  }

  keptBy(owner: string): string[] {
    return this.#sql
      .all<{ sha256: string }>("SELECT sha256 FROM trees WHERE owner = ?", owner)
      .map((row) => row.sha256);
  }

  /** A tree is kept while it has a holder: a dataset's version, a payload, or an unfinished job. */
  countHolder(tree: TreeName, change: 1 | -1): void {
    const key = `${tree.owner} ${tree.sha256}`;
    this.#changes.set(key, { tree, holders: (this.#changes.get(key)?.holders ?? 0) + change });
  }

  recordChange(before: Job | null, job: Job): void {
    const [held, holds] = [before !== null && !hasEnded(before.state), !hasEnded(job.state)];
    if (held !== holds) for (const tree of treesOf(job.inputs)) this.countHolder(tree, holds ? 1 : -1);
  }

  flush(nowMs: number): void {
    for (const { tree, holders } of this.#changes.values()) {
      if (holders === 0) continue;
      const { owner, sha256 } = tree;
      this.#sql.run(
        "INSERT INTO trees VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET holders = holders + excluded.holders",
        ...[owner, sha256, holders],
      );
      if (holders > 0) continue;
      this.#sql.run("DELETE FROM trees WHERE owner = ? AND sha256 = ? AND holders <= 0", owner, sha256);
      if (!this.isKept(tree)) this.collectBy(owner, nowMs);
    }
    this.#changes.clear();
  }

  /** An owner whose objects are due to be collected. */
  findDue(nowMs: number): string | undefined {
    return this.#collections.value.find(([, dueMs]) => dueMs <= nowMs)?.[0];
  }

  collectionDueMs(owner: string): number {
    return this.#collections.value.find(([each]) => each === owner)?.[1] ?? Number.POSITIVE_INFINITY;
  }

  collectBy(owner: string, dueMs: number): void {
    if (dueMs < this.collectionDueMs(owner)) this.rescheduleCollection(owner, dueMs);
  }

  rescheduleCollection(owner: string, dueMs: number): void {
    const others = this.#collections.value.filter(([each]) => each !== owner);
    this.#collections.set(Number.isFinite(dueMs) ? [...others, [owner, dueMs]] : others);
  }
}
