// The duties that come with time. They share the one alarm, and any step does those that are due.

import { CLOSE } from "../../protocol/frames.ts";
import { advanceDrain, nextDrainChangeMs } from "../../scheduling/lifecycle/drains.ts";
import { SILENCE_MS_MAX } from "../../scheduling/lifecycle/lease.ts";
import type { Fleet } from "../../scheduling/model/fleet.ts";
import { withoutBoost } from "../../scheduling/sharing/boosts.ts";
import { checkExpiry } from "../expiry/expiry.ts";
import { endDelays } from "../jobs/delays.ts";
import type { Parts } from "../state/cluster.ts";
import { saveSettings } from "../state/queue-settings.ts";
import { disconnect, giveUpExpired, remind, silentAtMs } from "../workers/connections.ts";
import { askForReadings, stopIdleJobs } from "../workers/idleness.ts";

const NEVER = Number.POSITIVE_INFINITY;
const HEARTBEAT_CHECK_GAP_MS_MIN = 10_000;

export function doTimedDuties(
  cluster: Parts<
    "host" | "stores" | "scheduling" | "offers" | "deadlines" | "notices" | "jobWriter" | "workerWriter" | "step"
  >,
): void {
  const { deadlines, step } = cluster;
  cluster.scheduling.fleet.setTime(step.nowMs);
  cluster.offers.lapse(step);
  if (deadlines.isDue("heartbeats", step.nowMs)) checkHeartbeats(cluster);
  if (deadlines.isDue("expiry", step.nowMs)) checkExpiry(cluster);
  if (deadlines.isDue("leases", step.nowMs)) checkLeases(cluster);
  if (deadlines.isDue("backoff", step.nowMs)) endDelays(cluster);
  if (deadlines.isDue("plans", step.nowMs)) carryOutPlans(cluster);
  if (deadlines.isDue("idleStops", step.nowMs)) stopIdleJobs(cluster);
  if (deadlines.isDue("idleness", step.nowMs)) askForReadings(cluster);
}

/** When the alarm must ring. Infinite when nothing is due, as on an idle cluster. */
export function nextDeadlineMs({
  stores,
  scheduling,
  offers,
  chores,
  deadlines,
  notices,
  step,
}: Parts<"stores" | "scheduling" | "offers" | "chores" | "deadlines" | "notices" | "step">): number {
  const { fleet, backlog } = scheduling;
  const wantsPass = backlog.wantsPass && !offers.areTooMany;
  if (wantsPass || chores.arePending || deadlines.isExpiryWanted) return step.nowMs;
  // A collection that is due later, when a push lapses, can wait until the cluster wakes for something else.
  if (stores.trees.findDue(step.nowMs) !== undefined) return step.nowMs;
  // Jobs on offline workers do not count: there is no socket to watch, and their leases have a deadline of their own.
  const isWatching = fleet.unresponsiveWorkers > 0 || hasJobOnConnectedWorker(fleet);
  return Math.min(
    isWatching ? Math.min(deadlines.dueAtMs("heartbeats"), deadlines.dueAtMs("idleness")) : NEVER,
    deadlines.dueAtMs("plans"),
    deadlines.dueAtMs("idleStops"),
    deadlines.dueAtMs("leases"),
    deadlines.dueAtMs("backoff"),
    notices.nextDueMs(),
  );
}

/** What is due only in memory gets a timer, since setting the alarm is a billed write. */
export function nextTimerMs({ stores, offers, workerWriter }: Parts<"stores" | "offers" | "workerWriter">): number {
  return Math.min(offers.nextLapseMs, stores.meter.saveDueMs, workerWriter.saveDueMs);
}

function hasJobOnConnectedWorker(fleet: Fleet): boolean {
  for (const { assignments } of fleet.allocations.values()) {
    if (assignments.some(({ workerId }) => fleet.workers.get(workerId)?.record.connectionId)) return true;
  }
  return false;
}

/** Closes the sockets that have gone silent, and records as closed those that a restart of the object dropped. */
function checkHeartbeats(
  cluster: Parts<"host" | "scheduling" | "deadlines" | "jobWriter" | "workerWriter" | "step">,
): void {
  const { scheduling, deadlines, step } = cluster;
  const { nowMs } = step;
  deadlines.reschedule("heartbeats", nowMs + SILENCE_MS_MAX);
  for (const worker of scheduling.fleet.workers.values()) {
    if (worker.record.connectionId === null) continue;
    const atMs = silentAtMs(cluster, worker);
    if (atMs <= nowMs) {
      disconnect(cluster, worker, CLOSE.retry, "no ping was heard");
    } else {
      remind(cluster, worker);
      deadlines.bringForward("heartbeats", Math.max(atMs, nowMs + HEARTBEAT_CHECK_GAP_MS_MIN));
    }
  }
}

/** Begins and ends planned drains, and ends boosts. */
function carryOutPlans(
  cluster: Parts<"stores" | "scheduling" | "offers" | "deadlines" | "workerWriter" | "step">,
): void {
  const { stores, scheduling, deadlines, workerWriter, step } = cluster;
  deadlines.reschedule("plans", NEVER);
  for (const { record } of scheduling.fleet.workers.values()) {
    const next = advanceDrain(record, step.nowMs);
    if (next !== record) workerWriter.save(next);
    deadlines.bringForward("plans", nextDrainChangeMs(next));
  }
  for (const queue of stores.queues.all()) {
    if (queue.boost && queue.boost.untilMs <= step.nowMs) saveSettings(cluster, queue.name, withoutBoost(queue));
    deadlines.bringForward("plans", queue.boost?.untilMs ?? NEVER);
  }
}

function checkLeases(cluster: Parts<"scheduling" | "deadlines" | "jobWriter" | "step">): void {
  const { scheduling, deadlines } = cluster;
  deadlines.reschedule("leases", NEVER);
  for (const worker of scheduling.fleet.workers.values())
    deadlines.bringForward("leases", giveUpExpired(cluster, worker));
}
