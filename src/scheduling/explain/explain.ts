// Why a job waits, in words and numbers.

import type { Reason } from "../../protocol/fields.ts";
import { formatDuration, formatList, formatMemory, formatNumber, formatTime, plural } from "../../protocol/format.ts";
import { SHAPES_PER_QUEUE_MAX } from "../../protocol/limits.ts";
import { describeWait } from "../lifecycle/dependencies.ts";
import { REQUEUED } from "../lifecycle/verdicts.ts";
import type { Group } from "../model/backlog.ts";
import { type Dependency, isReady, type Job, startAtMsOf } from "../model/job.ts";
import { whyCannotSend } from "../model/worker.ts";
import { eligibleWorkers, findAbsentHolder } from "../placement/eligibility.ts";
import { findRefusal } from "../placement/fit.ts";
import { type CurrentReservations, currentReservations } from "../sharing/current-reservations.ts";
import { findLimit, type Quota } from "../sharing/quota.ts";
import type { QuotaReservation } from "../sharing/quota-reservations.ts";
import type { Reservation } from "../sharing/reservation-planner.ts";
import type { SchedulingState } from "../state.ts";
import { explainRefusals } from "./explain-fit.ts";

/** Explains waiting jobs at one moment. It changes nothing, and works out each group once. */
export class Explainer {
  readonly #state: SchedulingState;
  readonly #nowMs: number;
  readonly #waitOf: (dependency: Dependency) => string | undefined;
  readonly #reasons = new Map<Group, Reason>();
  #reservations: CurrentReservations | undefined;

  /** `waitOf` says what a dependency still waits for, if anything. */
  constructor(state: SchedulingState, nowMs: number, waitOf: (dependency: Dependency) => string | undefined) {
    this.#waitOf = waitOf;
    this.#state = state;
    this.#nowMs = nowMs;
  }

