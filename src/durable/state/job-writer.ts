import { hasEnded, isLive } from "../../protocol/job-states.ts";
import { abridge } from "../../scheduling/lifecycle/abridge.ts";
import { orderFor, ranksOf } from "../../scheduling/lifecycle/order.ts";
import { planFor } from "../../scheduling/model/checkpoints.ts";
import {
  allocationOf,
  isOpen,
  isReady,
  isUnstarted,
  isUploading,
  type Job,
  NO_JOB_SET,
  type Placement,
  refOf,
  shapeOfJob,
} from "../../scheduling/model/job.ts";
import { charge, dominantShare } from "../../scheduling/sharing/fair-share.ts";
import { pruneUploads } from "../storage/cohorts.ts";
import type { Stores } from "../storage/stores.ts";
import { withTimingsOf } from "../storage/timings.ts";
import { usageIntervalOf } from "../storage/usage.ts";
import type { Chores } from "./chores.ts";
import type { Deadlines } from "./deadlines.ts";
import { announceEnd, announceStart, announceUpload } from "./dependents.ts";
import type { Notices } from "./notices.ts";
import type { Offers } from "./offers.ts";
import type { SchedulingCache } from "./scheduling-cache.ts";
import type { Step } from "./step.ts";

interface Collaborators {
  stores: Stores;
  scheduling: SchedulingCache;
  offers: Offers;
  chores: Chores;
  deadlines: Deadlines;
  notices: Notices;
}

/** The one way in which a job changes. Its row, its line, its allocation, the counts and the frames all follow from here. */
export class JobWriter {
  readonly #parts: Collaborators;

  constructor(parts: Collaborators) {
    this.#parts = parts;
  }

  add(step: Step, job: Job): void {
    const { stores, scheduling, deadlines } = this.#parts;
    const groupKey = scheduling.chooseGroupKey(job);
    stores.jobs.insert(job, groupKey);
    const group = groupKey === null ? undefined : scheduling.backlog.add(groupKey, job);
    scheduling.demand.observe(group?.shape ?? shapeOfJob(job), scheduling.fleet);
    if (job.notBeforeMs !== null) deadlines.bringForward("backoff", job.notBeforeMs);
    this.#recordStateChange(step, null, job);
  }

  /** Does nothing if the transition returned the same job. */
  save(step: Step, before: Job, changed: Job): Job {
    if (changed === before) return changed;
    const next = this.#parts.scheduling.inOwnersLine(changed);
    const job = this.#parts.scheduling.liveJobs.get(next.id)?.spec === next.spec ? next : abridge(next);
    this.#store(before, job);
    this.#updateAllocation(step, before, job);
    const hasNewsForWorkers =
      job.attempt?.nonce !== before.attempt?.nonce ||
      job.timeLimitSeconds !== before.timeLimitSeconds ||
      (job.attempt?.verdict && !before.attempt?.verdict);
    if (hasNewsForWorkers) for (const placement of job.attempt?.placements ?? []) this.instruct(step, job, placement);
    const grownBytes = (job.attemptBytes ?? 0) - (before.attemptBytes ?? 0);
    this.#parts.stores.queues.addAttemptBytes(job, grownBytes);
    if (job.state !== before.state) this.#recordStateChange(step, before, job);
    else if (isUploading(before) && storedRanksOf(job) > storedRanksOf(before)) this.#recordUpload(job);
    return next;
  }

  /** Tells a rank's worker what the scheduler still waits for it to do, if anything. Safe to repeat. */
  instruct({ outbox }: Step, job: Job, placement: Placement): void {
    const { stores, scheduling } = this.#parts;
    const { attempt, timeLimitSeconds } = job;
    const worker = scheduling.fleet.workers.get(placement.workerId)?.record;
    if (!worker || !attempt || !isOpen(placement)) return;
    const ref = refOf(job.id, attempt);
    if (attempt.verdict) {
      outbox.tell(worker, { type: "stop", ref });
    } else if (placement.state === "starting") {
      const personOf = (owner: string) => ({ owner, unixUser: stores.people.get(owner)?.unixUser ?? undefined });
      const plan = planFor(job, attempt.placements.indexOf(placement));
      const checkpoints = plan && { ...plan, resumed: job.resumed && personOf(job.resumed.owner) };
      const start = () => ({
        type: "start" as const,
        order: {
          ...orderFor(stores.jobs.unabridge(job), attempt, placement),
          ...personOf(job.owner),
          checkpoints,
          ranks: job.spec.leaderOnly ? ranksOf(job, attempt, scheduling.fleet) : undefined,
        },
      });
      outbox.tell(worker, job.wholeSpecBytes === undefined ? start() : start);
    }
    if (attempt.isExtended && timeLimitSeconds !== null) outbox.tell(worker, { type: "extend", ref, timeLimitSeconds });
  }

