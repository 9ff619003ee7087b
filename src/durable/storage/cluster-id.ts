import type { Host, Sql } from "../host.ts";
import { Cell } from "./records.ts";

const LENGTH = 8;

/**
 * Tells this cluster's jobs from those of any other that has counted 1, 2, 3. A backup carries it.
 * A cluster that 0.1.0 made has none, and is known by the clock that its job ids followed.
 */
export function clusterIdOf(sql: Sql, host: Pick<Host, "randomId">): string | undefined {
  const id = new Cell<string | null>(sql, "clusterId", null);
  if (id.value === null && new Cell(sql, "idEpochMs", null).value === null) id.set(host.randomId().slice(-LENGTH));
  return id.value ?? undefined;
}
