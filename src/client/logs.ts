import { CLOSE } from "../protocol/frames.ts";
import { decodeLogChunk, type LogChunk, type LogRequest, PAIRED, PAIRING_TIMEOUT_MS } from "../protocol/log-stream.ts";
import { Backoff, sleep } from "./backoff.ts";
import { Channel } from "./channel.ts";
import type { Client } from "./client.ts";
import { hasStatus, isTransient } from "./errors.ts";
import type { OnOutage } from "./watch.ts";

export interface LogAddress {
  id: number;
  attempt: number;
  rank: number;
}

/** Reads the log up to its current end. */
export async function* readLogPages(client: Client, { id, ...which }: LogAddress, from = 0): AsyncGenerator<LogChunk> {
  for (let offset = from; ; ) {
    const settled = await client.readLog({ params: { id }, query: { ...which, offset } });
    if (settled.length === 0) return;
    offset += settled.length;
    yield { settled, unfinished: new Uint8Array() };
  }
}

/** Follows a log until it is complete, from its agent if possible and else from R2. No byte is skipped or repeated. */
export async function* followLog(
  client: Client,
  address: LogAddress,
  onOutage?: OnOutage,
  from = 0,
  isKnownComplete = false,
): AsyncGenerator<LogChunk> {
  const backoff = new Backoff();
  let offset = from;
  let outageCode: string | undefined;
  async function* counted<Result>(chunks: AsyncGenerator<LogChunk, Result>): AsyncGenerator<LogChunk, Result> {
    for (let next = await chunks.next(); ; next = await chunks.next()) {
      if (next.done) return next.value;
      offset += next.value.settled.length;
      outageCode = undefined;
      backoff.reset();
      yield next.value;
    }
  }

  for (;;) {
    try {
      if (isKnownComplete) return yield* counted(readLogPages(client, address, offset));
      if (yield* counted(streamFromAgent(client, address, offset))) return;
      // The state is read before the pages, so that a log that completes in between does not lose its last bytes.
      const { attempts } = await client.call("listAttempts", { params: { id: address.id } });
      yield* counted(readLogPages(client, address, offset));
      if (attempts.find(({ attempt }) => attempt === address.attempt)?.logState !== "pending") return;
      await sleep(backoff.nextMs());
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (outageCode !== error.code) onOutage?.(error.message);
      outageCode = error.code;
      await sleep(error.retryAfterMs + backoff.nextMs());
    }
  }
}

/** Returns whether it reached the log's end. */
async function* streamFromAgent(
  client: Client,
  { id, ...query }: LogAddress,
  from: number,
): AsyncGenerator<LogChunk, boolean> {
  let channel: Channel;
  try {
    channel = await Channel.open((listener) => client.connect("streamLog", { params: { id }, query }, listener));
  } catch (error) {
    if (hasStatus(error, 409)) return false;
    throw error;
  }
  const pairing = setTimeout(() => channel.close(CLOSE.retry), PAIRING_TIMEOUT_MS);
  try {
    let offset = from;
    for (let message = await channel.next(); message !== null; message = await channel.next()) {
      if (message === PAIRED) clearTimeout(pairing);
      if (typeof message !== "string") {
        const chunk = decodeLogChunk(message);
        offset += chunk.settled.length;
        yield chunk;
      }
      channel.send(JSON.stringify({ offset, wait: true } satisfies LogRequest));
    }
    return channel.closing?.code === CLOSE.endOfLog;
  } finally {
    clearTimeout(pairing);
    channel.close();
  }
}
