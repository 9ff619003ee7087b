import type { Sql } from "../host.ts";

export interface SnapshotName {
  owner: string;
  sha256: string;
}

export interface Snapshot extends SnapshotName {
  sizeBytes: number;
  /** Null once it is being deleted. */
  usedAtMs: number | null;
}

type Row = { [Column in keyof Snapshot]: Snapshot[Column] };
const SELECT = "SELECT owner, sha256, size_bytes AS sizeBytes, used_at_ms AS usedAtMs FROM snapshots";

export class SnapshotStore {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  get({ owner, sha256 }: SnapshotName): Snapshot | undefined {
    return this.#sql.all<Row>(`${SELECT} WHERE owner = ? AND sha256 = ?`, owner, sha256)[0];
  }

  put({ owner, sha256, sizeBytes, usedAtMs }: Snapshot): void {
    this.#sql.run("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?)", owner, sha256, sizeBytes, usedAtMs);
  }

  after({ owner, sha256 }: SnapshotName, limit: number): Snapshot[] {
    const query = `${SELECT} WHERE (owner, sha256) > (?, ?) ORDER BY owner, sha256 LIMIT ?+0`;
    return this.#sql.all<Row>(query, owner, sha256, limit);
  }

  /** Snapshots that are being deleted come first, then the longest unused. */
  stalest(limit: number): Snapshot[] {
    return this.#sql.all<Row>(`${SELECT} ORDER BY used_at_ms LIMIT ?+0`, limit);
  }

  delete({ owner, sha256 }: SnapshotName): void {
    this.#sql.run("DELETE FROM snapshots WHERE owner = ? AND sha256 = ?", owner, sha256);
  }
}
