import type { Parts } from "../state/cluster.ts";

export function describeMissing({ stores }: Parts<"stores">, id: number): string {
  const hint = id <= stores.expired.value.lastJobId ? '; if it has been archived, "labq export" has its record' : "";
  return `there is no job ${id}${hint}`;
}
