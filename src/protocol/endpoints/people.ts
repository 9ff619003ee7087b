import * as z from "zod";
import { auditEntry, role, tokenRequest, tokenView, unixUser, userView } from "../access.ts";
import { name, processText, timestamp } from "../fields.ts";
import { randomId } from "../frames.ts";
import { jobVariable } from "../job-spec.ts";
import { SECRET_BYTES_MAX } from "../limits.ts";
import { dataLimitGb } from "../settings.ts";
import { closedObject } from "../validate.ts";
import { ADMINS, cursor, type Endpoint, limit, nothing, READERS, SUBMITTERS } from "./common.ts";

const ofSecret = z.object({ name: jobVariable });
const secretView = z.object({ name: z.string(), updatedAt: timestamp });
const secretValue = processText
  .min(1)
  .refine(
    (value) => new TextEncoder().encode(value).length <= SECRET_BYTES_MAX,
    `must have at most ${SECRET_BYTES_MAX} bytes`,
  );

export const peopleEndpoints = {
  getCaller: {
    route: "GET /v1/me",
    summary: "Whose token this is",
    roles: [...READERS, "agent", "worker"],
    answer: z.object({ name: z.string(), role }),
  },
  testSocket: {
    route: "GET /v1/me/socket",
    summary: "A socket that says whose token this is and closes, to test that WebSockets get through",
    roles: [...READERS, "agent", "worker"],
    statuses: [101],
  },
  createToken: {
    route: "POST /v1/tokens",
    summary: "Make a token. It is shown only this once",
    roles: ADMINS,
    body: tokenRequest,
    answer: tokenView.extend({ token: z.string() }),
    statuses: [201],
  },
  listTokens: {
    route: "GET /v1/tokens",
    summary: "List tokens",
    roles: ADMINS,
    answer: z.object({ tokens: z.array(tokenView) }),
  },
  revokeToken: {
    route: "DELETE /v1/tokens/{id}",
    summary: "Revoke a token, and close the sockets opened with it",
    roles: ADMINS,
    params: z.object({ id: randomId }),
    answer: nothing,
  },
  listUsers: {
    route: "GET /v1/users",
    summary: "List people",
    roles: ADMINS,
    answer: z.object({ users: z.array(userView) }),
  },
  putUser: {
    route: "PUT /v1/users/{name}",
    summary: "Add a person, or record their Unix account or limit on data",
    roles: ADMINS,
    params: z.object({ name }),
    body: closedObject({ unixUser: unixUser.nullable().optional(), dataLimitGb: dataLimitGb.optional() }),
    answer: userView,
  },
  removeUser: {
    route: "DELETE /v1/users/{name}",
    summary: "Remove a person with their tokens, sockets, secrets and memberships",
    roles: ADMINS,
    params: z.object({ name }),
    query: closedObject({ jobs: z.enum(["cancel", "keep"]).default("cancel") }),
    answer: z.object({ revokedTokens: z.array(z.string()) }),
  },
  listAudit: {
    route: "GET /v1/audit",
    summary: "What admins have done, newest first",
    roles: ADMINS,
    query: closedObject({ limit, cursor }),
    answer: z.object({ entries: z.array(auditEntry), cursor: z.string().nullable() }),
  },
  listSecrets: {
    route: "GET /v1/secrets",
    summary: "List the names of the caller's secrets",
    roles: SUBMITTERS,
    answer: z.object({ secrets: z.array(secretView) }),
  },
  putSecret: {
    route: "PUT /v1/secrets/{name}",
    summary: "Store a secret of the caller's. It is never read back",
    roles: SUBMITTERS,
    params: ofSecret,
    body: closedObject({ value: secretValue }),
    answer: secretView,
  },
  removeSecret: {
    route: "DELETE /v1/secrets/{name}",
    summary: "Delete a secret of the caller's",
    roles: SUBMITTERS,
    params: ofSecret,
    answer: nothing,
  },
} as const satisfies Record<string, Endpoint>;
