import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";

/** A virtual clock and a seeded source of chance. All that happens in a simulation happens through these. */
export class Timeline {
  nowMs = Date.UTC(2030, 0, 1);
  /** Runs after each event. */
  afterEach = () => {};
  trace: ((line: string) => void) | undefined;
  /** Latest first. */
  #events = [];
  #generator;

  constructor(seed) {
    this.#generator = xoroshiro128plus(seed);
    // The first draws of neighbouring seeds are alike.
    this.#generator.jump();
  }

  after(delayMs, run) {
    const atMs = this.nowMs + Math.max(0, Math.round(delayMs));
    this.#events.splice(this.#events.findLastIndex((event) => event.atMs > atMs) + 1, 0, { atMs, run });
  }

  advance(durationMs) {
    const endMs = this.nowMs + Math.round(durationMs);
    while (this.#events.at(-1)?.atMs <= endMs) {
      const { atMs, run } = this.#events.pop();
      this.nowMs = atMs;
      run();
      this.afterEach();
    }
    this.nowMs = endMs;
  }

  note(line) {
    this.trace?.(`${new Date(this.nowMs).toISOString().slice(11, 23)} ${line}`);
  }

  between = (low, high) => low + uniformFloat64(this.#generator) * (high - low);
  chance = (probability) => this.between(0, 1) < probability;
  pick = (choices) => choices[Math.floor(this.between(0, choices.length))];
  randomId = () => Math.floor(this.between(0, 2 ** 48)).toString(36);
}