  /** `group` is the job's, if it is in a line. */
  explain(job: Job, group: Group | undefined): Reason {
    if (!group) return this.#explainOutOfLine(job);
    const offer = this.#state.fleet.allocations.get(job.id);
    if (offer) {
      const workers = offer.assignments.map(
        ({ workerId }) => this.#state.fleet.workers.get(workerId)?.record.name ?? "",
      );
      return { code: "offered", message: `offered to ${formatList(workers)}` };
    }
    const reason = this.#reasons.get(group) ?? this.#explainGroup(group);
    this.#reasons.set(group, reason);
    if (reason.code === "queue_limit" && this.#keepsOthersWaiting(job, group))
      return { ...reason, message: `${reason.message}; it has reserved them, and gets them as the queue's jobs end` };
    if (reason.code !== "resources_busy" && reason.code !== "reserved") return reason;
    return { ...reason, message: reason.message + this.#describePlace(job, group) };
  }

  #explainOutOfLine(job: Job): Reason {
    if (isReady(job)) {
      const full = `queue ${job.queue} already has ready jobs with ${SHAPES_PER_QUEUE_MAX} different sets of needs`;
      return { code: "queue_limit", message: `${full}; it joins them when some have started or been cancelled` };
    }
    if (job.isHeld) return { code: "held", message: "held until it is released" };
    if (job.unmetDependencies > 0) return describeWait(job, this.#waitOf);
    const startAtMs = startAtMsOf(job) ?? 0;
    if (startAtMs >= (job.notBeforeMs ?? 0)) {
      const wait = formatDuration(Math.max(0, startAtMs - this.#nowMs) / 1000);
      return { code: "start_time", message: `waits until ${formatTime(startAtMs)}, in ${wait}` };
    }
    const wait = formatDuration(Math.max(0, (job.notBeforeMs ?? 0) - this.#nowMs) / 1000);
    const failure = `attempt ${job.attempt?.number}: ${job.attempt?.verdict?.reason.message}`;
    const isRestart =
      job.spec.type === "service" || [REQUEUED, "preempted"].includes(job.attempt?.verdict?.reason.code ?? "");
    const next = isRestart ? "restarts" : `retry ${job.retriesUsed} of ${job.spec.retries}`;
    const budget = job.waitsForBudget ? ", when the cluster's write budget starts again" : "";
    return { code: "backoff", message: `${next} in ${wait}${budget}, after ${failure}` };
  }

  #explainGroup(group: Group): Reason {
    const { fleet } = this.#state;
    const holder = findAbsentHolder(fleet, group.shape)?.record;
    if (holder) {
      const message = `the checkpoints that it resumes from are on ${holder.name}, which ${whyCannotSend(holder)}`;
      return { code: "dependency", message };
    }
    const eligible = eligibleWorkers(fleet, group);
    const limit = eligible.length > 0 ? findLimit(this.#state, group) : null;
    if (limit) return explainLimit(limit);
    const refusal = explainRefusals(group.shape, [...fleet.workers.values()]);
    if (refusal) return refusal;

    const ofQuota = this.#reserved().behindQuota.get(group);
    if (ofQuota) return { code: "reserved", message: this.#describeQuotaReservation(ofQuota) };
    for (const worker of eligible) {
      const claimantId = this.#reserved().contest.claimantOf(group, worker);
      if (claimantId !== undefined && findRefusal(group.shape, worker) === null) {
        const message = `the room on ${worker.record.name} is kept for job ${claimantId}, since its owners come first`;
        return { code: "reserved", message };
      }
      const reservation = this.#reserved().workers.byWorker.get(worker);
      if (reservation && findRefusal(group.shape, worker) === null) {
        const unless = this.#describeBackfill(reservation);
        return {
          code: "reserved",
          message: `the room on ${worker.record.name} is reserved for job ${reservation.jobId}; ${unless}`,
        };
      }
    }
    const { maxGpus } = this.#state.policyOf(group.queue).settings;
    if (group.shape.vramMiB === 0 || maxGpus === null) return { code: "resources_busy", message: "waits for its turn" };
    const share = formatMemory(group.shape.vramMiB);
    return {
      code: "queue_limit",
      message: `${share} of a free card would take queue ${group.queue} past its ${plural(maxGpus, "GPU")}`,
    };
  }

  #keepsOthersWaiting({ id }: Job, group: Group): boolean {
    if (this.#state.backlog.headOf(group)?.id !== id) return false;
    return [...this.#reserved().behindQuota.values()].some(({ jobId }) => jobId === id);
  }

  #describeQuotaReservation({ jobId, quota, startByMs }: QuotaReservation): string {
    const { code, of, max, held, wanted } = quota;
    const reserved =
      code === "max_parallel"
        ? `its job set runs at most ${plural(max, "job")} at once, and the next place is reserved for job ${jobId}`
        : `queue ${of} holds ${formatNumber(held / 1000)} of the ${plural(max / 1000, "GPU")} it may, and has reserved ${formatNumber(wanted / 1000)} for job ${jobId}`;
    if (startByMs === null || startByMs <= this.#nowMs) return reserved;
    const window = formatDuration((startByMs - this.#nowMs) / 1000);
    return `${reserved}; only a job whose time limit and grace end within ${window} may go first`;
  }

  #describeBackfill({ startByMs }: Reservation): string {
    if (startByMs === null || startByMs <= this.#nowMs) return "only a preemptible job may use it";
    const window = formatDuration((startByMs - this.#nowMs) / 1000);
    return `only a job that is preemptible, or whose time limit and grace end within ${window}, may use it`;
  }

  #describePlace(job: Job, group: Group): string {
    const head = this.#state.backlog.headOf(group);
    if (head && head.id !== job.id) return `; job ${head.id} is first among those like it`;
    const reservation = [...this.#reserved().workers.byWorker.values()].find(({ jobId }) => jobId === job.id);
    if (!reservation) return "";
    const workers = formatList([...reservation.staying.keys()].map(({ record }) => record.name));
    const { startByMs } = reservation;
    if (startByMs === null) return `; it has reserved ${workers}, where it waits for jobs with no time limit`;
    if (startByMs <= this.#nowMs)
      return `; it has reserved ${workers}, and starts when the jobs in its way have stopped`;
    const wait = formatDuration((startByMs - this.#nowMs) / 1000);
    return `; it has reserved ${workers} and should start by ${formatTime(startByMs)}, in ${wait}`;
  }

  #reserved(): CurrentReservations {
    this.#reservations ??= currentReservations(this.#state, this.#nowMs);
    return this.#reservations;
  }
}

function explainLimit({ code, of, max, held, wanted }: Quota): Reason {
  if (code === "max_parallel") return { code, message: `its job set runs at most ${plural(max, "job")} at once` };
  const holds = `queue ${of} holds ${formatNumber(held / 1000)} of the ${formatNumber(max / 1000)} it may`;
  return { code: "queue_limit", message: `needs ${plural(wanted / 1000, "GPU")}; ${holds}` };
}
