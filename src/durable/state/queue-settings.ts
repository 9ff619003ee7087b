import type { Boosted } from "../../scheduling/sharing/boosts.ts";
import type { Queue } from "../storage/queues.ts";
import type { Parts } from "./cluster.ts";

/** The one way in which a queue's settings and boost change. It makes the queue if need be. */
export function saveSettings(
  { stores, scheduling, offers, deadlines }: Parts<"stores" | "scheduling" | "offers" | "deadlines">,
  name: string,
  { settings, boost }: Boosted,
): Queue {
  const queue = stores.queues.edit(name);
  if (settings.idleLimitSeconds !== queue.settings.idleLimitSeconds) deadlines.bringForward("idleness", 0);
  if (boost) deadlines.bringForward("plans", boost.untilMs);
  const sharedFromId = settings.shareLogs ? (queue.sharedFromId ?? stores.ids.last + 1) : undefined;
  offers.withdrawOfQueue(name);
  scheduling.backlog.hasChanged = true;
  return Object.assign(queue, { settings, boost, sharedFromId });
}
