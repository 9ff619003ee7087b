import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { isoTime } from "../../../protocol/format.ts";
import { isOpen } from "../../../scheduling/model/job.ts";
import type { Actor } from "../../access/actor.ts";
import type { Parts } from "../../state/cluster.ts";
import { HOUR_MS, usageIntervalOf } from "../../storage/usage.ts";
import { UsageSums } from "../../views/usage.ts";

const STEPS_MAX = 1000;
const ROWS_PER_PART = 1000;

/**
 * History has no bound, so the Worker asks for it in parts and adds them up. A part covers the time from `fromMs`
 * until `nextFromMs`, or until now. A 0.1.0 Worker gives no `fromMs`, and gets the whole.
 */
export function getUsage(
  { stores, scheduling, step }: Parts<"stores" | "scheduling" | "step">,
  _: Actor,
  { query, fromMs: partFromMs }: InputOf<"getUsage"> & { fromMs?: number },
): AnswerOf<"getUsage"> & { nextFromMs?: number } {
  const { stepHours } = query;
  const sinceMs = Math.floor(Date.parse(query.since) / HOUR_MS) * HOUR_MS;
  if (stepHours !== undefined && step.nowMs - sinceMs > STEPS_MAX * stepHours * HOUR_MS)
    throw new ApiError("invalid_request", `stepHours: makes more than ${STEPS_MAX} steps; give a longer one`);
  const fromMs = Math.max(sinceMs, partFromMs ?? sinceMs);
  const nextFromMs = partFromMs === undefined ? undefined : stores.usage.endOfRows(fromMs, ROWS_PER_PART);
  const untilMs = nextFromMs ?? Number.MAX_SAFE_INTEGER;

  const sums = new UsageSums(sinceMs, stepHours);
  const unfiled = stores.queues.all().flatMap(({ unfiledUsage }) => unfiledUsage);
  for (const held of [...stores.usage.between(fromMs, untilMs), ...unfiled]) {
    if (held.hour * HOUR_MS >= fromMs && held.hour * HOUR_MS < untilMs) sums.addHour(held);
  }
  for (const job of scheduling.liveJobs.values()) {
    for (const placement of job.attempt?.placements.filter(isOpen) ?? []) {
      const interval = usageIntervalOf(job, placement, step.nowMs);
      sums.addInterval({
        ...interval,
        fromMs: Math.max(interval.fromMs, fromMs),
        toMs: Math.min(interval.toMs, untilMs),
      });
    }
  }
  return { since: isoTime(sinceMs), ...sums.view(), nextFromMs };
}
