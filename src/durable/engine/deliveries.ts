import { KIB } from "../../protocol/limits.ts";
import type { Message } from "../../protocol/webhooks.ts";
import { OTHER_SIGNING_KEY, requestFor } from "../../workerd/webhook-requests.ts";
import type { Files, Host } from "../host.ts";
import type { Cluster } from "../state/cluster.ts";
import type { Delivery, LogPlace } from "../state/notices/delivery-schedule.ts";

type RunStep = <T>(work: (cluster: Cluster) => T) => T;

const LOG_BYTES_MAX = 4 * KIB;
const LOG_LINES_MAX = 20;
/** Colours and cursor movements, window titles and links, and then any other character that is not shown as text. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** Outside any step, so that a slow webhook delays nothing. If the object restarts meanwhile, the message is resent. */
export async function deliver(host: Host, runStep: RunStep, delivery: Delivery): Promise<void> {
  const { target, message } = delivery;
  const url = "url" in target ? target.url : await host.unsealUrl(target.sealedUrl);
  const log = delivery.log && (await readEndOfLog(host.files, delivery.log));
  const failure =
    url === null ? OTHER_SIGNING_KEY : await host.post(requestFor(url, target.format, { ...message, log }));
  runStep((cluster) => cluster.notices.recordDelivery(delivery, failure, cluster.step.nowMs));
}

/** The agent has masked the job's secrets. If R2 fails, the message goes without a log. */
async function readEndOfLog(files: Files, place: LogPlace): Promise<Message["log"]> {
  const bytes =
    "base64" in place
      ? Uint8Array.from(atob(place.base64), (character) => character.charCodeAt(0))
      : await readStoredEnd(files, place.path).catch(() => undefined);
  const lines = new TextDecoder().decode(bytes).replace(TERMINAL_CODES, "").trimEnd().split("\n");
  // The first line of a tail may have lost its beginning.
  if (bytes?.length === LOG_BYTES_MAX && lines.length > 1) lines.shift();
  const text = lines.slice(-LOG_LINES_MAX).join("\n");
  return text ? { jobId: place.jobId, text } : undefined;
}

/** A log whose worker was lost has only its segments, whose names are in order. */
async function readStoredEnd(files: Files, path: string): Promise<Uint8Array | undefined> {
  const whole = await files.tail(`${path}/whole`, LOG_BYTES_MAX);
  if (whole) return whole;
  let last: string | undefined;
  let cursor: string | undefined;
  do {
    const page = await files.list(`${path}/segments/`, cursor);
    [last, cursor] = [page.names.at(-1) ?? last, page.cursor];
  } while (cursor !== undefined);
  return last === undefined ? undefined : files.tail(`${path}/segments/${last}`, LOG_BYTES_MAX);
}
