import { once } from "node:events";
import net from "node:net";
import { Channel } from "../../src/client/channel.ts";
import type { Client } from "../../src/client/client.ts";
import { hasStatus, RequestError } from "../../src/client/errors.ts";
import { hasCode } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { splice } from "../../src/node/splice.ts";
import type { RequestOf } from "../../src/protocol/endpoints.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { say } from "../terminal/output.ts";

/** How long a new connection waits for a deploy, or a service's restart, to finish. */
const PATIENCE_MS = 30_000;

/** Listens on 127.0.0.1, through any outage, and carries each connection to the job's port. Returns the local port. */
export async function startForwarder(
  client: Client,
  id: number,
  localPort: number,
  query: RequestOf<"forwardJob">["query"] = {},
): Promise<number> {
  let told: string | undefined;
  const open = () =>
    Channel.open((listener) => client.connect("forwardJob", { params: { id }, query }, listener)).catch((error) => {
      throw hasStatus(error, 409) && !query.port ? new RequestError(0, error.code, error.message) : error;
    });
  const server = net.createServer({ allowHalfOpen: true, pauseOnConnect: true }, async (socket) => {
    socket.on("error", () => {});
    try {
      const channel = await client.with({ patienceMs: PATIENCE_MS }).retrying(open, () => !socket.destroyed);
      if (socket.destroyed) channel.close();
      else await splice(channel, socket);
      // A service's own port is closed for a while at each start.
      if (channel.closing?.code === CLOSE.refused && query.port)
        throw new Error(`nothing listens on the worker's port ${query.port}`);
      told = undefined;
    } catch (error) {
      if (messageOf(error) !== told) say(`a connection was not forwarded: ${messageOf(error)}`);
      told = messageOf(error);
      socket.destroy();
    }
  });
  await once(server.listen(localPort, "127.0.0.1"), "listening").catch((error) => {
    throw hasCode(error, "EADDRINUSE")
      ? new SetupError(`port ${localPort} is in use; choose another with --local-port`)
      : error;
  });
  return (server.address() as net.AddressInfo).port;
}
