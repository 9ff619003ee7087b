// --mail-type asks for labq's notifications.

import type { JobSpecInput } from "../../../src/protocol/job-spec.ts";
import { NOTIFY_EVENTS } from "../../../src/protocol/job-spec-table.ts";
import type { NotifyEvent } from "../../../src/protocol/notify-events.ts";

const EVENTS_OF_TYPE = new Map<string, readonly NotifyEvent[]>([
  ["BEGIN", ["start"]],
  ["END", ["end"]],
  ["FAIL", ["failure"]],
  ["TIME_LIMIT", ["failure"]],
  ["INVALID_DEPEND", ["failure"]],
  ["REQUEUE", ["requeue"]],
  ["ALL", NOTIFY_EVENTS],
  // labq has no burst buffers, and so nothing to stage out.
  ["STAGE_OUT", []],
]);

export function mailTypesOf(text: string | undefined): string[] {
  const types = text?.split(",").map((type) => type.trim().toUpperCase());
  return [...new Set(types?.filter(Boolean))];
}

export function readMailTypes(types: string[], warn: (message: string) => void): Partial<JobSpecInput> {
  if (types.includes("NONE")) return { notify: false };
  const ignored = types.filter((type) => !EVENTS_OF_TYPE.has(type));
  if (ignored.length > 0) warn(`labq sends no notification for --mail-type=${ignored.join(",")}`);
  const notifyOn = NOTIFY_EVENTS.filter((event) => types.some((type) => EVENTS_OF_TYPE.get(type)?.includes(event)));
  return notifyOn.length > 0 ? { notify: true, notifyOn } : {};
}
