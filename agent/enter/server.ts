import type { Client } from "../../src/client/client.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { CLOSE, type FrameOf } from "../../src/protocol/frames.ts";
import { PAIRED, PAIRING_TIMEOUT_MS } from "../../src/protocol/log-stream.ts";
import { validate } from "../../src/protocol/validate.ts";
import { type AgentMessage, clientMessage, type VisitMessage, visitKind } from "../../src/protocol/visit.ts";
import { dialRelay } from "../connection/relay.ts";
import type { ServedProcess, Visit } from "./visit.ts";
import type { Visits } from "./visits.ts";

export async function serveVisit(
  client: Client,
  { ticket, kind, isResumed }: FrameOf<"serveVisit">,
  visits: Visits | undefined,
): Promise<void> {
  const requireVisits = () => {
    if (!visits) throw new Error("it is not running");
    return visits;
  };
  if (kind !== "step") {
    return serveSocket(client, ticket, (open) =>
      requireVisits().find(validate(visitKind.exclude(["step"]), kind, "the kind of visit"), isResumed, open),
    );
  }
  try {
    await requireVisits().admitStep(client.url, ticket);
  } catch (error) {
    await serveSocket(client, ticket, () => Promise.reject(error));
  }
}

/** Dials the Relay, and serves one socket of a visit. */
export async function serveSocket(
  client: Client,
  ticket: string,
  find: (open: VisitMessage<"open">) => Promise<Visit<ServedProcess>>,
): Promise<void> {
  const channel = await dialRelay(client, ticket);
  const pairing = setTimeout(() => channel.close(CLOSE.retry), PAIRING_TIMEOUT_MS);
  try {
    let message = await channel.next();
    if (message === PAIRED) message = await channel.next();
    if (message === null) return;
    const open = validate(clientMessage, JSON.parse(`${message}`), "the first message");
    if (open.type !== "open") throw new Error('the first message must be of type "open"');
    const visit = await find(open);
    clearTimeout(pairing);
    await visit.serve(channel, open);
  } catch (error) {
    // The client closes the socket, since closing it here could drop this message.
    channel.send(JSON.stringify({ type: "exit", code: null, error: messageOf(error) } satisfies AgentMessage));
  }
}
