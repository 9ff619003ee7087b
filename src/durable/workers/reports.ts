// Applies what a connected worker reports about itself and its attempts.

import type { FrameOf, Report } from "../../protocol/frames.ts";
import type { MetricsSummary } from "../../protocol/metrics.ts";
import { withMetrics } from "../../scheduling/lifecycle/metrics.ts";
import {
  ANY_PROGRAM,
  findQuarantine,
  findStartFailure,
  testedProgramOf,
  withStartFailure,
} from "../../scheduling/lifecycle/quarantine.ts";
import { applyExit, applyStarted, applyStored, applyUsage, type Rank } from "../../scheduling/lifecycle/transitions.ts";
import { isAttemptOf, type Job, openPlacementOn, type Placement } from "../../scheduling/model/job.ts";
import type { Worker } from "../../scheduling/model/worker.ts";
import type { Parts } from "../state/cluster.ts";
import { tallyExit } from "./hold-back.ts";

const PROGRAMS_REMEMBERED_MAX = 1000;

export function onReport(
  cluster: Parts<"stores" | "scheduling" | "offers" | "notices" | "jobWriter" | "workerWriter" | "step">,
  worker: Worker,
  report: Report,
): void {
  const { scheduling, jobWriter, step } = cluster;
  step.outbox.tell(worker.record, { type: "ack", seq: report.seq });
  if (report.type === "condition" || report.type === "decline") {
    onCondition(cluster, worker, report);
    return;
  }
  const job = scheduling.findJob(report.ref.jobId);
  if (!job) return;
  const rank = { ref: report.ref, workerId: worker.record.id };
  switch (report.type) {
    case "started": {
      const started = applyStarted(job, rank, step.nowMs);
      if (jobWriter.save(step, job, started) !== job) noteStart(cluster, worker, job);
      break;
    }
    case "usage":
      jobWriter.save(
        step,
        job,
        withMetrics(job, applyUsage(job, rank, report.usage, step.nowMs), rank, report.metrics),
      );
      break;
    case "exited":
      onExit(cluster, worker, job, rank, report);
      break;
    case "logStored":
      keepStored(cluster, job, rank, "log", "stored", report.metrics);
      break;
    case "outputsStored":
      keepStored(cluster, job, rank, "outputs", report.isPartial ? "partial" : "complete");
  }
}

export function onPreparing(
  { scheduling, announcer, step }: Parts<"scheduling" | "announcer" | "step">,
  { record }: Worker,
  { ref, message }: FrameOf<"preparing">,
): void {
  const job = scheduling.liveJobs.get(ref.jobId);
  if (job?.state !== "starting" || !isAttemptOf(ref, job.attempt)) return;
  if (openPlacementOn(job, record.id)?.state !== "starting") return;
  const progress = `${record.name} is ${message}`;
  if (scheduling.preparationProgress.get(job.id) === progress) return;
  scheduling.preparationProgress.set(job.id, progress);
  step.changedJobs.set(job.id, job);
  announcer.noteNews();
}

function onCondition(
  { offers, workerWriter, step }: Parts<"offers" | "workerWriter" | "step">,
  worker: Worker,
  report: FrameOf<"condition" | "decline">,
): void {
  if (report.seq <= (worker.record.conditionSeq ?? 0)) return;
  if (report.type === "decline") {
    if (offers.find(report.nonce)?.awaited.has(worker.record.id)) workerWriter.saveDeclining(worker, report.message);
    return;
  }
  workerWriter.saveCondition(worker, report.condition, report.seq, step.nowMs);
}

function onExit(
  cluster: Parts<"stores" | "scheduling" | "notices" | "jobWriter" | "workerWriter" | "step">,
  worker: Worker,
  job: Job,
  rank: Rank,
  { exit, agoSeconds = 0 }: FrameOf<"exited">,
): void {
  const { jobWriter, workerWriter, step } = cluster;
  const exited = withMetrics(
    job,
    applyExit(job, rank, exit, step.nowMs, Math.round(agoSeconds * 1000)),
    rank,
    exit.metrics,
  );
  if (jobWriter.save(step, job, exited) === job) {
    // The exit came after the attempt was given up, but its log and metrics are still worth keeping.
    if (exit.log !== undefined) keepStored(cluster, job, rank, "log", { inline: exit.log }, exit.metrics);
    return;
  }
  tallyExit(cluster, worker, job, exit);
  const failure = findStartFailure(job.spec, exit);
  if (failure) quarantineIfAtFault(cluster, workerWriter.save(withStartFailure(worker.record, failure)));
}

function keepStored<File extends "log" | "outputs">(
  { stores, jobWriter, step }: Parts<"stores" | "jobWriter" | "step">,
  job: Job,
  { ref, workerId }: Rank,
  file: File,
  place: Placement[File],
  metrics?: MetricsSummary,
): void {
  const before = stores.attempts.find(job, ref.attempt) ?? null;
  if (!isAttemptOf(ref, before)) return;
  const attempt = applyStored(before, workerId, file, place);
  if (attempt === before) return;
  step.storedJobs.set(job.id, job);
  if (before === job.attempt)
    jobWriter.save(step, job, withMetrics(job, { ...job, attempt }, { ref, workerId }, metrics));
  else stores.attempts.put(job.id, attempt);
}

function noteStart(cluster: Parts<"scheduling" | "notices" | "workerWriter">, worker: Worker, job: Job): void {
  const { scheduling, workerWriter } = cluster;
  if (worker.record.startFailures.length > 0) workerWriter.save({ ...worker.record, startFailures: [] });
  if (scheduling.fleet.starters.size >= PROGRAMS_REMEMBERED_MAX) scheduling.fleet.starters.clear();
  for (const program of [ANY_PROGRAM, testedProgramOf(job.spec) ?? ANY_PROGRAM])
    scheduling.fleet.starters.set(program, worker.record.name);
  for (const suspect of [...scheduling.fleet.suspects]) quarantineIfAtFault(cluster, suspect);
}

function quarantineIfAtFault(
  { scheduling, notices, workerWriter }: Parts<"scheduling" | "notices" | "workerWriter">,
  worker: Worker,
): void {
  const { starters, workers } = scheduling.fleet;
  // `starters` is lost in hibernation, so a job that runs on another worker is evidence too.
  const runner = () => [...workers.values()].find((other) => other !== worker && isRunningAny(other))?.record.name;
  const starterOf = (program: string) => (program === ANY_PROGRAM && runner()) || starters.get(program);
  const quarantine = findQuarantine(worker.record, starterOf);
  if (quarantine === null) return;
  workerWriter.save({ ...worker.record, quarantine, startFailures: [] });
  notices.workerQuarantined(worker.record.name, quarantine);
}

function isRunningAny({ occupants }: Worker): boolean {
  return [...occupants.values()].some(({ allocation }) => allocation.runningAtMs !== null);
}
