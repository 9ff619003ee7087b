// Jobs as the API shows them.

import { formatList, isoTime } from "../../protocol/format.ts";
import type { AttemptView, JobView } from "../../protocol/job.ts";
import { gpusOf } from "../../protocol/job-spec.ts";
import { hasEnded } from "../../protocol/job-states.ts";
import { PAGE_ITEMS_MAX } from "../../protocol/limits.ts";
import { viewMetrics } from "../../protocol/metrics.ts";
import { Explainer } from "../../scheduling/explain/explain.ts";
import { exitCodeOf } from "../../scheduling/lifecycle/verdicts.ts";
import { type Group, groupKeyOf } from "../../scheduling/model/backlog.ts";
import {
  type Attempt,
  attemptEndMsOf,
  currentSpecOf,
  endedAtMsOf,
  isOpen,
  isReady,
  type Job,
} from "../../scheduling/model/job.ts";
import { poolOf } from "../../scheduling/model/shape.ts";
import type { Parts } from "../state/cluster.ts";
import { fileStateOfAttempt } from "./file-states.ts";
import { Standings } from "./standings.ts";

export type ViewParts = Parts<"stores" | "scheduling" | "step">;

const HIDDEN = "(hidden)";
const WORKERS_WEIGHED_MAX = 50_000;

/** Shows jobs to one reader within one step. */
export class JobViewer {
  readonly #cluster: ViewParts;
  readonly #seesEnvOf: (job: Job) => boolean;
  readonly #explainer: Explainer;
  readonly #explainedGroups = new Set<Group>();

  constructor(cluster: ViewParts, seesEnvOf: (job: Job) => boolean) {
    this.#cluster = cluster;
    this.#seesEnvOf = seesEnvOf;
    const standings = new Standings(cluster);
    this.#explainer = new Explainer(cluster.scheduling, cluster.step.nowMs, (dependency) => {
      const [ruling] = standings.ruleOn([dependency]);
      return ruling?.state === "waiting" ? ruling.text : undefined;
    });
  }

  /** Explaining why a group waits weighs every worker, so a page of many groups must end early on a large fleet. */
  get isExhausted(): boolean {
    return this.#explainedGroups.size * this.#cluster.scheduling.fleet.workers.size > WORKERS_WEIGHED_MAX;
  }

  view(given: Job): JobView {
    const job = this.#cluster.stores.jobs.unabridge(given);
    const latest = viewAttempt(this.#cluster, job, job.attempt);
    const isOver = hasEnded(job.state);
    return {
      id: job.id,
      state: job.state,
      spec: this.#specOf(job),
      owner: job.owner,
      shareLogs: this.#cluster.stores.queues.sharesLogsOf(job) || undefined,
      inputs: job.inputs && Object.fromEntries(job.inputs.map(({ path, source }) => [path, source])),
      ...latest,
      exitCode: isOver ? latest.exitCode : null,
      reason: this.#reasonOf(job),
      logState: isOver ? latest.logState : "pending",
      outputsState: isOver ? latest.outputsState : "pending",
      submittedAt: isoTime(job.submittedAtMs),
      queuedAt: isoTime(job.queuedAtMs ?? job.submittedAtMs),
      finishedAt: timeOrNull(endedAtMsOf(job)),
      ...viewMetrics(job.metrics),
      steps: job.steps && [...job.steps],
      history: job.history?.map(({ atMs, ...item }) => ({ at: isoTime(atMs), ...item })),
    };
  }

  #specOf(job: Job): JobView["spec"] {
    const { env } = job.spec;
    return {
      ...currentSpecOf(job),
      queue: job.queue,
      slotPool: poolOf(job.spec),
      priority: job.priority,
      held: job.isHeld || undefined,
      gpus: gpusOf(job.spec),
      timeLimitSeconds: job.timeLimitSeconds ?? undefined,
      env: env && !this.#seesEnvOf(job) ? Object.fromEntries(Object.keys(env).map((name) => [name, HIDDEN])) : env,
    };
  }

  #reasonOf(job: Job): JobView["reason"] {
    const { backlog, preparationProgress } = this.#cluster.scheduling;
    const { jobs } = this.#cluster.stores;
    if (job.state === "queued") {
      const group = isReady(job)
        ? (backlog.groups.get(groupKeyOf(job)) ?? backlog.groups.get(jobs.groupKeyOf(job.id) ?? ""))
        : undefined;
      if (group) this.#explainedGroups.add(group);
      return this.#explainer.explain(job, group);
    }
    if (job.state === "starting") {
      const waited = job.attempt?.placements.filter(({ state }) => state === "starting") ?? [];
      const message = `being prepared on ${formatList(waited.map(({ workerName }) => workerName))}`;
      return { code: "preparing", message: preparationProgress.get(job.id) ?? message };
    }
    const away = job.attempt?.placements.find(({ isUnreachable }) => isUnreachable);
    if (job.state === "unreachable" && away) {
      return {
        code: "worker_offline",
        message: `${away.workerName} is out of contact; the job may well be running still`,
      };
    }
    const reason = job.reason ?? job.attempt?.verdict?.reason ?? null;
    return reason && away
      ? { ...reason, message: `${reason.message}; ${away.workerName} is out of contact and has not confirmed` }
      : reason;
  }
}

export function viewAttempt(cluster: Parts<"stores" | "scheduling">, job: Job, attempt: Attempt | null): AttemptView {
  const placements = attempt?.placements ?? [];
  const measured = placements.flatMap(({ usage }) => usage ?? []).sort((a, b) => b.peakVramMiB - a.peakVramMiB);
  return {
    attempt: attempt?.number ?? 0,
    exitCode: attempt && exitCodeOf(attempt),
    reason: attempt?.verdict?.reason ?? null,
    placements: placements.map((placement, rank) => ({
      worker: placement.workerName,
      rank,
      gpus: placement.cardIds,
      state:
        isOpen(placement) && attempt?.verdict ? "stopping" : placement.isUnreachable ? "unreachable" : placement.state,
      exitCode: placement.exitCode,
    })),
    usage: measured[0] ? { ...measured[0], warnings: measured.flatMap(({ warnings }) => warnings).slice(0, 4) } : {},
    logState: fileStateOfAttempt(cluster, job, attempt, "log"),
    outputsState: fileStateOfAttempt(cluster, job, attempt, "outputs"),
    startedAt: timeOrNull(attempt?.startedAtMs ?? null),
    finishedAt: timeOrNull(attempt && attemptEndMsOf(attempt)),
  };
}

export function viewEarlierAttempts(cluster: Parts<"stores" | "scheduling">, job: Job): AttemptView[] {
  const { id, attempt } = job;
  if (!attempt || attempt.number === 1) return [];
  const earlier = cluster.stores.attempts.before(id, attempt.number, PAGE_ITEMS_MAX - 1);
  return earlier.map((each) => viewAttempt(cluster, job, each));
}

export function timeOrNull(timeMs: number | null): string | null {
  return timeMs === null ? null : isoTime(timeMs);
}
