// A spec can be 120 KB, and the Scheduler has 128 MB for all running jobs. So decisions read a large spec abridged.
import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import { fitsAsJson, jsonBytesOf } from "../../protocol/fields.ts";
import { withoutNotes } from "../../protocol/slurm/abridge.ts";
import type { Job } from "../model/job.ts";
import { testedProgramOf } from "./quarantine.ts";

export const WHOLE_SPEC_BYTES_MAX = 2000;
/** A path, so no worker is blamed for failing to start it. */
const UNTESTED_PROGRAM = "./";

/** The job with only what decisions need of its spec. A job with a small spec is returned as it is. */
export function abridge(job: Job): Job {
  if (job.wholeSpecBytes !== undefined || fitsAsJson(job.spec, WHOLE_SPEC_BYTES_MAX)) return job;
  const wholeSpecBytes = jsonBytesOf(job.spec);
  const { env, labels, secrets, key, outputs, inputs, slurm, ...kept } = job.spec;
  for (const { ids, sets } of DEPENDENCY_LISTS) for (const field of [ids, sets]) delete kept[field];
  const command = [testedProgramOf(job.spec) ?? UNTESTED_PROGRAM];
  const firstInput = inputs && Object.fromEntries(Object.entries(inputs).slice(0, 1));
  const shortened = { command, outputs: outputs?.slice(0, 1), inputs: firstInput, slurm: slurm && withoutNotes(slurm) };
  return { ...job, wholeSpecBytes, spec: { ...kept, ...shortened } };
}
