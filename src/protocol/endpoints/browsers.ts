// Routes for browsers, which get no lasting token and cannot set a header on a socket or a link.
import * as z from "zod";
import { timestamp } from "../fields.ts";
import { PATH_LENGTH_MAX } from "../limits.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, nothing, READERS } from "./common.ts";

export const browserEndpoints = {
  createSignInCode: {
    route: "POST /v1/sign-in-codes",
    summary: "Make a short-lived code that starts one session as the caller",
    roles: READERS,
    answer: z.object({ code: z.string(), expiresAt: timestamp }),
    statuses: [201],
  },
  createSession: {
    route: "POST /v1/sessions",
    summary: "Trade a sign-in code, sent as the bearer token, for a session token. Revoking the code's maker ends it",
    roles: READERS,
    answer: z.object({ token: z.string(), expiresAt: timestamp }),
    statuses: [201],
  },
  endSession: {
    route: "DELETE /v1/sessions/current",
    summary: "End the session that is sent as the bearer token, with its tickets and sockets",
    roles: READERS,
    answer: nothing,
  },
  createBrowserTicket: {
    route: "POST /v1/tickets",
    summary: "Get a ticket that for a minute stands for the caller's token, as `?ticket=` on one socket or download",
    roles: READERS,
    body: closedObject({
      path: z
        .string()
        .max(4 * PATH_LENGTH_MAX)
        .describe("With its query, as it will be sent"),
    }),
    answer: z.object({ ticket: z.string() }),
  },
  watchCluster: {
    route: "GET /v1/watch",
    summary: 'A socket that sends `{"type":"changed"}` after a change, and again only after the next read',
    roles: READERS,
    takesTicket: true,
    statuses: [101],
  },
} as const satisfies Record<string, Endpoint>;
