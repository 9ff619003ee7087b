type Duty = "heartbeats" | "leases" | "backoff" | "expiry" | "plans" | "idleness" | "idleStops";

/** When each timed duty is next due. All are due at a wake, so none of these times has to be stored. */
export class Deadlines {
  /** Whether the next alarm removes what has outlived its retention. */
  isExpiryWanted = false;
  readonly #dueAtMs: Record<Duty, number> = {
    heartbeats: 0,
    leases: 0,
    backoff: 0,
    expiry: 0,
    plans: 0,
    idleness: 0,
    idleStops: Number.POSITIVE_INFINITY,
  };

  dueAtMs(duty: Duty): number {
    return this.#dueAtMs[duty];
  }

  isDue(duty: Duty, nowMs: number): boolean {
    return this.#dueAtMs[duty] <= nowMs;
  }

  /** Only for whoever has just done the duty, and so knows all that it is waiting for. */
  reschedule(duty: Duty, atMs: number): void {
    this.#dueAtMs[duty] = atMs;
  }

  /** Makes the duty due no later than this. */
  bringForward(duty: Duty, atMs: number): void {
    this.#dueAtMs[duty] = Math.min(this.#dueAtMs[duty], atMs);
  }
}
