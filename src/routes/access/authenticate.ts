import type { MiddlewareHandler } from "hono";
import { jobsTokenIdOf } from "../../protocol/access.ts";
import { DEFAULT_CLUSTER } from "../../protocol/endpoints/clusters.ts";
import { endpoints } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { AppContext, AppEnv } from "../context.ts";
import { delegatorOf } from "./delegation.ts";
import { type Grant, secretsOf, verifyGrant } from "./signing.ts";

/** Checks the signature only. Revocation and role are checked by the Scheduler, in the call that follows. */
export const authenticate: MiddlewareHandler<AppEnv> = async (c, next) => {
  const ticket = c.req.query("ticket");
  if (ticket === undefined) await admitBearer(c);
  else await admitBrowser(c, ticket);
  await next();
};

async function admitBearer(c: AppContext): Promise<void> {
  const token = bearerOf(c);
  if (isSameSecret(token, secretsOf(c.env).adminToken)) {
    c.set("cluster", DEFAULT_CLUSTER);
    c.set("caller", { kind: "root" });
    return;
  }
  const isSigningIn = `${c.req.method} ${c.req.path}` === endpoints.createSession.route;
  const grant = await verifyGrant(c.env, token, ["token", "worker", "job", isSigningIn ? "signIn" : "session"]);
  const { cluster, use, sub, ref, jti, exp = 0 } = grant;
  c.set("cluster", cluster);
  if (use === "job" && ref) c.set("caller", { kind: use, id: jobsTokenIdOf(sub), ref });
  else c.set("caller", use === "token" || use === "worker" ? { kind: use, id: sub } : await delegatorOf(c, grant));
  if (use === "signIn" && jti) c.set("signInCode", { id: jti, expiresAtMs: exp * 1000 });
}

async function admitBrowser(c: AppContext, ticket: string): Promise<void> {
  const grant = await verifyGrant(c.env, ticket, ["browse"]);
  const url = new URL(c.req.url);
  url.searchParams.delete("ticket");
  if (c.req.method !== "GET" || grant.path !== url.pathname + url.search)
    throw new ApiError("unauthorized", "the ticket is for another request");
  c.set("cluster", grant.cluster);
  c.set("caller", await delegatorOf(c, grant));
}

/** Returns the one resource that the request's ticket names. */
export async function redeemTicket(c: AppContext, use: Grant["use"]): Promise<string> {
  const { cluster, sub } = await verifyGrant(c.env, bearerOf(c), [use]);
  c.set("cluster", cluster);
  return sub;
}

function bearerOf(c: AppContext): string {
  // Throws if the deployment's secrets are not set, which is more use to the caller than "send a token".
  secretsOf(c.env);
  const token = /^Bearer +(.+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
  if (!token) throw new ApiError("unauthorized", 'send a token in the header "Authorization: Bearer TOKEN"');
  return token;
}

function isSameSecret(given: string, secret: string): boolean {
  const [a, b] = [new TextEncoder().encode(given), new TextEncoder().encode(secret)];
  return a.length === b.length && crypto.subtle.timingSafeEqual(a, b);
}
