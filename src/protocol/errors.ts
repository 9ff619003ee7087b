import * as z from "zod";

const STATUS_OF_CODE = {
  invalid_request: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  no_checkpoints: 404,
  conflict: 409,
  worker_offline: 409,
  too_large: 413,
  limit_reached: 429,
  rate_limited: 429,
  internal: 500,
  not_configured: 503,
  overloaded: 503,
  unavailable: 503,
  cloudflare_limit: 503,
} as const;

export type ErrorCode = keyof typeof STATUS_OF_CODE;

export const problem = z.object({ code: z.string(), message: z.string() });
export const errorAnswer = z.object({ error: problem }).meta({ id: "Error" });

export interface Problem {
  code: ErrorCode;
  message: string;
  /** Overrides the code's default Retry-After. */
  retryAfterSeconds?: number;
}

/** A request that labq refuses, with words meant for whoever sent it. */
export class ApiError extends Error {
  readonly code: ErrorCode;
  readonly retryAfterSeconds: number | undefined;

  constructor(code: ErrorCode, message: string, retryAfterSeconds?: number) {
    super(message);
    this.code = code;
    this.retryAfterSeconds = retryAfterSeconds;
  }

  get status(): (typeof STATUS_OF_CODE)[ErrorCode] {
    return STATUS_OF_CODE[this.code];
  }

  get problem(): Problem {
    const { code, message, retryAfterSeconds } = this;
    return retryAfterSeconds === undefined ? { code, message } : { code, message, retryAfterSeconds };
  }
}

/** A value or a refusal, as plain data. RPC would strip a thrown error of its code. */
export type Outcome<T> = { value: T } | { error: Problem };

export function outcomeOf<T>(work: () => T): Outcome<T> {
  try {
    return { value: work() };
  } catch (error) {
    if (error instanceof ApiError) return { error: error.problem };
    throw error;
  }
}

export function unwrap<T>(outcome: Outcome<T>): T {
  if ("error" in outcome)
    throw new ApiError(outcome.error.code, outcome.error.message, outcome.error.retryAfterSeconds);
  return outcome.value;
}

/** Puts a request's field before the message of a refusal. `not_found` becomes `invalid_request`. */
export function inField<Value>(field: string, work: () => Value): Value {
  const outcome = outcomeOf(work);
  if ("value" in outcome) return outcome.value;
  const { code, message } = outcome.error;
  throw new ApiError(code === "not_found" ? "invalid_request" : code, `${field}: ${message}`);
}
