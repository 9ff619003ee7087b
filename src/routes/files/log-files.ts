// A log in R2: segments while it grows, then one whole object.

import { LOG_PAGE_BYTES_MAX, LOG_UPLOAD_BYTES_MAX } from "../../protocol/limits.ts";
import type { AppContext } from "../context.ts";
import { offloaderOf } from "../objects/offload.ts";
import { deletePage, guarded, keyOf } from "./bucket.ts";

/** Each segment read costs CPU time. */
const SEGMENTS_PER_PAGE_MAX = 10;
/** Listing costs CPU for each object, so the Offloader deletes any more than these. */
const SEGMENTS_DELETED_HERE_MAX = 100;

interface Piece {
  body: ReadableStream;
  length: number;
  isWhole: boolean;
}

/** An attempt's series of metrics is stored as a log is, inside that log's folder, and so expires with it. */
export function seriesBeside(c: AppContext, logPath: string): LogFile {
  return new LogFile(c, `${logPath}/metrics`);
}

export class LogFile {
  readonly #context: AppContext;
  readonly #bucket: R2Bucket;
  readonly #wholeKey: string;
  readonly #segmentPrefix: string;

  constructor(c: AppContext, path: string) {
    this.#context = c;
    this.#bucket = c.env.FILES;
    this.#wholeKey = keyOf(c, `${path}/whole`);
    this.#segmentPrefix = keyOf(c, `${path}/segments/`);
  }

  async putSegment(endOffset: number, bytes: ReadableStream | null): Promise<void> {
    await guarded(this.#bucket.put(this.#segmentKey(endOffset), bytes));
  }

  async putWhole(bytes: ReadableStream | null): Promise<void> {
    await guarded(this.#bucket.put(this.#wholeKey, bytes));
  }

  async deleteSegments(): Promise<void> {
    if (await deletePage(this.#bucket, this.#segmentPrefix, SEGMENTS_DELETED_HERE_MAX))
      await offloaderOf(this.#context).deleteFolder(this.#segmentPrefix);
  }

  /** The page is streamed, since copying it would take much of the Worker's CPU time. */
  async readPage(offset: number): Promise<ReadableStream> {
    const pieces = await guarded(this.#openPage(offset));
    const { readable, writable } = new FixedLengthStream(pieces.reduce((sum, { length }) => sum + length, 0));
    const copy = async () => {
      for (const { body } of pieces) await body.pipeTo(writable, { preventClose: true });
      await writable.close();
    };
    // A failure cuts the answer short of its Content-Length, which the client notices.
    this.#context.executionCtx.waitUntil(copy().catch(() => {}));
    return readable;
  }

  async isWhole(): Promise<boolean> {
    return (await guarded(this.#bucket.head(this.#wholeKey))) !== null;
  }

  /** All that is stored from an offset on. This copies the bytes, so it is for the Offloader. */
  async *readFrom(from: number): AsyncGenerator<Uint8Array> {
    for (let offset = from; ; ) {
      const pieces = await guarded(this.#openPage(offset, LOG_UPLOAD_BYTES_MAX));
      if (pieces.length === 0) return;
      for (const { body, length } of pieces) {
        yield* body;
        offset += length;
      }
      if (pieces[0]?.isWhole) return;
    }
  }

  async #openPage(offset: number, bytesMax = LOG_PAGE_BYTES_MAX): Promise<Piece[]> {
    const whole = await this.#bucket.head(this.#wholeKey);
    if (whole) return [await this.#open(whole, offset, bytesMax)].filter((piece) => piece !== null);

    const listing = { prefix: this.#segmentPrefix, startAfter: this.#segmentKey(offset), limit: SEGMENTS_PER_PAGE_MAX };
    const pieces: Piece[] = [];
    let size = 0;
    for (const segment of (await this.#bucket.list(listing)).objects) {
      const start = Number(segment.key.slice(this.#segmentPrefix.length)) - segment.size;
      // Segments may overlap after a retried upload, but a page never jumps a gap.
      if (start > offset + size || size >= bytesMax) break;
      const piece = await this.#open(segment, offset + size - start, bytesMax - size);
      if (!piece) continue;
      pieces.push(piece);
      size += piece.length;
    }
    return pieces;
  }

  async #open({ key, size }: R2Object, offset: number, lengthMax: number): Promise<Piece | null> {
    const length = Math.min(lengthMax, size - offset);
    const object = length > 0 ? await this.#bucket.get(key, { range: { offset, length } }) : null;
    return object && { body: object.body, length, isWhole: key === this.#wholeKey };
  }

  /** A segment is named by its end offset, so the first key after any offset names the segment with that byte. */
  #segmentKey(endOffset: number): string {
    return this.#segmentPrefix + `${endOffset}`.padStart(16, "0");
  }
}
