import { RequestError } from "../../src/client/errors.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { ApiError } from "../../src/protocol/errors.ts";

/** Whether its message is all that a person needs. Any other error is a bug, and keeps its stack trace. */
export function isExpected(error: unknown): error is Error {
  const isSystemError = error instanceof Error && "syscall" in error;
  return error instanceof SetupError || error instanceof RequestError || error instanceof ApiError || isSystemError;
}
