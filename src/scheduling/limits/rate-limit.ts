const BURST_MS = 10_000;

/**
 * Allows each caller a steady rate, and bursts of ten seconds' worth. Nothing is stored: an object
 * hibernates only after ten idle seconds, by when every caller's burst has been paid off.
 */
export class RateLimiter {
  /** When each caller's requests so far would have been made, at the steady rate. */
  readonly #caughtUpAtMs = new Map<string, number>();

  admits(callerId: string, requestsPerSecond: number, nowMs: number): boolean {
    const atMs = Math.max(nowMs, this.#caughtUpAtMs.get(callerId) ?? 0) + 1000 / requestsPerSecond;
    if (atMs > nowMs + BURST_MS) return false;
    this.#caughtUpAtMs.set(callerId, atMs);
    return true;
  }

  /** Counts an admitted request as more. At most a second's worth, so that a refused caller never waits long. */
  charge(callerId: string, requests: number, requestsPerSecond: number): void {
    const atMs = this.#caughtUpAtMs.get(callerId);
    if (atMs !== undefined) this.#caughtUpAtMs.set(callerId, atMs + 1000 * Math.min(1, requests / requestsPerSecond));
  }
}
