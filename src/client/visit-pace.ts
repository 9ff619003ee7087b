// Cloudflare bills each message through the Relay. A pace says for how long small writes are gathered into one.

export interface Pace {
  /** Whether even a few bytes are acknowledged. Otherwise only a good part of the window is. */
  readonly acknowledgesSoon: boolean;
  /** Zero or less when a message may go. */
  waitMs(): number;
  noteSent(): void;
}

const BURST = 200;
const GAP_MS_MIN = 50;
const BATCH_GAP_MS_MAX = 30_000;
/** The gap between batches, as a share of the time for which they have been going. */
const GAP_SHARE = 0.1;

/** For a person at a keyboard: a burst of messages, and then twenty a second. */
export class LivePace implements Pace {
  readonly acknowledgesSoon: boolean;
  #pacedUntilMs = 0;

  constructor({ acknowledgesSoon = true } = {}) {
    this.acknowledgesSoon = acknowledgesSoon;
  }

  waitMs(): number {
    return this.#pacedUntilMs - BURST * GAP_MS_MIN - performance.now();
  }

  noteSent(): void {
    this.#pacedUntilMs = Math.max(this.#pacedUntilMs, performance.now()) + GAP_MS_MIN;
  }
}

/** For a log of days: prompt at first, and after five minutes twice a minute. */
export class BatchPace implements Pace {
  readonly acknowledgesSoon = false;
  #beganMs = Date.now();
  #sentMs = 0;
  #gapMsMax = BATCH_GAP_MS_MAX;

  waitMs(): number {
    const nowMs = Date.now();
    if (nowMs < this.#sentMs) return 0;
    const gapMs = Math.min(this.#gapMsMax, Math.max(GAP_MS_MIN, (this.#sentMs - this.#beganMs) * GAP_SHARE));
    // The longest gaps follow the wall clock, so that all nodes send together and the Relay hibernates in between.
    return this.#sentMs + gapMs - (gapMs === BATCH_GAP_MS_MAX ? this.#sentMs % gapMs : 0) - nowMs;
  }

  noteSent(): void {
    this.#sentMs = Date.now();
  }

  /** Makes it prompt again, for when somebody waits for an answer. */
  restart(): void {
    this.#beganMs = Date.now();
  }

  /** Keeps it prompt, for when the sender may be killed at any moment. */
  stayPrompt(): void {
    this.#gapMsMax = GAP_MS_MIN;
  }
}
