import * as z from "zod";
import { name, timestamp } from "./fields.ts";
import { closedObject } from "./validate.ts";

export const ROLES = ["viewer", "user", "admin", "agent"] as const;
export const role = z.enum(ROLES);
export type Role = z.infer<typeof role>;

/** Whose signature a request bore. Only the Scheduler knows whether that still counts. */
export type Caller = { kind: "root" } | { kind: "token"; id: string } | { kind: "worker"; id: string };

export const tokenRequest = closedObject({
  name: z.string().min(1).max(200).describe("The person, or a note for an `agent` token"),
  role,
}).superRefine((request, context) => {
  const issue = request.role === "agent" ? undefined : name.safeParse(request.name).error?.issues[0];
  if (issue) context.addIssue({ code: "custom", path: ["name"], message: issue.message });
});

export const tokenView = z
  .object({ id: z.string(), name: z.string(), role, createdAt: timestamp })
  .meta({ id: "Token" });
export type TokenView = z.infer<typeof tokenView>;
