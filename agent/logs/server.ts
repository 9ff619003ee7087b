import { sleep } from "../../src/client/backoff.ts";
import type { Channel } from "../../src/client/channel.ts";
import type { Client } from "../../src/client/client.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { LOG_PAGE_BYTES_MAX } from "../../src/protocol/limits.ts";
import {
  encodeLogChunk,
  type LogChunk,
  type LogRequest,
  logRequest,
  PAIRED,
  PAIRING_TIMEOUT_MS,
} from "../../src/protocol/log-stream.ts";
import { dialRelay } from "../connection/relay.ts";
import type { Log } from "./attempt-log.ts";

const POLL_MS = 100;
/** Cloudflare bills each message, and a progress bar can redraw a hundred times a second. */
const ANSWER_GAP_MS = 500;

/** Dials the Relay and answers one reader until it leaves. With no log, hangs up so that the reader turns to storage. */
export async function serveLog(client: Client, ticket: string, log: Log | undefined): Promise<void> {
  const channel = await dialRelay(client, ticket);
  const pairing = setTimeout(() => channel.close(CLOSE.retry), PAIRING_TIMEOUT_MS);
  try {
    let last: Answered = { unfinished: new Uint8Array(), atMs: Number.NEGATIVE_INFINITY };
    for (let message = await channel.next(); message !== null && log; message = await channel.next()) {
      clearTimeout(pairing);
      if (message === PAIRED) continue;
      const request = logRequest.parse(JSON.parse(`${message}`));
      const chunk = await nextChunk(log, request, last, channel);
      if (request.wait && chunk.settled.length === 0 && log.isFinal && request.offset >= log.size)
        channel.close(CLOSE.endOfLog);
      channel.send(encodeLogChunk(chunk));
      last = { unfinished: chunk.unfinished, atMs: performance.now() };
    }
  } finally {
    clearTimeout(pairing);
    channel.close(CLOSE.retry);
  }
}

interface Answered {
  unfinished: Uint8Array;
  atMs: number;
}

async function nextChunk(log: Log, { offset, wait }: LogRequest, last: Answered, channel: Channel): Promise<LogChunk> {
  for (; ; await sleep(POLL_MS)) {
    await log.catchUp();
    const { size, unfinished, isFinal } = log;
    const hasChanged = size > offset || !unfinished.equals(last.unfinished);
    const isDue = size - offset >= LOG_PAGE_BYTES_MAX || performance.now() - last.atMs >= ANSWER_GAP_MS;
    if (!wait || isFinal || channel.closing || (hasChanged && isDue)) {
      const settled = await log.read(offset, Math.min(LOG_PAGE_BYTES_MAX, Math.max(0, size - offset)));
      return { settled, unfinished: offset + settled.length === size ? unfinished : new Uint8Array() };
    }
  }
}
