import { hasEnded } from "../protocol/job.ts";
import type { JobSpec } from "../protocol/job-spec.ts";
import type { Job } from "../scheduling/job.ts";
import { revive } from "../scheduling/lifecycle.ts";
import type { Cluster } from "./cluster.ts";
import { saveJob } from "./save.ts";

export interface Parents {
  missingId: number | undefined;
  /** One that can no longer succeed. */
  broken: Job | undefined;
  unfinished: Job[];
}

export function findParents(cluster: Cluster, spec: JobSpec): Parents {
  const ids = [...new Set(spec.after)];
  const found = ids.map((id) => cluster.findJob(id));
  const parents = found.filter((parent) => parent !== undefined);
  return {
    missingId: ids[found.indexOf(undefined)],
    broken: parents.find(({ state }) => state === "failed" || state === "cancelled"),
    unfinished: parents.filter(({ state }) => !hasEnded(state)),
  };
}

/** Queues an ended job again, unless a parent stands in the way. Returns that parent. */
export function reviveJob(cluster: Cluster, job: Job): Job | undefined {
  const { broken, unfinished } = findParents(cluster, job.spec);
  if (broken) return broken;
  for (const parentId of job.spec.after ?? []) cluster.dependencies.remove(parentId, job.id);
  for (const parent of unfinished) cluster.dependencies.add(parent.id, job.id);
  saveJob(cluster, job, revive(job, unfinished.length));
  return undefined;
}
