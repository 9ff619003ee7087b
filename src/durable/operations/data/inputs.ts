// Tells a worker where the outputs are that one of its attempts has as an input.

import type { FixedInput } from "../../../protocol/data/inputs.ts";
import type { InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { type Job, refOf } from "../../../scheduling/model/job.ts";
import type { Actor } from "../../access/actor.ts";
import { requireRank } from "../../access/lookups.ts";
import type { Parts } from "../../state/cluster.ts";
import { Effort } from "../../state/effort.ts";
import { attemptPathOf } from "../../storage/file-paths.ts";
import { findOutputsFault } from "../../views/standings.ts";

export interface InputPage {
  /** `folder` holds a folder for each rank. `ranks` is 0 for a job without outputs. */
  jobs: { id: number; folder: string; ranks: number }[];
  /** The id that the next page begins after. */
  nextAfter: number | null;
}

export function listInput(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { query: { input: index, after, limit, ...ref } }: InputOf<"listInput">,
): InputPage {
  const input = requireRank(cluster, actor, ref).job.inputs?.[index];
  if (!input || input.kind === "data") throw new ApiError("not_found", `job ${ref.jobId} has no such input`);
  const { members, nextAfter } =
    input.kind === "set"
      ? readSuccesses(cluster, input, after, limit)
      : { members: [cluster.scheduling.findJob(input.jobId)], nextAfter: null };
  const jobs = members.map((job) => {
    if (!job?.attempt) throw new ApiError("not_found", "its job has been archived");
    const fault = findOutputsFault(cluster, job);
    if (fault) throw new ApiError("not_found", fault);
    const { placements } = job.attempt;
    // Only a job that ended before its set kept count of uploads can get here.
    if (placements.some(({ outputs }) => outputs === "worker"))
      throw new ApiError("unavailable", `the outputs of job ${job.id} are still being stored`);
    const ranks = job.spec.outputs?.length ? placements.length : 0;
    return { id: job.id, folder: attemptPathOf("outputs", refOf(job.id, job.attempt)), ranks };
  });
  return { jobs, nextAfter };
}

function readSuccesses(
  { stores }: Parts<"stores">,
  { jobSetId, lastJobId, successes }: FixedInput<"set">,
  after: number,
  limit: number,
): { members: Job[]; nextAfter: number | null } {
  const members: Job[] = [];
  let reachedId = after;
  for (const effort = new Effort(); !effort.isSpent && members.length < limit; ) {
    const [job] = stores.jobs.after({ job_set_id: jobSetId }, reachedId, 1);
    if (!job || job.id > lastJobId) return { members, nextAfter: null };
    if (job.state === "succeeded" && (job.finishedAtMs ?? 0) <= (successes?.endedByMs ?? 0)) members.push(job);
    reachedId = job.id;
    effort.spendOnJob(job);
  }
  return { members, nextAfter: reachedId };
}
