// The fields of a spec that say what a job waits for.

import type * as z from "zod";
import type { jobSpecFields } from "./job-spec-table.ts";

/** For each condition: the field that lists jobs, and the one that lists job sets. */
export const DEPENDENCY_LISTS = [
  { condition: "success", ids: "after", sets: "afterSets" },
  { condition: "end", ids: "afterAny", sets: "afterAnySets" },
  { condition: "failure", ids: "afterFailure", sets: "afterFailureSets" },
  { condition: "start", ids: "afterStart", sets: "afterStartSets" },
] as const;

export const DEPENDENCY_FIELDS = [
  ...DEPENDENCY_LISTS.flatMap(({ ids, sets }) => [ids, sets]),
  ...(["anyDependency", "singleton"] as const),
];

export type DependencyFields = {
  [Field in (typeof DEPENDENCY_FIELDS)[number]]?: z.output<(typeof jobSpecFields)[Field]>;
};

/** Each field is present, if only as undefined, so that spreading the result replaces them all. */
export function dependencyFieldsOf(spec: DependencyFields): DependencyFields {
  return Object.fromEntries(DEPENDENCY_FIELDS.map((field) => [field, spec[field]]));
}
