import type { Source } from "../../../../src/client/visit-streams.ts";
import { CHUNK_BYTES } from "../../../../src/protocol/visit.ts";

/** What is typed or pasted, held back while the visit's window is full. */
export class Keyboard implements Source {
  readonly readableEnded = false;
  readonly #held: Uint8Array[] = [];
  #isPaused = true;
  #onData = (_: Uint8Array) => {};

  type(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES)
      this.#held.push(bytes.subarray(start, start + CHUNK_BYTES));
    this.#flow();
  }

  on(event: string, listener: (bytes: Uint8Array) => void): void {
    if (event === "data") this.#onData = listener;
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    this.#flow();
  }

  #flow(): void {
    while (!this.#isPaused) {
      const bytes = this.#held.shift();
      if (!bytes) return;
      this.#onData(bytes);
    }
  }
}
