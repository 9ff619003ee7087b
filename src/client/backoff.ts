const FIRST_DELAY_MS = 200;

/** Delays that double up to a ceiling. Jitter keeps a lab's machines from all returning in the same instant. */
export class Backoff {
  readonly #ceilingMs: number;
  #failures = 0;

  constructor(ceilingMs = 10_000) {
    this.#ceilingMs = ceilingMs;
  }

  nextMs(): number {
    const delayMs = Math.min(this.#ceilingMs, FIRST_DELAY_MS * 2 ** this.#failures++);
    return delayMs * (0.5 + Math.random() / 2);
  }

  reset(): void {
    this.#failures = 0;
  }
}

export function sleep(durationMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}
