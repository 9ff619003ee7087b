import type { LogPlace } from "../../durable/operations/data/logs.ts";
import type { InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { CLOSE } from "../../protocol/frames.ts";
import { decodeLogChunk, type LogRequest, PAIRED } from "../../protocol/log-stream.ts";
import type { AppContext } from "../context.ts";
import { callScheduler, openRelaySocket, requireUpgrade } from "../objects/calls.ts";
import { joinChannel, newChannel } from "../objects/channels.ts";
import type { Handler } from "../serve.ts";
import { INERT_BYTES } from "./bucket.ts";
import { LogFile } from "./log-files.ts";

/** If the agent has not answered by then, the page is read from R2, which is up to ten minutes behind. */
const AGENT_PATIENCE_MS = 5000;

export const readLog: Handler<"readLog"> = async (c, input) => {
  const { place, channel } = await locate(c, input);
  const { offset } = input.query;
  const page =
    place.kind === "inline"
      ? Uint8Array.fromBase64(place.base64).subarray(offset)
      : ((place.isServed ? await readFromAgent(c, channel, offset) : null) ??
        (await new LogFile(c, place.path).readPage(offset)));
  return new Response(page, { headers: INERT_BYTES });
};

export const streamLog: Handler<"streamLog"> = async (c, input) => {
  requireUpgrade(c);
  const { place, channel } = await locate(c, input);
  if (place.kind === "inline" || !place.isServed) {
    throw new ApiError("conflict", "no connected worker holds this log; read it by pages");
  }
  return joinChannel(c, channel, place.expiresAtMs);
};

async function locate(c: AppContext, input: InputOf<"streamLog">): Promise<{ place: LogPlace; channel: string }> {
  const { channel, relayTicket } = await newChannel(c);
  return { place: await callScheduler(c, "readLog", { ...input, relayTicket }), channel };
}

/** Null if the agent does not answer. */
export async function readFromAgent(c: AppContext, channel: string, offset: number): Promise<Uint8Array | null> {
  const { webSocket } = await openRelaySocket(c, { channel, side: "client" });
  const { promise, resolve } = Promise.withResolvers<Uint8Array | null>();
  const timer = setTimeout(() => resolve(null), AGENT_PATIENCE_MS);
  webSocket.binaryType = "arraybuffer";
  webSocket.addEventListener("message", ({ data }) => {
    if (data === PAIRED) webSocket.send(JSON.stringify({ offset, wait: false } satisfies LogRequest));
    else
      resolve(
        data instanceof ArrayBuffer && data.byteLength >= 4 ? decodeLogChunk(new Uint8Array(data)).settled : null,
      );
  });
  for (const event of ["close", "error"] as const) webSocket.addEventListener(event, () => resolve(null));
  webSocket.accept();
  const page = await promise;
  clearTimeout(timer);
  if (webSocket.readyState === WebSocket.OPEN) webSocket.close(CLOSE.done);
  return page;
}
