import { ApiError, inField } from "../../protocol/errors.ts";
import { plural } from "../../protocol/format.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { ownSourcesOf } from "../../scheduling/model/checkpoints.ts";
import type { Job } from "../../scheduling/model/job.ts";

/** Fixes, at the submit, where a new job finds the checkpoints of the job that it resumes. */
export function fixResumed({ resume, nodes }: JobSpec, requireOwnJob: (id: number) => Job): Job["resumed"] {
  if (resume === undefined) return undefined;
  const earlier = inField("resume", () => requireOwnJob(resume));
  const refusal = (why: string) => new ApiError("conflict", `resume: job ${earlier.id} ${why}`);
  if (!hasEnded(earlier.state)) throw refusal("has not ended; wait for it, or cancel it");
  if (earlier.spec.nodes !== nodes)
    throw refusal(
      `had ${plural(earlier.spec.nodes, "rank")}, each with its own checkpoints, and this job has ${nodes}`,
    );
  const sources = ownSourcesOf(earlier);
  if (!sources) throw refusal(earlier.attempt ? "left no checkpoints in LABQ_CHECKPOINT_DIR" : "never ran");
  return { owner: earlier.owner, sources };
}
