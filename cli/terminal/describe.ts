// Jobs and job sets in a few words.
import { formatDuration, formatMemory } from "../../src/protocol/format.ts";
import type { JobView } from "../../src/protocol/job.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { JOB_STATES } from "../../src/protocol/job-states.ts";
import { MIB_PER_GB } from "../../src/protocol/limits.ts";
import type { Counts } from "../../src/protocol/queue.ts";

export function describeGpus({ gpus = 0, nodes, vramGb }: JobSpec): string {
  const each = vramGb === undefined ? `${gpus}` : `${gpus > 1 ? `${gpus}×` : ""}${formatMemory(vramGb * MIB_PER_GB)}`;
  return nodes > 1 ? `${nodes}×${each}` : each;
}

export function describeOutcome({ id, state, reason }: JobView): string {
  if (reason?.code === "cancelled" && state === "cancelled") return `job ${id} was ${reason.message}`;
  const verb = state === "succeeded" || state === "failed" ? state : `is ${state}`;
  return `job ${id} ${verb}${reason ? `: ${reason.message}` : ""}`;
}

export function describeAge(from: string, to: string | null = null): string {
  return formatDuration(Math.max(0, Math.round(((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000)));
}

export function describeCounts(counts: Counts): string {
  return JOB_STATES.filter((state) => counts[state] > 0)
    .map((state) => `${counts[state]} ${state}`)
    .join(", ");
}

/** The exit code for `labq run` and the like. Never 0 for a stopped job, even if its signal handler exited with 0. */
export function exitCodeFor({ state, exitCode }: JobView): number {
  return state === "succeeded" ? 0 : exitCode || 1;
}
