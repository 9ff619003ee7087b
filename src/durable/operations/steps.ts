// The records of a job's steps. They only inform: a step runs with or without one.

import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { isLive } from "../../protocol/job-states.ts";
import type { Actor } from "../access/actor.ts";
import { requireJob, requireRankNumber } from "../access/lookups.ts";
import type { Parts } from "../state/cluster.ts";
import { requireRowsForChange } from "../state/spending.ts";

export function recordStep(
  cluster: Parts<"host" | "stores" | "scheduling" | "jobWriter" | "step">,
  actor: Actor,
  { params: { id, number }, body }: InputOf<"recordStep">,
): Record<string, never> {
  const job = requireJob(cluster, id);
  if (job.owner !== actor.name)
    throw new ApiError("forbidden", `only its owner, ${job.owner}, may record the steps of job ${id}`);
  if (!isLive(job.state)) throw new ApiError("conflict", `job ${id} is not running: its state is ${job.state}`);
  for (const rank of body.ranks) requireRankNumber(job, rank);
  const { steps = [] } = job;
  const known = steps.find((step) => step.number === number);
  // A start may arrive after its end. And with two writes at most for each number, the cap bounds the rows.
  if (known && (known.finishedAt !== null || body.finishedAt === null)) return {};
  requireRowsForChange(cluster, actor);
  const all = [...steps.filter((step) => step !== known), { number, ...body }];
  cluster.jobWriter.save(cluster.step, job, { ...job, steps: all.sort((a, b) => a.number - b.number) });
  return {};
}
