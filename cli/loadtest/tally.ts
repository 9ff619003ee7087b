import type { JobState } from "../../src/protocol/job-states.ts";
import { type Counts, emptyCounts, type QueueView } from "../../src/protocol/queue.ts";

/** The states of one load test's jobs. Jobs that earlier runs left in the same job sets are not counted. */
export class Tally {
  readonly counts: Counts = emptyCounts();
  submitted = 0;
  refused = 0;
  readonly #states = new Map<number, JobState>();
  readonly #own = new Set<number>();

  addOwn(id: number): void {
    this.#own.add(id);
    this.submitted++;
    // An event can arrive before the answer to the request that submitted its job.
    this.counts[this.#states.get(id) ?? "queued"]++;
  }

  record(id: number, state: JobState): void {
    if (this.#own.has(id)) {
      this.counts[this.#states.get(id) ?? "queued"]--;
      this.counts[state]++;
    }
    this.#states.set(id, state);
  }

  get unfinished(): number {
    return this.submitted - this.counts.succeeded - this.counts.failed - this.counts.cancelled;
  }

  stateOf(id: number): JobState {
    return this.#states.get(id) ?? "queued";
  }
}

export interface Share {
  queue: string;
  /** The queue's mean fraction of what all competing queues held. */
  held: number;
  /** The queue's mean fraction of the competing queues' total weight. */
  due: number;
}

/** Compares what queues hold with what their weights entitle them to, at moments when they compete. */
export class ShareMeter {
  readonly #sums = new Map<string, { held: number; due: number; samples: number }>();

  sample(queues: QueueView[]): void {
    const contending = queues.filter(({ counts }) => counts.queued > 0);
    const total = (field: "share" | "weight") => contending.reduce((sum, queue) => sum + queue[field], 0);
    if (contending.length < 2 || total("share") === 0) return;
    for (const { name, share, weight } of contending) {
      const { held, due, samples } = this.#sums.get(name) ?? { held: 0, due: 0, samples: 0 };
      this.#sums.set(name, {
        held: held + share / total("share"),
        due: due + weight / total("weight"),
        samples: samples + 1,
      });
    }
  }

  shares(): Share[] {
    return [...this.#sums].map(([queue, { held, due, samples }]) => ({
      queue,
      held: held / samples,
      due: due / samples,
    }));
  }
}
