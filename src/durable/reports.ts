// What a connected worker tells of itself and its attempts.
import { dequal } from "dequal/lite";
import type { FrameOf, Report } from "../protocol/frames.ts";
import { isAttemptOf, type Job } from "../scheduling/job.ts";
import { applyExit, applyLogStored, applyStarted, applyUsage } from "../scheduling/lifecycle.ts";
import { findQuarantine, testedProgramOf, withStartFailure } from "../scheduling/quarantine.ts";
import type { Worker } from "../scheduling/worker.ts";
import type { Cluster } from "./cluster.ts";
import { saveDeclining, saveJob, saveWorker } from "./save.ts";

const PROGRAMS_REMEMBERED_MAX = 1000;

export function onReport(cluster: Cluster, worker: Worker, report: Report): void {
  cluster.outbox.tell(worker.record, { type: "ack", seq: report.seq });
  if (report.type === "condition" || report.type === "decline") {
    onCondition(cluster, worker, report);
    return;
  }
  const job = cluster.findJob(report.ref.jobId);
  if (!job) return;
  const rank = { ref: report.ref, workerId: worker.record.id };
  switch (report.type) {
    case "started":
      if (saveJob(cluster, job, applyStarted(job, rank, cluster.nowMs)) !== job) noteStart(cluster, worker, job);
      break;
    case "usage":
      saveJob(cluster, job, applyUsage(job, rank, report.usage, cluster.nowMs));
      break;
    case "exited": {
      if (saveJob(cluster, job, applyExit(job, rank, report.exit, cluster.nowMs)) === job) {
        keepLateLog(cluster, job, report, worker);
      } else if (report.exit.failure?.code === "start_failed") {
        noteStartFailure(cluster, worker, job, report.exit.failure.message);
      }
      break;
    }
    case "logStored":
      keepLateLog(cluster, job, report, worker);
  }
}

function onCondition(cluster: Cluster, worker: Worker, report: FrameOf<"condition" | "decline">): void {
  if (report.seq <= (cluster.conditionSeqs.get(worker) ?? 0)) return;
  if (report.type === "decline") {
    if (cluster.offers.get(report.nonce)?.awaited.has(worker.record.id)) saveDeclining(cluster, worker, report.message);
    return;
  }
  cluster.conditionSeqs.set(worker, report.seq);
  const { condition } = report;
  if (!dequal(condition, worker.record.condition)) saveWorker(cluster, { ...worker.record, condition });
}

/** The log of an attempt that has ended, or been given up, is still wanted. */
function keepLateLog(cluster: Cluster, job: Job, report: FrameOf<"exited" | "logStored">, worker: Worker): void {
  const inline = report.type === "exited" ? report.exit.log : undefined;
  const before = cluster.findAttempt(job, report.ref.attempt) ?? null;
  if (!isAttemptOf(report.ref, before) || (report.type === "exited" && inline === undefined)) return;
  const attempt = applyLogStored(before, worker.record.id, inline === undefined ? "stored" : { inline });
  if (attempt === before) return;
  if (before === job.attempt) saveJob(cluster, job, { ...job, attempt });
  else cluster.attempts.put(job.id, attempt);
}

function noteStart(cluster: Cluster, worker: Worker, job: Job): void {
  if (worker.record.startFailures.length > 0) saveWorker(cluster, { ...worker.record, startFailures: [] });
  const program = testedProgramOf(job.spec);
  if (program === null) return;
  if (cluster.starters.size >= PROGRAMS_REMEMBERED_MAX) cluster.starters.clear();
  cluster.starters.set(program, worker.record.name);
  for (const suspect of [...cluster.fleet.suspects]) judge(cluster, suspect);
}

function noteStartFailure(cluster: Cluster, worker: Worker, job: Job, message: string): void {
  const program = testedProgramOf(job.spec);
  if (program !== null) judge(cluster, saveWorker(cluster, withStartFailure(worker.record, program, message)));
}

function judge(cluster: Cluster, worker: Worker): void {
  const quarantine = findQuarantine(worker.record, (program) => cluster.starters.get(program));
  if (quarantine !== null) saveWorker(cluster, { ...worker.record, quarantine, startFailures: [] });
}
