import type { SlurmJob } from "./job.ts";

/** Without the texts that can be long, and that no decision of the Scheduler reads. */
export function withoutNotes(slurm: SlurmJob): SlurmJob {
  const { stdin, stdout, stderr, comment, constraint, dependency, wckey, mailTypes, mailUser, ...kept } = slurm;
  return kept;
}
