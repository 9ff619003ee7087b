// Tokens and tickets. Both are signed and name their cluster, so a forgery reaches no object.
import { sign, verify } from "hono/jwt";
import * as z from "zod";
import { DEPLOYMENT_SECRET_LENGTH_MIN } from "../../protocol/access.ts";
import { ApiError } from "../../protocol/errors.ts";
import { attemptRef } from "../../protocol/frames.ts";
import type { Bindings } from "../context.ts";

const PREFIX = "labq_";
/** The life of a ticket for files. */
export const TICKET_SECONDS = 3600;

export const grant = z.object({
  cluster: z.string(),
  /** What the grant may be used for. */
  use: z.enum([
    "token",
    "worker",
    "job",
    "code",
    "log",
    "outputs",
    "input",
    "tree",
    "relay",
    "signIn",
    "session",
    "browse",
  ]),
  /** The id of a token, worker or channel, the path of a file, or a job's owner. */
  sub: z.string(),
  /** The attempt whose credential this is. */
  ref: attemptRef.optional(),
  /** In seconds since 1970. */
  exp: z.number().optional(),
  /** A sign-in code's id, by which the Scheduler refuses a second use. */
  jti: z.string().optional(),
  /** The one request that a browser's ticket allows. */
  path: z.string().optional(),
  sessionEndsAtMs: z.number().optional(),
  sessionId: z.string().optional(),
});
export type Grant = z.infer<typeof grant>;

export function secretsOf({ LABQ_ADMIN_TOKEN, LABQ_SIGNING_KEY }: Bindings): {
  adminToken: string;
  signingKey: string;
} {
  const [adminToken, signingKey] = [LABQ_ADMIN_TOKEN?.trim() ?? "", LABQ_SIGNING_KEY?.trim() ?? ""];
  if (Math.min(adminToken.length, signingKey.length) >= DEPLOYMENT_SECRET_LENGTH_MIN) return { adminToken, signingKey };
  throw new ApiError(
    "not_configured",
    `this deployment needs the secrets LABQ_ADMIN_TOKEN and LABQ_SIGNING_KEY, of ${DEPLOYMENT_SECRET_LENGTH_MIN} characters or more; ` +
      'run "npm run deploy", or set each with "wrangler secret put"',
  );
}

let imported: { secret: string; key: CryptoKey } | undefined;

async function signingKeyOf(env: Bindings): Promise<CryptoKey> {
  const secret = secretsOf(env).signingKey;
  if (imported?.secret !== secret) {
    const algorithm = { name: "HMAC", hash: "SHA-256" };
    imported = {
      secret,
      key: await crypto.subtle.importKey("raw", new TextEncoder().encode(secret), algorithm, false, ["sign", "verify"]),
    };
  }
  return imported.key;
}

export async function signGrant(env: Bindings, signed: Grant, lifetimeSeconds?: number): Promise<string> {
  const expiry = lifetimeSeconds === undefined ? {} : { exp: Math.floor(Date.now() / 1000) + lifetimeSeconds };
  return PREFIX + (await sign({ ...signed, ...expiry }, await signingKeyOf(env), "HS256"));
}

export async function verifyGrant(env: Bindings, text: string, uses: Grant["use"][]): Promise<Grant> {
  const key = await signingKeyOf(env);
  const payload = text.startsWith(PREFIX)
    ? await verify(text.slice(PREFIX.length), key, "HS256").catch(() => null)
    : null;
  const { data } = grant.safeParse(payload);
  if (!data || !uses.includes(data.use))
    throw new ApiError("unauthorized", "the token is not valid for this deployment, or has expired");
  return data;
}
