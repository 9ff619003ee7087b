import { fieldsOfKind } from "../../src/protocol/job-spec-table.ts";

const ID_FIELDS = fieldsOfKind("ids");

function isSet(item: unknown): item is string {
  return typeof item === "string" && item.startsWith("set:");
}

/** Moves each `set:NAME` from a list of ids to the field for sets, as from `after` to `afterSets`. */
export function withSetsApart(fields: Record<string, unknown>): Record<string, unknown> {
  const apart = { ...fields };
  for (const field of ID_FIELDS) {
    const items: unknown[] = [fields[field]].flat();
    const sets = items.filter(isSet).map((item) => item.slice("set:".length));
    if (sets.length === 0) continue;
    apart[field] = items.filter((item) => !isSet(item));
    apart[`${field}Sets`] = [fields[`${field}Sets`] ?? [], sets].flat();
  }
  return apart;
}
