import type { Client } from "../../src/client/client.ts";
import type { JobSpecInput } from "../../src/protocol/job-spec.ts";
import { notifyEventsOf } from "../../src/protocol/notify-events.ts";

export const NO_WEBHOOK = 'you have no webhook, so you will not be notified unless you set one with "labq notify set"';

/** False if it cannot be told, as with a job's own credential: a warning is not worth failing a submit. */
export async function lacksWebhook(
  client: Client,
  specs: Pick<JobSpecInput, "notify" | "notifyOn">[],
): Promise<boolean> {
  if (specs.every((spec) => notifyEventsOf(spec).length === 0)) return false;
  const webhook = await client.call("getWebhook").catch(() => undefined);
  return webhook?.isSet === false;
}
