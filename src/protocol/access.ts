import * as z from "zod";
import { name, timestamp } from "./fields.ts";
import type { AttemptRef } from "./frames.ts";
import { DURATION_SECONDS_MAX } from "./limits.ts";
import { closedObject } from "./validate.ts";

/** Applies to LABQ_ADMIN_TOKEN and LABQ_SIGNING_KEY. */
export const DEPLOYMENT_SECRET_LENGTH_MIN = 16;

export const ROLES = ["viewer", "user", "admin", "agent"] as const;
export const role = z.enum(ROLES);
export type Role = z.infer<typeof role>;

/** Who sent a request, by its token's signature. Only the Scheduler knows whether the token has been revoked. */
export type Caller = (
  | { kind: "root" }
  | { kind: "token"; id: string }
  | { kind: "worker"; id: string }
  | { kind: "job"; id: string; ref: AttemptRef }
) & {
  /** Given when a browser's session stands in for the token. */
  sessionEndsAtMs?: number;
  sessionId?: string;
};

/** The credentials of all of a person's jobs count as one token, so that many jobs get no more requests or sockets. */
export function jobsTokenIdOf(owner: string): string {
  return `jobs:${owner}`;
}

export const tokenRequest = closedObject({
  name: z.string().min(1).max(200).describe("The person, or a note for an `agent` token"),
  role,
  expiresInSeconds: z
    .number()
    .positive()
    .max(10 * DURATION_SECONDS_MAX)
    .optional(),
}).superRefine((request, context) => {
  const issue = request.role === "agent" ? undefined : name.safeParse(request.name).error?.issues[0];
  if (issue) context.addIssue({ code: "custom", path: ["name"], message: issue.message });
});

export const tokenView = z
  .object({ id: z.string(), name: z.string(), role, createdAt: timestamp, expiresAt: timestamp.nullable() })
  .meta({ id: "Token" });
export type TokenView = z.infer<typeof tokenView>;

export const unixUser = z
  .string()
  .regex(/^[A-Za-z_][\w.@-]{0,63}$/, "must be the name of a Unix account")
  .refine((account) => account !== "root", "must not be root");

export const userView = z
  .object({
    name: z.string(),
    unixUser: z.string().nullable(),
    dataLimitGb: z.number().nullable().optional().describe("The cluster's setting applies unless this is a number"),
    roles: z.array(role).describe("The roles of the person's unexpired tokens"),
  })
  .meta({ id: "User" });
export type UserView = z.infer<typeof userView>;

export const auditEntry = z
  .object({
    seq: z.int(),
    at: timestamp,
    who: z.string(),
    action: z.string(),
    details: z.record(z.string(), z.unknown()),
  })
  .meta({ id: "AuditEntry" });
export type AuditEntry = z.infer<typeof auditEntry>;
