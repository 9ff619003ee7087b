// Tallies how each job set fares on each worker, and holds a worker back from a set that only it fails.

import type { Exit } from "../../protocol/frames.ts";
import {
  alwaysFails,
  doesBetter,
  failingSetOf,
  withFailingSet,
  withOutcome,
} from "../../scheduling/lifecycle/hold-back.ts";
import { REQUEUED } from "../../scheduling/lifecycle/verdicts.ts";
import { type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import type { Worker } from "../../scheduling/model/worker.ts";
import type { Parts } from "../state/cluster.ts";
import type { JobSet } from "../storage/job-sets.ts";

type Needed = Parts<"stores" | "scheduling" | "notices" | "workerWriter">;

/** Call once the exit has been applied to the job. A gang's failure cannot be laid on one of its workers. */
export function tallyExit(cluster: Needed, worker: Worker, job: Job, { exitCode, failure, isJobsFault }: Exit): void {
  const { stores, scheduling, workerWriter } = cluster;
  const set = job.jobSetId === NO_JOB_SET || job.spec.nodes > 1 ? undefined : stores.jobSets.edit(job.jobSetId);
  // Checkpoints that have gone are missing for every worker.
  if (!set || (job.resumed && isJobsFault)) return;
  // A job that has requeued itself may exit with any code.
  if (job.attempt?.verdict?.reason.code === REQUEUED) return;
  const { record } = worker;
  if (failure === null || failure.code === "start_failed") {
    set.tallies = withOutcome(set.tallies ?? {}, record.id, job.id, exitCode === 0 && failure === null);
    const isSuspect = alwaysFails(set.tallies[record.id]);
    if (isSuspect !== (failingSetOf(record, set.id) !== undefined))
      workerWriter.save(withFailingSet(record, set.id, isSuspect ? { id: set.id, heldBack: null } : null));
  }
  for (const suspect of [...scheduling.fleet.suspects]) review(cluster, suspect, set);
}

function review({ scheduling, notices, workerWriter }: Needed, { record }: Worker, set: JobSet): void {
  const entry = failingSetOf(record, set.id);
  if (!entry) return;
  const isRunningOne = ({ occupants }: Worker) =>
    [...occupants.values()].some(({ allocation }) => allocation.jobSetId === set.id && allocation.status === "running");
  const better = [...scheduling.fleet.workers.values()].find(
    (other) => other.record.id !== record.id && doesBetter(set.tallies?.[other.record.id], isRunningOne(other)),
  );
  if ((better !== undefined) === (entry.heldBack !== null)) return;
  const failed = set.tallies?.[record.id]?.failed;
  const heldBack = better
    ? `held back from job set ${set.queue}/${set.name}: it failed all ${failed} of the set's jobs that it ran, and ${better.record.name} does not`
    : null;
  workerWriter.save(withFailingSet(record, set.id, { id: set.id, heldBack }));
  if (heldBack) notices.workerHeldBack(set.queue, record.name, heldBack);
}
