// A worker is to blame for failed starts only when another worker starts the same program, or, if the worker's own
// disks failed, any program. Without that evidence nobody is quarantined.
import type { Exit } from "../../protocol/frames.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { programOf } from "../model/job.ts";
import type { StartFailure, WorkerRecord } from "../model/worker.ts";

const FAILURES_TO_SUSPECT = 3;
/** Stands for the program of a failure that any job would have met. */
export const ANY_PROGRAM = "";

/** The program that any sound worker should be able to start. Null if the job's own PATH, environment or folder supplies it. */
export function testedProgramOf(spec: JobSpec): string | null {
  const program = programOf(spec);

  // A bundle holds its submitter's PATH.
  const bringsItsOwn = (spec.env?.PATH ?? spec.slurm?.bundle ?? spec.deps ?? spec.conda ?? spec.image) !== undefined;
  // A path, such as into one person's virtual environment, is no fault of the machines that lack it.
  return program.includes("/") || bringsItsOwn || program.length > 500 ? null : program;
}

/** What to hold against the worker, if the attempt failed to start and the job may not be to blame. */
export function findStartFailure(spec: JobSpec, { failure, isJobsFault, isWorkersFault }: Exit): StartFailure | null {
  if (failure?.code !== "start_failed" || isJobsFault) return null;
  const program = isWorkersFault ? ANY_PROGRAM : testedProgramOf(spec);
  return program === null ? null : { program, message: failure.message };
}

export function withStartFailure(record: WorkerRecord, failure: StartFailure): WorkerRecord {
  return { ...record, startFailures: [...record.startFailures, failure].slice(-FAILURES_TO_SUSPECT) };
}

/** A suspect is the last choice for the program, so that the next such job tries another worker and shows who is at fault. */
export function isSuspectFor({ startFailures }: WorkerRecord, program: string): boolean {
  return (
    startFailures.length >= FAILURES_TO_SUSPECT &&
    startFailures.some((failure) => [program, ANY_PROGRAM].includes(failure.program))
  );
}

/** Why to quarantine the worker, or null. `starterOf` names another worker that has started a program. */
export function findQuarantine(
  record: WorkerRecord,
  starterOf: (program: string) => string | undefined,
): string | null {
  const last = record.startFailures.at(-1);
  if (!last || record.startFailures.length < FAILURES_TO_SUSPECT || record.quarantine !== null) return null;
  const starters = record.startFailures.map(({ program }) => starterOf(program));
  if (starters.some((starter) => starter === undefined || starter === record.name)) return null;
  return `${FAILURES_TO_SUSPECT} jobs in a row failed to start, though ${starters.at(-1)} starts ${last.program === ANY_PROGRAM ? "jobs" : "the same program"} (${last.message})`;
}
