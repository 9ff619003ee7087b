// Removing what has outlived its retention, a batch at each alarm: one step plans it, R2 is dealt with outside
// any step, and a second step forgets it. A batch that fails half way is planned again, and is safe to repeat.
// No alarm is set ahead of time. An idle cluster does not grow, so its turn can wait until it wakes for something else.

import { ARCHIVE_PATH } from "../../protocol/history.ts";
import { hasRowsForExpiry } from "../../scheduling/limits/allowance.ts";
import { FIRST_MARK, isAfter, type Mark, retentionMsOf, slackMsOf } from "../../scheduling/limits/retention.ts";
import { isUploading, type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import { announceEnd } from "../state/dependents.ts";
import { spendingOf } from "../state/spending.ts";
import { jobPathOf, snapshotPathOf } from "../storage/file-paths.ts";
import type { SnapshotName } from "../storage/snapshots.ts";
import type { Expired } from "../storage/stores.ts";
import { recordsOf } from "../views/history.ts";
import type { FileWork } from "./files.ts";
import { condemnSnapshots, snapshotsDueMs } from "./snapshots.ts";

const JOBS_PER_BATCH = 200;
const PAUSE_MS = 600_000;

export interface Batch extends FileWork {
  marks: Pick<Expired, "log" | "outputs">;
  jobs: Mark[];
  snapshots: SnapshotName[];
  /** The jobs whose outputs expire without having been stored. Other jobs may wait for those. */
  unstored: Job[];
  plannedAtMs: number;
}

export function checkExpiry(cluster: Parts<"host" | "stores" | "deadlines" | "step">): void {
  const { stores, deadlines, step } = cluster;
  const { nowMs } = step;
  const dueTimes = oldestOfEach(cluster).map(
    ({ endedAtMs, retentionMs }) => endedAtMs + retentionMs + slackMsOf(retentionMs),
  );
  const dueMs = Math.min(...dueTimes, snapshotsDueMs(cluster, stores.snapshots.stalest(1)[0]));
  deadlines.isExpiryWanted = dueMs <= nowMs && hasRowsForExpiry(stores.settings.value, spendingOf(cluster));
  deadlines.reschedule("expiry", dueMs > nowMs ? dueMs : nowMs + PAUSE_MS);
}

export function planExpiry(cluster: Parts<"host" | "stores" | "scheduling" | "deadlines" | "step">): Batch | null {
  const { stores, deadlines, step } = cluster;
  if (!deadlines.isExpiryWanted) return null;
  deadlines.isExpiryWanted = false;
  // When to try again if this batch never finishes.
  deadlines.reschedule("expiry", step.nowMs + PAUSE_MS);
  if (!hasRowsForExpiry(stores.settings.value, spendingOf(cluster))) return null;

  const log = planFiles(cluster, "log");
  const outputs = planFiles(cluster, "outputs");
  const bare = findExpired(cluster, "job", FIRST_MARK).filter(
    (job) => !isAfter(markOf(job), log.mark) && !isAfter(markOf(job), outputs.mark),
  );
  const lines = recordsOf(cluster, bare, true);
  const jobs = bare.slice(0, lines.length).map(markOf);
  const snapshots = condemnSnapshots(cluster);
  return {
    marks: { log: log.mark, outputs: outputs.mark },
    jobs,
    snapshots,
    unstored: outputs.jobs.filter(isUploading),
    plannedAtMs: step.nowMs,
    archive: jobs[0] ? { path: archivePathOf(jobs[0]), text: `${lines.join("\n")}\n` } : null,
    folders: [...log.folders, ...outputs.folders],
    paths: snapshots.map(({ owner, sha256 }) => snapshotPathOf(owner, sha256)),
  };
}

/** `isDone` is false if there were more files than one alarm may delete. */
export function finishExpiry(
  cluster: Parts<"host" | "stores" | "chores" | "deadlines" | "step">,
  batch: Batch,
  isDone: boolean,
): void {
  if (isDone) for (const job of batch.unstored) announceEnd(cluster, job);
  if (isDone) forget(cluster, batch);
  // Expiry begins only when something is overdue, but then goes on until nothing past its retention is left.
  cluster.deadlines.isExpiryWanted =
    !isDone || oldestOfEach(cluster).some(({ endedAtMs, retentionMs }) => endedAtMs + retentionMs <= batch.plannedAtMs);
  if (!cluster.deadlines.isExpiryWanted) checkExpiry(cluster);
}

function forget({ stores }: Parts<"stores">, { marks, jobs, snapshots }: Batch): void {
  let { lastJobId } = stores.expired.value;
  const endByJobSet = new Map<number, number>();
  const deleted: Job[] = [];
  for (const [finishedAtMs, id] of jobs) {
    const job = stores.jobs.get(id);
    // The job has been retried meanwhile, and is archived again after its next end.
    if (job?.finishedAtMs !== finishedAtMs) continue;
    stores.jobs.delete(job);
    stores.queues.addAttemptBytes(job, -(job.attemptBytes ?? 0));
    deleted.push(job);
    if ((job.attempt?.number ?? 0) > 1) stores.attempts.deleteOf(id);
    if (job.jobSetId !== NO_JOB_SET) endByJobSet.set(job.jobSetId, finishedAtMs);
    lastJobId = Math.max(lastJobId, id);
  }
  stores.footprints.subtract(deleted);
  for (const [setId, untilMs] of endByJobSet) {
    if (!stores.jobs.summaryBefore(Number.MAX_SAFE_INTEGER, { job_set_id: setId })) stores.jobSets.delete(setId);
    else stores.jobSets.forgetEvents(setId, untilMs);
  }
  for (const snapshot of snapshots) stores.snapshots.delete(snapshot);
  stores.expired.set({ ...marks, lastJobId });
}

/** The oldest job, log and outputs still kept. Where there is none, the next can end no sooner than now. */
function oldestOfEach({ stores, step }: Parts<"stores" | "step">): { endedAtMs: number; retentionMs: number }[] {
  const marks = { ...stores.expired.value, job: FIRST_MARK };
  return (["job", "log", "outputs"] as const).map((kept) => ({
    endedAtMs: stores.jobs.firstEndAfter(marks[kept]) ?? step.nowMs,
    retentionMs: retentionMsOf(stores.settings.value, kept),
  }));
}

function planFiles(
  cluster: Parts<"stores" | "step">,
  kept: "log" | "outputs",
): { jobs: Job[]; mark: Mark; folders: FileWork["folders"] } {
  const jobs = findExpired(cluster, kept, cluster.stores.expired.value[kept]);
  const last = jobs.at(-1);
  const folders = jobs.flatMap(({ id, attempt, spec }) =>
    attempt && (kept === "log" || spec.outputs?.length)
      ? { path: jobPathOf(kept === "log" ? "logs" : "outputs", id), lastAttempt: attempt.number }
      : [],
  );
  return { jobs, mark: last ? markOf(last) : cluster.stores.expired.value[kept], folders };
}

function findExpired({ stores, step }: Parts<"stores" | "step">, kept: "job" | "log" | "outputs", after: Mark): Job[] {
  const cutoffMs = Math.max(0, step.nowMs - retentionMsOf(stores.settings.value, kept));
  return stores.jobs.endedBetween(after, cutoffMs, JOBS_PER_BATCH);
}

function markOf({ finishedAtMs, id }: Job): Mark {
  return [finishedAtMs ?? 0, id];
}

/** Named by its first job, so a repeated batch replaces its own file. Names count down, so R2 lists the newest first. */
function archivePathOf(first: Mark): string {
  return `${ARCHIVE_PATH}${first.map((number) => Number.MAX_SAFE_INTEGER - Math.floor(number)).join("-")}.jsonl`;
}
