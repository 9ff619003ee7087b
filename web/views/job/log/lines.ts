import type { LogChunk } from "../../../../src/protocol/log-stream.ts";
import { CONTINUED, Screen, withoutStyles } from "./screen.ts";

export const BLOCK_ROWS = 200;

/** A whole log, as blocks of rows. A block is one string, since ten million strings would take ten times the room. */
export class LogLines {
  /** How much of the stored log it holds. */
  bytes = 0;
  /** In rows. */
  length = 0;
  readonly #decoder = new TextDecoder();
  readonly #screen = new Screen();
  readonly #finalBlocks: string[] = [];
  #lastBlocks: string[] = [];

  get blockCount(): number {
    return this.#finalBlocks.length + this.#lastBlocks.length;
  }

  /** Its rows, with a line feed between each two. */
  block(index: number): string {
    return this.#finalBlocks[index] ?? this.#lastBlocks[index - this.#finalBlocks.length] ?? "";
  }

  append({ settled, unfinished }: LogChunk): void {
    this.bytes += settled.length;
    this.#screen.write(this.#decoder.decode(settled, { stream: true }));
    for (const rows of this.#screen.takeFinal(BLOCK_ROWS)) this.#finalBlocks.push(rows.join("\n"));

    const shown = this.#screen.copy();
    shown.write(new TextDecoder().decode(unfinished));
    const rows = shown.rows.slice(0, shown.rows.findLastIndex((row) => row.trim() !== "") + 1);
    this.#lastBlocks = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, index) =>
      rows.slice(index * BLOCK_ROWS, (index + 1) * BLOCK_ROWS).join("\n"),
    );
    this.length = this.#finalBlocks.length * BLOCK_ROWS + rows.length;
  }

  /** The nearest row after or before `from` that matches, going on from the other end if need be. */
  find(pattern: RegExp, from: number, direction: 1 | -1): number | undefined {
    const { blockCount } = this;
    const first = Math.floor(Math.max(0, Math.min(from, this.length - 1)) / BLOCK_ROWS);
    for (let step = 0; step <= blockCount && blockCount > 0; step++) {
      const index = (first + direction * step + blockCount) % blockCount;
      const text = withoutStyles(this.block(index));
      if (!pattern.test(text)) continue;
      const found = text
        .split("\n")
        .flatMap((row, place) => (pattern.test(row) ? index * BLOCK_ROWS + place : []))
        .filter((row) => step > 0 || (row - from) * direction > 0)
        .at(direction > 0 ? 0 : -1);
      if (found !== undefined) return found;
    }
    return undefined;
  }

  toText(): string {
    const textOf = (index: number) => withoutStyles(`${this.block(index)}\n`).replaceAll(`${CONTINUED}\n`, "");
    return Array.from({ length: this.blockCount }, (_, index) => textOf(index)).join("");
  }
}
