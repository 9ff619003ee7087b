import type { Job } from "../../scheduling/model/job.ts";

/** The unit is one change to a small job. The other costs are measured against it. */
const JOBS_PER_CHUNK = 100;
const CHARACTERS_PER_JOB = 5000;
const DEPENDENCIES_PER_JOB = 20;

/** About what the job's row holds. */
export function sizeOf(job: Job): number {
  return JSON.stringify(job).length + (job.wholeSpecBytes ?? 0);
}

/** How much more work fits in one step. It is counted and not timed, since a Worker's clock stands still in a step. */
export class Effort {
  #left: number;

  constructor(chunks = 1) {
    this.#left = chunks * JOBS_PER_CHUNK;
  }

  get isSpent(): boolean {
    return this.#left <= 0;
  }

  spendOnRecord(): void {
    this.#left--;
  }

  spendOnJob(job: Job): void {
    this.#left -= Math.max(1, sizeOf(job) / CHARACTERS_PER_JOB);
  }

  spendOnDependencies(count: number): void {
    this.#left -= count / DEPENDENCIES_PER_JOB;
  }
}
