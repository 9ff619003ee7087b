import { CHUNK_BYTES, type TreeHead } from "../../protocol/data/tree.ts";

const HASH_WORDS = 8;
const SLOT_WORDS = HASH_WORDS + 2;
const SLOTS_PER_CHUNK = 1.25;

/** Two 32-bit numbers for each of a tree's chunks, by its hash. A Map would take three times the memory. */
export class ChunkIndex {
  readonly #slots: Uint32Array;
  readonly #key = new Uint32Array(HASH_WORDS);
  readonly #keyBytes = Buffer.from(this.#key.buffer);
  #room: number;

  constructor({ files, bytes }: TreeHead) {
    this.#room = files + Math.floor(bytes / CHUNK_BYTES);
    this.#slots = new Uint32Array(SLOT_WORDS * (1 + Math.ceil(SLOTS_PER_CHUNK * this.#room)));
  }

  /** The first pair for a hash stays. */
  add(sha256: string, first: number, second: number): void {
    const at = this.#slotOf(sha256);
    if (this.#slots[at + HASH_WORDS] !== 0 || this.#room-- <= 0) return;
    this.#slots.set(this.#key, at);
    // Zero marks an empty slot.
    this.#slots[at + HASH_WORDS] = first + 1;
    this.#slots[at + HASH_WORDS + 1] = second;
  }

  find(sha256: string): [first: number, second: number] | undefined {
    const at = this.#slotOf(sha256) + HASH_WORDS;
    const first = this.#slots[at];
    return first ? [first - 1, this.#slots[at + 1] ?? 0] : undefined;
  }

  #slotOf(sha256: string): number {
    const [slots, key] = [this.#slots, this.#key];
    this.#keyBytes.write(sha256, "hex");
    let at = ((key[0] ?? 0) % (slots.length / SLOT_WORDS)) * SLOT_WORDS;
    while (slots[at + HASH_WORDS] !== 0 && key.some((word, index) => word !== slots[at + index]))
      at = (at + SLOT_WORDS) % slots.length;
    return at;
  }
}
