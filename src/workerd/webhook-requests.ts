// One request to a webhook. Its URL is its password, so no failure quotes the URL, an error or the answer's body.
import type { Message } from "../protocol/webhooks.ts";
import { BODIES, type BodyFormat } from "./webhook-bodies.ts";

const TIMEOUT_MS = 10_000;
/** These refuse the body itself, so the same one would be refused again. */
const FINAL_STATUSES = [400, 413, 422];

export interface WebhookRequest {
  url: string;
  headers: Record<string, string>;
  body: string;
}

export interface PostFailure {
  message: string;
  /** Trying again would not help. */
  isFinal?: boolean;
  retryAfterMs?: number;
}

export const OTHER_SIGNING_KEY: PostFailure = {
  message: "the URL was stored under another LABQ_SIGNING_KEY, and must be set again",
};

export function requestFor(webhookUrl: string, format: BodyFormat, message: Message): WebhookRequest {
  const { content, query = {} } = BODIES[format](message);
  const isText = typeof content === "string";
  const headers: WebhookRequest["headers"] = {
    "content-type": isText ? "text/plain; charset=utf-8" : "application/json",
    "user-agent": "labq",
  };
  const url = new URL(webhookUrl);
  for (const [name, value] of Object.entries(query)) if (!url.searchParams.has(name)) url.searchParams.set(name, value);
  // `fetch` does not send a URL's user and password by itself.
  if (url.username || url.password) {
    headers.authorization = `Basic ${btoa(percentDecode(`${url.username}:${url.password}`))}`;
    Object.assign(url, { username: "", password: "" });
  }
  return { url: url.href, headers, body: isText ? content : JSON.stringify(content) };
}

/** Resolves with null if the webhook accepted the request. */
export async function post({ url, headers, body }: WebhookRequest): Promise<PostFailure | null> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal }).catch(() => null);
  if (!response)
    return { message: signal.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : "the connection failed" };
  await response.body?.cancel().catch(() => {});
  if (response.ok) return null;
  const { status } = response;
  const retryAfter = response.headers.get("retry-after") ?? "";
  return {
    message: `the answer had status ${status}${status < 400 ? ", and labq follows no redirect" : ""}`,
    isFinal: FINAL_STATUSES.includes(status),
    retryAfterMs: Number(retryAfter) * 1000 || Date.parse(retryAfter) - Date.now() || undefined,
  };
}

/** To one character for each byte, as `btoa` takes it. Unlike `decodeURIComponent`, it leaves a stray `%` alone. */
function percentDecode(text: string): string {
  return text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}
