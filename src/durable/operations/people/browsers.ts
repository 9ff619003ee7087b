import { ApiError } from "../../../protocol/errors.ts";
import { CLOSE } from "../../../protocol/frames.ts";
import type { Actor } from "../../access/actor.ts";
import { admitWatcher } from "../../access/watching.ts";
import { type Admission, tags } from "../../host.ts";
import { CHANGED } from "../../state/announcer.ts";
import type { Parts } from "../../state/cluster.ts";
import { EndedSessions } from "../../storage/ended-sessions.ts";
import { Cell } from "../../storage/records.ts";

const SPENT_CODES_MAX = 1000;

export interface SignInCode {
  id: string;
  expiresAtMs: number;
}

/** The Worker signs codes, sessions and tickets. It calls this only to have the caller's token checked. */
export function createSignInCode(): Record<string, never> {
  return {};
}

export const createBrowserTicket = createSignInCode;

/** Spends a sign-in code, which is remembered until it expires. Returns the expiry of the caller's token. */
export function createSession(
  { host, step }: Parts<"host" | "step">,
  actor: Actor,
  { code }: { code: SignInCode },
): { expiresAtMs?: number } {
  const cell = new Cell<(SignInCode & { person?: string })[]>(host.sql, "spentSignInCodes", []);
  const spent = cell.value.filter(({ expiresAtMs }) => expiresAtMs > step.nowMs);
  if (code.expiresAtMs <= step.nowMs || spent.some(({ id }) => id === code.id))
    throw new ApiError("unauthorized", 'the sign-in link has been used or has expired; "labq dashboard" makes another');
  // Nobody may have more spent codes than the list has room left, so whoever has signed in most is refused first.
  if (spent.filter(({ person }) => person === actor.name).length >= SPENT_CODES_MAX - spent.length)
    throw new ApiError("limit_reached", `${actor.name} has signed in too often; try again in ten minutes`);
  cell.set([...spent, { ...code, person: actor.name }]);
  return { expiresAtMs: actor.expiresAtMs };
}

export function endSession({ host, step }: Parts<"host" | "step">, { session }: Actor): { sessionId: string } {
  if (!session)
    throw new ApiError("invalid_request", "send a session as the bearer token; a token is ended by revoking it");
  new EndedSessions(host.sql).add(session.id, session.endsAtMs, step.nowMs);
  step.outbox.close(tags.token(session.id), CLOSE.revoked, "the session has been signed out");
  return { sessionId: session.id };
}

/** The first message reports a change, since the client cannot know what it missed. */
export function watchCluster(cluster: Parts<"host">, actor: Actor): Admission {
  return { ...admitWatcher(cluster, actor, tags.cluster), greetings: [JSON.stringify(CHANGED)] };
}