  /** Writes the row, and moves the job into or out of its waiting line. */
  #store(before: Job, job: Job): void {
    const { stores, scheduling, offers, deadlines } = this.#parts;
    const oldKey = isReady(before) ? stores.jobs.groupKeyOf(job.id) : null;
    const newKey = scheduling.chooseGroupKey(job);
    stores.jobs.update(before, job, newKey);
    if (before.attempt && before.attempt.number !== job.attempt?.number) stores.attempts.put(job.id, before.attempt);

    if (oldKey !== null) {
      offers.withdrawOfJob(job.id);
      scheduling.backlog.remove(oldKey, job.id);
      if (newKey === null) scheduling.reservationRecords.delete(job.id);
    }
    if (newKey !== null) scheduling.backlog.add(newKey, job);
    if (job.notBeforeMs !== null) deadlines.bringForward("backoff", job.notBeforeMs);
  }

  #updateAllocation(step: Step, before: Job, job: Job): void {
    const { liveJobs, fleet, backlog } = this.#parts.scheduling;
    if (isLive(job.state)) liveJobs.set(job.id, job);
    else liveJobs.delete(job.id);
    fleet.setAllocation(job.id, allocationOf(job));
    if (isLive(before.state)) this.#chargeEndedRanks(step, before, job);
    if (isLive(before.state) && !isLive(job.state)) {
      const queue = this.#parts.stores.queues.edit(job.queue);
      queue.timings = withTimingsOf(queue.timings, before);
    }
    // A start frees no room, but it changes the queues' shares and may add a job that can be preempted.
    if (isLive(job.state) && !isLive(before.state) && fleet.preemptibleJobs > 0) backlog.hasChanged = true;
  }

  #chargeEndedRanks({ nowMs }: Step, before: Job, job: Job): void {
    const { stores, scheduling } = this.#parts;
    for (const [rank, placement] of job.attempt?.placements.entries() ?? []) {
      const was = before.attempt?.placements[rank];
      if (isOpen(placement) || !was || !isOpen(was)) continue;
      const interval = usageIntervalOf(job, placement, placement.finishedAtMs ?? nowMs);
      const amounts = scheduling.fleet.sharedAmountsOf({
        owner: job.owner,
        shape: shapeOfJob(job),
        assignments: [placement],
      });
      const share = Math.min(1, dominantShare(amounts, scheduling.fleet.sharedCapacity));
      const run = { share, durationMs: interval.toMs - interval.fromMs };
      const queue = stores.queues.edit(job.queue);
      stores.usage.add(queue.unfiledUsage, interval);
      queue.recentUsage = charge(queue.recentUsage, run, scheduling.usageHalfLifeMs, nowMs);
    }
  }

  #recordStateChange(step: Step, before: Job | null, job: Job): void {
    const { stores, scheduling, notices } = this.#parts;
    stores.queues.recordChange(before, job);
    stores.trees.recordChange(before, job);
    if (before) step.changedJobs.set(job.id, job);
    scheduling.preparationProgress.delete(job.id);
    if (job.jobSetId !== NO_JOB_SET) {
      const isRevived = before !== null && hasEnded(before.state);
      const reason = job.reason ?? (isRevived ? null : (job.attempt?.verdict?.reason ?? null));
      const set = isUploading(job) ? stores.jobSets.edit(job.jobSetId) : undefined;
      // Two for each one that is added, so the list stays about as long as the uploads under way.
      if (set) pruneUploads(set, stores.jobs, 2);
      stores.jobSets.recordChange(before, job, reason, step.nowMs);
    }
    notices.jobChanged(before, job, step.nowMs);
    if (before && isUnstarted(before)) announceStart(this.#parts, job);
    if (before) announceEnd(this.#parts, job);
  }

  #recordUpload(job: Job): void {
    if (job.jobSetId !== NO_JOB_SET) this.#parts.stores.jobSets.recordUpload(job);
    announceUpload(this.#parts, job);
  }
}

function storedRanksOf({ attempt }: Job): number {
  return attempt?.placements.filter(({ outputs }) => outputs !== "worker").length ?? 0;
}
