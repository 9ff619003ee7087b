import { limitInPage } from "../protocol/cloudflare-limits.ts";
import { errorAnswer } from "../protocol/errors.ts";
import type { Reply } from "./transport.ts";

/** Whatever Retry-After says. A limit that lasts until midnight may be lifted long before. */
const RETRY_AFTER_MS_MAX = 180_000;

/** A request that was refused, or never answered. */
export class RequestError extends Error {
  /** 0 when no answer came. */
  readonly status: number;
  readonly code: string;
  readonly retryAfterMs: number;

  constructor(status: number, code: string, message: string, retryAfterMs = 0) {
    super(message);
    this.status = status;
    this.code = code;
    this.retryAfterMs = retryAfterMs;
  }

  /** Whether the same request may succeed later. */
  get isTransient(): boolean {
    if (this.code === "cloudflare_limit") return true;
    return this.status === 0 || this.status === 429 || (this.status >= 500 && this.code !== "not_configured");
  }
}

export function isTransient(error: unknown): error is RequestError {
  return error instanceof RequestError && error.isTransient;
}

export function hasStatus(error: unknown, status: number): error is RequestError {
  return error instanceof RequestError && error.status === status;
}

export function unanswered(url: URL, error: unknown): RequestError {
  let cause = error;
  while (cause instanceof Error && cause.cause instanceof Error) cause = cause.cause;
  const detail = cause instanceof Error ? describeFailure(cause) : String(cause);
  const hint = /certificate/i.test(detail) ? "; for a private CA, set NODE_EXTRA_CA_CERTS" : "";
  return new RequestError(0, "unreachable", `cannot reach ${url.origin}: ${detail}${hint}`);
}

function describeFailure(error: Error): string {
  if (error.name === "TimeoutError") return "it did not answer in time";
  return error.message || String(Reflect.get(error, "code"));
}

export async function refusalOf(url: URL, response: Reply): Promise<RequestError> {
  const { status, headers } = response;
  const retryAfterMs = Math.min(RETRY_AFTER_MS_MAX, parseRetryAfterMs(headers.get("retry-after") ?? "0"));
  const page = await response.arrayBuffer().then(
    (bytes) => new TextDecoder().decode(bytes),
    () => "",
  );
  const problem = problemIn(page);
  if (problem) return new RequestError(status, problem.code, problem.message, retryAfterMs);
  const limit = limitInPage(page);
  if (limit) return new RequestError(status, limit.code, limit.message, (limit.retryAfterSeconds ?? 0) * 1000);
  if (status === 407) {
    const remedy = `set ${url.protocol === "https:" ? "HTTPS" : "HTTP"}_PROXY to http://USER:PASSWORD@HOST:PORT`;
    return new RequestError(
      status,
      "proxy_authentication",
      `the proxy needs a valid user name and password (407); ${remedy}`,
    );
  }
  const isGate = status === 302 || status === 401 || status === 403;
  const hint = isGate ? "; behind Cloudflare Access, set CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET" : "";
  return new RequestError(
    status,
    "not_labq",
    `${url.origin} answered ${status}, and the answer is not labq's${hint}`,
    retryAfterMs,
  );
}

function parseRetryAfterMs(header: string): number {
  return (/^\d+$/.test(header) ? Number(header) * 1000 : Math.max(0, Date.parse(header) - Date.now())) || 0;
}

function problemIn(page: string): { code: string; message: string } | undefined {
  try {
    return errorAnswer.parse(JSON.parse(page)).error;
  } catch {
    return undefined;
  }
}
