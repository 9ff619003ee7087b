import type { MiddlewareHandler } from "hono";
import { ApiError } from "../protocol/errors.ts";
import type { AppContext, AppEnv } from "./context.ts";
import { type Claims, secretsOf, verifyClaims } from "./signing.ts";

const DEFAULT_CLUSTER = "default";

/** Checks the signature only. Revocation and role are checked by the Scheduler, in the call that follows. */
export const authenticate: MiddlewareHandler<AppEnv> = async (c, next) => {
  const token = bearerOf(c);
  if (isSameSecret(token, secretsOf(c.env).adminToken)) {
    c.set("cluster", DEFAULT_CLUSTER);
    c.set("caller", { kind: "root" });
  } else {
    const { cluster, use, sub } = await verifyClaims(c.env, token, ["token", "worker"]);
    c.set("cluster", cluster);
    c.set("caller", { kind: use === "worker" ? "worker" : "token", id: sub });
  }
  await next();
};

/** Returns the one resource that the request's ticket names. */
export async function redeemTicket(c: AppContext, use: Claims["use"]): Promise<string> {
  const { cluster, sub } = await verifyClaims(c.env, bearerOf(c), [use]);
  c.set("cluster", cluster);
  return sub;
}

function bearerOf(c: AppContext): string {
  secretsOf(c.env);
  const token = /^Bearer +(.+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
  if (!token) throw new ApiError("unauthorized", 'send a token in the header "Authorization: Bearer TOKEN"');
  return token;
}

function isSameSecret(given: string, secret: string): boolean {
  const [a, b] = [new TextEncoder().encode(given), new TextEncoder().encode(secret)];
  return a.length === b.length && crypto.subtle.timingSafeEqual(a, b);
}
