import net from "node:net";
import type { Client } from "../../src/client/client.ts";
import { hasCode } from "../../src/node/files.ts";
import { splice } from "../../src/node/splice.ts";
import { CLOSE, type FrameOf } from "../../src/protocol/frames.ts";
import type { Attempt } from "../attempts/attempt.ts";
import { dialRelay } from "../connection/relay.ts";
import { readPort } from "../prepare/launch-context.ts";

/** A server that binds to "localhost" may get either. */
const LOOPBACK = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];

/** The agent's end of a tunnel. It connects only to this machine, and only while the job runs. */
export async function serveTunnel(
  client: Client,
  frame: FrameOf<"serveTunnel">,
  attempt: Attempt | undefined,
): Promise<void> {
  const channel = await dialRelay(client, frame.ticket);
  const port = attempt && !attempt.hasExited ? (frame.port ?? readPort(attempt.execution.dir)) : undefined;
  if (port === undefined) return channel.close(CLOSE.retry);
  const lookup: net.LookupFunction = (_, __, found) => found(null, LOOPBACK);
  const socket = net.connect({ host: "localhost", lookup, autoSelectFamily: true, port, allowHalfOpen: true });
  socket.on("error", (error) => hasCode(error, "ECONNREFUSED") && channel.close(CLOSE.refused));
  await splice(channel, socket);
}
