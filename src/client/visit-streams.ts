// One end of a visit's streams. It sends what its sources give and writes what arrives, each byte once and in order,
// over any number of sockets.

import { BadMessage } from "../protocol/frames.ts";
import {
  type AgentMessage,
  CHUNK_BYTES,
  type ClientMessage,
  decodeChunk,
  encodeChunk,
  WINDOW_BYTES,
} from "../protocol/visit.ts";
import type { Channel } from "./channel.ts";
import { LivePace, type Pace } from "./visit-pace.ts";

const ACKNOWLEDGE_AFTER_BYTES = WINDOW_BYTES / 4;
const ACKNOWLEDGE_AFTER_MS = 1000;

/** The part of Node's `Readable` that a visit uses. */
export interface Source {
  readonly readableEnded: boolean;
  on(event: "data", listener: (bytes: Uint8Array) => void): unknown;
  on(event: "end" | "error", listener: () => void): unknown;
  pause(): unknown;
  resume(): unknown;
}

/** The part of Node's `Writable` that a visit uses. */
export interface Sink {
  write(bytes: Uint8Array, onWritten: () => void): unknown;
}

interface Piece {
  stream: number;
  parts: Uint8Array[];
  length: number;
}

export class VisitStreams {
  /** Bytes that have arrived. */
  received = 0;
  readonly #sinks: Record<number, Sink>;
  readonly #sources: Source[] = [];
  #channel: Pick<Channel, "send"> | undefined;
  #written = 0;
  #writtenTold = 0;
  /** Not yet sent, by stream. */
  readonly #gathered = new Map<number, Piece>();
  /** Sent, and kept until the other end has written it. It begins at the byte `#acknowledged`. */
  #inFlight: Piece[] = [];
  #acknowledged = 0;
  #heldBytes = 0;
  #heldBytesMax = WINDOW_BYTES;
  #isDiscarding = false;
  #lastMessage: string | undefined;
  readonly #pace: Pace;
  readonly #onBytes: ((count: number) => void) | undefined;
  #paceTimer: ReturnType<typeof setTimeout> | undefined;
  #acknowledgeTimer: ReturnType<typeof setTimeout> | undefined;

  /** `onBytes` is told the size of each buffer that passes through. */
  constructor(sinks: Record<number, Sink>, pace: Pace = new LivePace(), onBytes?: (count: number) => void) {
    this.#sinks = sinks;
    this.#pace = pace;
    this.#onBytes = onBytes;
  }

  get hasBytesInFlight(): boolean {
    return this.#inFlight.length > 0;
  }

  /** Sends all that the source gives, and pauses it while the window is full. */
  carry(stream: number, source: Source): void {
    this.#sources.push(source);
    source.on("data", (bytes) => {
      if (this.#isDiscarding) return;
      const piece = this.#gathered.get(stream) ?? { stream, parts: [], length: 0 };
      this.#gathered.set(stream, piece);
      piece.parts.push(bytes);
      piece.length += bytes.length;
      this.#heldBytes += bytes.length;
      this.#onBytes?.(bytes.length);
      if (this.#heldBytes >= this.#heldBytesMax) source.pause();
      this.#flushWhenDue(piece.length >= CHUNK_BYTES);
    });
  }

  /** For sources that nothing writes to any more: lets them be read to their end. */
  widenWindow(): void {
    this.#heldBytesMax = 2 * WINDOW_BYTES;
    this.#resumeSources();
  }

  /** For when the other end has left for good. The sources flow on, so that nothing blocks on them. */
  discard(): void {
    this.detach();
    this.#isDiscarding = true;
    for (const source of this.#sources) source.resume();
  }

  /** Sends a message after all the bytes, on this socket and on each later one. */
  finish(message: ClientMessage | AgentMessage): void {
    this.#flush();
    this.#lastMessage = JSON.stringify(message);
    this.#channel?.send(this.#lastMessage);
  }

  /** Goes on over a new socket, from the first byte that the other end has not received. */
  attach(channel: Pick<Channel, "send">, peerReceived: number): void {
    this.#channel = channel;
    let offset = this.#acknowledged;
    for (const piece of this.#inFlight) {
      if (offset >= peerReceived) this.#transmit(piece);
      offset += piece.length;
    }
    this.#flush();
    if (this.#written > 0) this.acknowledge();
    if (this.#lastMessage !== undefined) channel.send(this.#lastMessage);
  }

  detach(): void {
    this.#channel = undefined;
  }

  /** For when the other end has restarted. Nobody knows what it did with the bytes in flight, so they are dropped. */
  restartCounts(): void {
    this.#release(Number.POSITIVE_INFINITY);
    this.#written -= this.received;
    this.#acknowledged = this.#writtenTold = this.received = 0;
  }

  receive(message: Uint8Array): void {
    const { stream, written, bytes } = decodeChunk(message);
    this.#release(written);
    const { length } = bytes;
    if (length === 0) return;
    const sink = this.#sinks[stream];
    if (!sink || this.received - this.#written > 3 * WINDOW_BYTES)
      throw new BadMessage("the other end has sent bytes that nothing can take");
    this.received += length;
    this.#onBytes?.(length);
    sink.write(bytes, () => {
      this.#written += length;
      if (this.#written - this.#writtenTold >= ACKNOWLEDGE_AFTER_BYTES) this.acknowledge();
      else if (this.#pace.acknowledgesSoon) this.#acknowledgeSoon();
    });
  }

  /** Also shows the other end that this one is still there. */
  acknowledge(): void {
    this.#transmit({ stream: 0, parts: [], length: 0 });
  }

  /** Sends what has been gathered, and asks the pace anew about what follows. */
  hurry(): void {
    clearTimeout(this.#paceTimer);
    this.#paceTimer = undefined;
    this.#flush();
  }

  #acknowledgeSoon(): void {
    this.#acknowledgeTimer ??= setTimeout(() => this.acknowledge(), ACKNOWLEDGE_AFTER_MS);
    // In Node, the timer must not keep a finished command from exiting.
    Object(this.#acknowledgeTimer).unref?.();
  }

  #flushWhenDue(isUrgent: boolean): void {
    const waitMs = this.#pace.waitMs();
    if (isUrgent) {
      this.#flush();
    } else if (waitMs > 0) {
      this.#paceTimer ??= setTimeout(() => {
        this.#paceTimer = undefined;
        if (this.#gathered.size > 0) this.#flushWhenDue(false);
      }, waitMs);
    } else {
      this.#pace.noteSent();
      this.#flush();
    }
  }

  #flush(): void {
    if (!this.#channel) return;
    for (const piece of this.#gathered.values()) {
      this.#inFlight.push(piece);
      this.#transmit(piece);
    }
    this.#gathered.clear();
  }

  #transmit({ stream, parts }: Piece): void {
    clearTimeout(this.#acknowledgeTimer);
    this.#acknowledgeTimer = undefined;
    this.#writtenTold = Math.max(0, this.#written);
    this.#channel?.send(encodeChunk({ stream, written: this.#writtenTold }, parts));
  }

  #release(peerWritten: number): void {
    for (
      let [first] = this.#inFlight;
      first && this.#acknowledged + first.length <= peerWritten;
      [first] = this.#inFlight
    ) {
      this.#inFlight.shift();
      this.#acknowledged += first.length;
      this.#heldBytes -= first.length;
    }
    this.#resumeSources();
  }

  #resumeSources(): void {
    if (this.#heldBytes < this.#heldBytesMax) for (const source of this.#sources) source.resume();
  }
}
