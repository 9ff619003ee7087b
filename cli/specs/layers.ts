import { type JobSpec, jobSpec, mergeField } from "../../src/protocol/job-spec.ts";
import { type Flaw, findFlaw, tryParse } from "../../src/protocol/validate.ts";
import { withSetsApart } from "./set-references.ts";

/** A job has one environment, so each of these replaces the others. */
export const ENVIRONMENT_FIELDS = ["deps", "conda", "image"] as const;

/** Fields of a spec from one source: labq.yaml, a spec file, or the command line. */
export interface Layer {
  fields: Record<string, unknown>;
  /** Says where in the source the flaw is. */
  blame(flaw: Flaw): Error;
}

/** Later layers override earlier ones. An error points at the layer that gave the bad field, or else at `main`. */
export function combine(layers: Layer[], main: Layer): JobSpec {
  const merged = new Map<string, unknown>();
  for (const { fields } of layers) {
    if (ENVIRONMENT_FIELDS.some((field) => fields[field] !== undefined))
      for (const field of ENVIRONMENT_FIELDS) merged.delete(field);
    for (const [field, value] of Object.entries(fields)) merged.set(field, mergeField(field, merged.get(field), value));
  }
  // The schema fills in `cpus: 1`, so that value alone does not show a request.
  if (merged.get("cpus") === 1 && !merged.has("cpusRequested")) merged.set("cpusRequested", true);
  const result = tryParse(jobSpec, withSetsApart(Object.fromEntries(merged)));
  if (result.success) return result.data;

  const flaw = findFlaw(result.error);
  const [field, entry] = flaw.path.map(String);
  const givers = layers.filter(({ fields }) => field !== undefined && field in fields);
  const ofEntry = givers.findLast(({ fields }) => entry !== undefined && entry in Object(fields[field ?? ""]));
  throw (ofEntry ?? givers.at(-1) ?? main).blame(flaw);
}
