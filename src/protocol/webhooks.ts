// Webhooks: a queue's, and a person's own.
import * as z from "zod";
import { timestamp } from "./fields.ts";
import type { EndedState } from "./job-states.ts";
import type { NotifyEvent } from "./notify-events.ts";

const LOOPBACK_HOSTS = ["127.0.0.1", "localhost"];

export const webhookUrl = z
  .string()
  .trim()
  .max(2000)
  .refine((text) => !/\s/.test(text), "must be one URL, with no space or line break in it")
  .refine((text) => {
    const url = URL.parse(text);
    return url?.protocol === "https:" || (url?.protocol === "http:" && LOOPBACK_HOSTS.includes(url.hostname));
  }, "must be a URL that starts with https://")
  .meta({ format: "uri" });

export const WEBHOOK_FORMATS = ["slack", "discord", "ntfy", "json"] as const;
export const webhookFormat = z.enum(WEBHOOK_FORMATS);
export const webhookFailure = z.object({ at: timestamp, message: z.string() });

export const webhookView = z
  .object({
    isSet: z.boolean(),
    format: webhookFormat.optional(),
    updatedAt: timestamp.optional(),
    lastDeliveredAt: timestamp.optional(),
    lastFailure: webhookFailure.optional().describe("Present if a delivery has failed since the URL was set"),
    waitingNotices: z.int().optional().describe("Those that are not delivered yet"),
  })
  .meta({ id: "Webhook" });

export type WebhookFormat = z.infer<typeof webhookFormat>;
export type WebhookFailure = z.infer<typeof webhookFailure>;
export type WebhookView = z.infer<typeof webhookView>;

/** One line of a message. */
export interface Notice {
  kind: NotifyEvent | "warning" | "test";
  text: string;
  jobId?: number;
  state?: EndedState;
  /** QUEUE/NAME. */
  jobSet?: string;
  counts?: Record<EndedState, number>;
}

/** What one request to a webhook says. */
export interface Message {
  notices: Notice[];
  /** How many more notices there were, and how many of those were failures. */
  omitted: number;
  omittedFailures: number;
  /** The end of the log of the first job that failed. */
  log?: { jobId: number; text: string };
}

/** By the shape of the URL. A self-hosted ntfy is known only if its host is named for it. */
export function detectFormat(text: string): WebhookFormat {
  const { hostname, pathname, searchParams } = new URL(text);
  // With a template, ntfy makes its message out of a JSON body.
  const hasTemplate = ["template", "tpl"].some((name) => searchParams.has(name));
  if (/(^|[.-])ntfy[.-]/.test(hostname)) return hasTemplate ? "json" : "ntfy";
  if (/^\/api(\/v\d+)?\/webhooks\/\d+\/[\w-]+\/?$/.test(pathname)) return "discord";
  const isSlack = /^hooks\.slack(-gov)?\.com$/.test(hostname) || /^\/services\/T\w+\/B\w+\//.test(pathname);
  return isSlack ? "slack" : "json";
}
