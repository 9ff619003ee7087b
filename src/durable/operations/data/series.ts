// Where a job's series of metrics is. It lies beside rank 0's log, and has that log's rights and retention.

import type { InputOf } from "../../../protocol/endpoints.ts";
import { METRICS_FEATURE, SERIES_ATTEMPTS_MAX } from "../../../protocol/metrics.ts";
import { lastExpiredAttempt } from "../../../scheduling/limits/retention.ts";
import { type Attempt, isOpen, type Job, refOf } from "../../../scheduling/model/job.ts";
import { type Actor, controls } from "../../access/actor.ts";
import { requireAttempt, requireReadableJob } from "../../access/lookups.ts";
import type { Parts } from "../../state/cluster.ts";
import { rankPathOf } from "../../storage/file-paths.ts";

export interface SeriesPlace {
  /** Oldest first, the attempts that may have metrics. `logPath` is where rank 0's log is in R2. */
  parts: { id: number; attempt: number; logPath: string; startedAtMs: number }[];
  /** The job that this one resumes, if the caller may read it. Its attempts count up to this job's submit. */
  resumed?: { id: number; untilMs: number };
  /** The agent of the attempt that was asked for has been told to dial the Relay with `relayTicket`. */
  isServed: boolean;
}

export function readMetrics(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  { params, query, relayTicket }: InputOf<"readMetrics"> & { relayTicket?: string },
): SeriesPlace {
  const { stores, scheduling } = cluster;
  const job = requireReadableJob(cluster, actor, params.id);
  const last = requireAttempt(cluster, job, query.attempt);
  const isWhole = query.attempt === undefined;
  const earlier =
    isWhole && last && last.number > 1 ? stores.attempts.before(job.id, last.number, SERIES_ATTEMPTS_MAX) : [];
  const expired = lastExpiredAttempt(job, "log", stores.expired.value.log);
  const attempts = (last ? [...earlier, last] : []).filter((each) => each.number > expired && mayHaveMetrics(each));
  const resumed = isWhole && job.spec.resume !== undefined ? scheduling.findJob(job.spec.resume) : undefined;
  return {
    parts: attempts.map((attempt) => ({
      id: job.id,
      attempt: attempt.number,
      logPath: rankPathOf("logs", refOf(job.id, attempt), 0),
      startedAtMs: attempt.startedAtMs,
    })),
    resumed:
      resumed && (controls(actor, resumed) || cluster.stores.queues.isSharedWith(actor.name, resumed))
        ? { id: resumed.id, untilMs: job.submittedAtMs }
        : undefined,
    isServed: relayTicket !== undefined && last !== null && askToServe(cluster, job, last, relayTicket),
  };
}

/** An attempt that has not reported its end has not said whether it has any. */
function mayHaveMetrics({ placements: [leader] }: Attempt): boolean {
  return leader !== undefined && Boolean(leader.hasMetrics || leader.isGivenUp || isOpen(leader));
}

function askToServe(
  { scheduling, step }: Parts<"scheduling" | "step">,
  job: Job,
  attempt: Attempt,
  ticket: string,
): boolean {
  const holder = scheduling.fleet.workers.get(attempt.placements[0]?.workerId ?? "")?.record;
  if (!holder?.connectionId || !holder.features?.includes(METRICS_FEATURE)) return false;
  step.outbox.tell(holder, { type: "serveMetrics", ref: refOf(job.id, attempt), ticket });
  return true;
}
