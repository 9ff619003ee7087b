// Sign-in codes, sessions and browsers' tickets. Each is signed, expires, and names the token that asked for it.
// The Scheduler checks that token, so revoking the token ends all three.
import type { Caller } from "../../protocol/access.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { AppContext } from "../context.ts";
import { type Grant, secretsOf, signGrant } from "./signing.ts";

type Delegation = Pick<Grant, "use" | "path" | "jti" | "sessionEndsAtMs" | "sessionId">;

export async function delegate(c: AppContext, delegation: Delegation, lifetimeSeconds: number): Promise<string> {
  const { caller, cluster } = c.var;
  const sub = caller.kind === "root" ? await rootSubjectOf(c) : caller.id;
  return signGrant(c.env, { cluster, sub, ...delegation }, lifetimeSeconds);
}

export async function delegatorOf(c: AppContext, { sub, sessionEndsAtMs, sessionId }: Grant): Promise<Caller> {
  // An earlier release gave its sessions no id, so their token and expiry stand for one.
  const session = sessionEndsAtMs ? { sessionEndsAtMs, sessionId: sessionId ?? `${sub}:${sessionEndsAtMs}` } : {};
  if (!sub.startsWith("root:")) return { kind: "token", id: sub, ...session };
  if (sub !== (await rootSubjectOf(c))) throw new ApiError("unauthorized", "LABQ_ADMIN_TOKEN has been changed");
  return { kind: "root", ...session };
}

/** Changes with LABQ_ADMIN_TOKEN, which ends its sessions. The signing key is hashed in to prevent offline guessing. */
async function rootSubjectOf(c: AppContext): Promise<string> {
  const { adminToken, signingKey } = secretsOf(c.env);
  const hash = await crypto.subtle.digest(
    "SHA-256",
    new TextEncoder().encode(JSON.stringify([signingKey, adminToken])),
  );
  return `root:${new Uint8Array(hash, 0, 12).toHex()}`;
}
