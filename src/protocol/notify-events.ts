// Apart from webhooks.ts, so that a submit can use this without building the schemas.
import type { NOTIFY_EVENTS } from "./job-spec-table.ts";

export type NotifyEvent = (typeof NOTIFY_EVENTS)[number];

export function notifyEventsOf(spec: { notify?: boolean; notifyOn?: NotifyEvent[] }): NotifyEvent[] {
  if (spec.notify === false) return [];
  return spec.notifyOn ?? (spec.notify ? ["end"] : []);
}
