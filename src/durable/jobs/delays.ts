import { endBackoff, waitForBudget } from "../../scheduling/lifecycle/transitions.ts";
import { hasRowsForRetry, nextDayMs } from "../../scheduling/limits/allowance.ts";
import type { Parts } from "../state/cluster.ts";
import { Effort } from "../state/effort.ts";
import { spendingOf } from "../state/spending.ts";

/** Lets jobs go on whose backoff is over, or whose start time has come. */
export function endDelays(cluster: Parts<"host" | "stores" | "deadlines" | "jobWriter" | "step">): void {
  const { stores, deadlines, jobWriter, step } = cluster;
  for (const effort = new Effort(); !effort.isSpent; ) {
    const [job] = stores.jobs.delayedUntil(step.nowMs, 1);
    if (!job) break;
    const restarts = Math.max(job.retriesUsed, job.requeuesInARow ?? 0);
    // The budget keeps rows for a job's first attempt.
    const hasRows = !job.attempt || hasRowsForRetry(stores.settings.value, spendingOf(cluster), restarts);
    jobWriter.save(step, job, hasRows ? endBackoff(job) : waitForBudget(job, nextDayMs(step.nowMs)));
    effort.spendOnJob(job);
  }
  deadlines.reschedule("backoff", stores.jobs.firstDelayEndMs());
}
