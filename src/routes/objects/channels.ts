import { signGrant } from "../access/signing.ts";
import type { AppContext } from "../context.ts";
import { openRelaySocket, requireUpgrade } from "./calls.ts";

const TICKET_SECONDS = 60;

/** An id under which the Relay pairs a client's socket with an agent's, and the agent's ticket for that id. */
export async function newChannel(c: AppContext): Promise<{ channel: string; relayTicket: string }> {
  const channel = crypto.randomUUID();
  return {
    channel,
    relayTicket: await signGrant(c.env, { cluster: c.var.cluster, use: "relay", sub: channel }, TICKET_SECONDS),
  };
}

/** Opens the client's socket. The Relay checks no rights, so the Scheduler must have authorised the request. */
export function joinChannel(c: AppContext, channel: string, expiresAtMs: number | undefined): Promise<Response> {
  const { caller } = c.var;
  return openRelaySocket(c, {
    channel,
    side: "client",
    tokenId: caller.kind === "token" || caller.kind === "job" ? caller.id : undefined,
    sessionId: caller.sessionId,
    expiresAtMs,
  });
}

/** Joins the request's socket to an agent's. `ask` has the Scheduler authorise it, and hand the ticket to the agent. */
export async function relay(
  c: AppContext,
  ask: (relayTicket: string) => Promise<{ expiresAtMs?: number }>,
): Promise<Response> {
  requireUpgrade(c);
  const { channel, relayTicket } = await newChannel(c);
  return joinChannel(c, channel, (await ask(relayTicket)).expiresAtMs);
}
