import * as z from "zod";
import type { Role } from "../access.ts";
import { name } from "../fields.ts";
import { jobView } from "../job.ts";
import { PAGE_ITEMS_MAX } from "../limits.ts";
import { jobSetView } from "../queue.ts";
import { workerView } from "../worker.ts";

export interface Endpoint {
  route: `${"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} /v1/${string}` | "GET /metrics";
  summary: string;
  /** `worker` is the credential that an agent gets by joining. */
  roles: readonly (Role | "worker")[];
  /** Only LABQ_ADMIN_TOKEN itself may call the route. */
  needsDeploymentToken?: true;
  params?: z.ZodObject;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** REQUEST_BYTES_MAX unless given. */
  bodyBytesMax?: number;
  /** Its body is bytes, which its handler streams. */
  takesBytes?: true;
  /** A browser may send `?ticket=` in place of a token. */
  takesTicket?: true;
  /** The media type of an answer that is text. */
  textType?: string;
  /** The JSON answer. A route without one answers with bytes or a socket. */
  answer?: z.ZodType;
  /** Each status that it can succeed with; 200 unless given. */
  statuses?: readonly number[];
}

export const READERS = ["viewer", "user", "admin"] as const;
export const SUBMITTERS = ["user", "admin"] as const;
export const ADMINS = ["admin"] as const;

export const wholeNumber = z.coerce
  .number<number>({ error: ({ code }) => (code === "invalid_type" ? "must be a whole number" : undefined) })
  .int()
  .min(0);
export const limit = wholeNumber.min(1).max(PAGE_ITEMS_MAX).default(100);
export const cursor = z
  .string()
  .regex(/^\d{1,15}$/, "must come from an earlier answer")
  .optional();

export const ofJob = z.object({ id: wholeNumber });
export const ofQueue = z.object({ queue: name });
export const ofJobSet = z.object({ queue: name, set: name });
const ofWorker = z.object({ name });
export const whichLog = { rank: wholeNumber.default(0), attempt: wholeNumber.min(1).optional() };
export const nothing = z.object({});

export const onJob = { roles: SUBMITTERS, params: ofJob, answer: jobView };
export const onJobSet = { roles: SUBMITTERS, params: ofJobSet, answer: jobSetView };
export const onWorker = { roles: ADMINS, params: ofWorker, answer: workerView };
