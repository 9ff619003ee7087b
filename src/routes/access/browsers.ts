import { type Endpoint, endpoints, splitRoute } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { isoTime } from "../../protocol/format.ts";
import { SESSION_SECONDS, SIGN_IN_CODE_SECONDS } from "../../protocol/sign-in.ts";
import { callScheduler, openSchedulerSocket, relayOf } from "../objects/calls.ts";
import { withRetries } from "../objects/errors.ts";
import type { Handler } from "../serve.ts";
import { delegate } from "./delegation.ts";

const TICKET_SECONDS = 60;

const TICKETED_PATHS = Object.values<Endpoint>(endpoints)
  .filter(({ takesTicket }) => takesTicket)
  .map((endpoint) => new RegExp(`^${splitRoute(endpoint).path.replace(/\{\w+\}/g, "[^/?]+")}(\\?|$)`));

export const createSignInCode: Handler<"createSignInCode"> = async (c) => {
  if (c.var.caller.sessionEndsAtMs !== undefined)
    throw new ApiError("forbidden", "a session cannot start another, or it would never expire; use a token");
  await callScheduler(c, "createSignInCode", {}, true);
  const expiresAt = isoTime(Date.now() + SIGN_IN_CODE_SECONDS * 1000);
  const code = await delegate(c, { use: "signIn", jti: crypto.randomUUID().slice(-17) }, SIGN_IN_CODE_SECONDS);
  return c.json({ code, expiresAt }, 201);
};

export const createSession: Handler<"createSession"> = async (c) => {
  const code = c.var.signInCode;
  if (!code) throw new ApiError("invalid_request", "send a sign-in code as the bearer token");
  const { expiresAtMs = Number.POSITIVE_INFINITY } = await callScheduler(c, "createSession", { code });
  const sessionEndsAtMs = Math.min(expiresAtMs, Date.now() + SESSION_SECONDS * 1000);
  const token = await delegate(c, { use: "session", sessionEndsAtMs, sessionId: code.id }, SESSION_SECONDS);
  return c.json({ token, expiresAt: isoTime(sessionEndsAtMs) }, 201);
};

export const endSession: Handler<"endSession"> = async (c) => {
  const { sessionId } = await callScheduler(c, "endSession", {});
  await withRetries(() => relayOf(c).revoke([sessionId]), true);
  return c.json({});
};

export const createBrowserTicket: Handler<"createBrowserTicket"> = async (c, { body: { path } }) => {
  if (!TICKETED_PATHS.some((pattern) => pattern.test(path)))
    throw new ApiError("invalid_request", "path: is not a socket or a download that takes a ticket");
  await callScheduler(c, "createBrowserTicket", {}, true);
  const { sessionEndsAtMs, sessionId } = c.var.caller;
  const ticket = await delegate(c, { use: "browse", path, sessionEndsAtMs, sessionId }, TICKET_SECONDS);
  return c.json({ ticket });
};

export const watchCluster: Handler<"watchCluster"> = (c) => openSchedulerSocket(c, "watchCluster", {});
