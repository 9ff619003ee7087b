// Enforces queues' idle limits. It acts only on readings that it has just asked for, and stores only the warning.

import { formatDuration } from "../../protocol/format.ts";
import type { FrameOf } from "../../protocol/frames.ts";
import { cancel } from "../../scheduling/lifecycle/transitions.ts";
import { isOpen, type Job, withHistoryItem } from "../../scheduling/model/job.ts";
import type { Worker } from "../../scheduling/model/worker.ts";
import { findWanted, judgeIdleness, noticeMsOf } from "../../scheduling/sharing/idle.ts";
import type { Parts } from "../state/cluster.ts";
import { labelOf } from "../state/notices/job-notices.ts";

const ASK_GAP_MS = { least: 2000, most: 300_000, ofLimit: 1 / 20 };
/** Stops are chosen once this long has passed, with all workers' answers together. */
const ANSWERS_MS = 1000;
const READING_AGE_MS_MAX = 5000;

export function askForReadings(cluster: Parts<"host" | "stores" | "scheduling" | "deadlines" | "step">): void {
  const { host, stores, scheduling, deadlines, step } = cluster;
  const limits = stores.queues.all().flatMap(({ settings }) => settings.idleLimitSeconds ?? []);
  const { least, most, ofLimit } = ASK_GAP_MS;
  const gapMs = Math.min(most, Math.max(least, Math.min(...limits) * 1000 * ofLimit));
  deadlines.reschedule("idleness", limits.length > 0 ? step.nowMs + gapMs : Number.POSITIVE_INFINITY);
  if (limits.length === 0) return;
  for (const worker of scheduling.fleet.workers.values()) {
    if (scheduling.jobsOn(worker).some((job) => limitMsOf(cluster, job) !== undefined))
      step.outbox.tell(worker.record, { type: "sample", requestId: host.randomId() });
  }
}

export function onReadings(
  cluster: Parts<"stores" | "scheduling" | "deadlines" | "notices" | "jobWriter" | "step">,
  worker: Worker,
  { cards }: FrameOf<"readings">,
): void {
  const { scheduling, deadlines, step } = cluster;
  worker.readings = { atMs: step.nowMs, cards };
  for (const { job, due, idleMs, limitMs } of judge(cluster, scheduling.jobsOn(worker))) {
    if (due === "warn") warn(cluster, job, idleMs, limitMs);
    else if (scheduling.backlog.groups.size > 0) deadlines.bringForward("idleStops", step.nowMs + ANSWERS_MS);
  }
}

export function stopIdleJobs(
  cluster: Parts<"stores" | "scheduling" | "deadlines" | "notices" | "jobWriter" | "step">,
): void {
  const { scheduling, deadlines, jobWriter, notices, step } = cluster;
  deadlines.reschedule("idleStops", Number.POSITIVE_INFINITY);
  const overdue = judge(cluster, [...scheduling.liveJobs.values()]).filter(({ due }) => due === "stop");
  if (overdue.length === 0) return;
  const wanted = findWanted(scheduling, new Set(overdue.map(({ job }) => job.id)), step.nowMs);
  const waitingIds = new Map(wanted.map(({ victimId, forJobId }) => [victimId, forJobId]));
  for (const { job, idleMs } of overdue) {
    if (!waitingIds.has(job.id)) continue;
    const message = `its GPUs were idle for ${formatDuration(idleMs / 1000)}, past the limit of queue ${job.queue}, while job ${waitingIds.get(job.id)} waited for them`;
    jobWriter.save(step, job, cancel(job, { code: "idle_limit", message }, step.nowMs));
    notices.tellPerson(job.owner, `Job ${labelOf(job)} is being stopped: ${message}`);
  }
}

/** Those of the jobs that are due a warning or a stop. */
function judge(cluster: Parts<"stores" | "scheduling" | "step">, jobs: Job[]) {
  return jobs.flatMap((job) => {
    const limitMs = limitMsOf(cluster, job);
    if (limitMs === undefined) return [];
    const idleMs = idleMsOf(cluster, job);
    const due = judgeIdleness(job, idleMs, limitMs, cluster.step.nowMs);
    return due ? { job, due, idleMs, limitMs } : [];
  });
}

/** Undefined unless the job is running, holds cards and has a limit. */
function limitMsOf({ stores }: Parts<"stores">, { state, attempt, queue }: Job): number | undefined {
  const seconds = stores.queues.find(queue)?.settings.idleLimitSeconds;
  const holdsCards = attempt?.placements.some(({ cardIds }) => cardIds.length > 0);
  return seconds && state === "running" && holdsCards ? seconds * 1000 : undefined;
}

/** How long all of the job's cards have been idle. A card with no fresh reading counts as busy. */
function idleMsOf({ scheduling, step }: Parts<"scheduling" | "step">, { attempt }: Job): number {
  const ofCards = attempt?.placements.filter(isOpen).flatMap(({ workerId, cardIds }) => {
    const { atMs = 0, cards = [] } = scheduling.fleet.workers.get(workerId)?.readings ?? {};
    const fresh = step.nowMs - atMs <= READING_AGE_MS_MAX ? cards : [];
    return cardIds.map((cardId) => (fresh.find(({ id }) => id === cardId)?.idleSeconds ?? 0) * 1000);
  });
  return ofCards?.length ? Math.min(step.nowMs - (attempt?.runningAtMs ?? step.nowMs), ...ofCards) : 0;
}

function warn(cluster: Parts<"notices" | "jobWriter" | "step">, job: Job, idleMs: number, limitMs: number): void {
  const { notices, jobWriter, step } = cluster;
  const left = formatDuration(Math.max(limitMs - idleMs, noticeMsOf(limitMs)) / 1000);
  const message = `its GPUs have been idle for ${formatDuration(idleMs / 1000)}; if they stay idle for ${left} more, it is stopped as soon as another job waits for them`;
  const attempt = job.attempt && { ...job.attempt, idleWarnedAtMs: step.nowMs };
  jobWriter.save(step, job, withHistoryItem({ ...job, attempt }, { code: "gpu_idle", message }, step.nowMs));
  notices.tellPerson(job.owner, `Job ${labelOf(job)}: ${message}`);
}
