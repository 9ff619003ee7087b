// An agent ignores the fields of a spec that it does not know. So each field that agents act on is a feature:
// an agent's hello names those that it has, and a job is offered only to agents that have all that it uses.
import { CHECKPOINTS_FEATURE } from "./checkpoints.ts";
import type { JobSpec } from "./job-spec.ts";
import { AGENT_FIELDS, type FieldName } from "./job-spec-table.ts";
import { METRICS_FEATURE } from "./metrics.ts";
import { SIGNALS_FEATURE } from "./signals.ts";
import { STEPS_FEATURE } from "./step.ts";
import { VISITS_FEATURE } from "./visit.ts";

/** What 0.1.0 acts on. Every agent has these, so neither hellos nor jobs name them. Never add to this list. */
const OF_EVERY_AGENT: FieldName[] = [
  ...(["command", "type", "nodes", "gpus", "vramGb", "memoryGb", "requirePaths", "code", "workdir", "conda"] as const),
  ...(["image", "outputs", "env", "secrets", "timeLimitSeconds", "graceSeconds", "offlineLimitSeconds"] as const),
];

export const FEATURES: FieldName[] = AGENT_FIELDS.filter((field) => !OF_EVERY_AGENT.includes(field));

/** All that today's agent names in its hello. */
export const AGENT_FEATURES = [
  ...FEATURES,
  ...[VISITS_FEATURE, CHECKPOINTS_FEATURE, SIGNALS_FEATURE, STEPS_FEATURE, METRICS_FEATURE],
];

/** A field that is absent, false, zero or empty is not in use. */
export function featuresUsedBy(spec: JobSpec): string[] {
  return FEATURES.filter((field) => {
    const value = spec[field];
    return typeof value === "object" ? Object.keys(value).length > 0 : Boolean(value);
  });
}
