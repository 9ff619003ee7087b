// A spec can be 120 KB, and the Scheduler has 128 MB for all running jobs. So decisions read a large spec abridged.
import { DEPENDENCY_LISTS } from "../../protocol/dependencies.ts";
import { jsonBytesOf } from "../../protocol/fields.ts";
import { withoutNotes } from "../../protocol/slurm/abridge.ts";
import type { Job } from "../model/job.ts";
import { testedProgramOf } from "./quarantine.ts";

export const WHOLE_SPEC_BYTES_MAX = 2000;
const UTF8_BYTES_PER_UNIT_MAX = 3;
/** A path, so no worker is blamed for failing to start it. */
const UNTESTED_PROGRAM = "./";

/** The job with only what decisions need of its spec. A job with a small spec is returned as it is. */
export function abridge(job: Job): Job {
  if (job.wholeSpecBytes !== undefined) return job;
  // Most specs are small enough whatever their characters, and need not be encoded.
  if (JSON.stringify(job.spec).length * UTF8_BYTES_PER_UNIT_MAX <= WHOLE_SPEC_BYTES_MAX) return job;
  const wholeSpecBytes = jsonBytesOf(job.spec);
  if (wholeSpecBytes <= WHOLE_SPEC_BYTES_MAX) return job;
  const { env, labels, secrets, key, outputs, inputs, slurm, ...kept } = job.spec;
  for (const { ids, sets } of DEPENDENCY_LISTS) for (const field of [ids, sets]) delete kept[field];
  const command = [testedProgramOf(job.spec) ?? UNTESTED_PROGRAM];
  const firstInput = inputs && Object.fromEntries(Object.entries(inputs).slice(0, 1));
  const shortened = { command, outputs: outputs?.slice(0, 1), inputs: firstInput, slurm: slurm && withoutNotes(slurm) };
  return { ...job, wholeSpecBytes, spec: { ...kept, ...shortened } };
}
