// A copy of a set's jobs. After the first read, it reads only the running jobs and those that the set's events name.

import type { Client } from "../../../src/client/client.ts";
import type { RequestOf } from "../../../src/protocol/endpoints.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { PAGE_ITEMS_MAX } from "../../../src/protocol/limits.ts";
import type { JobSetView } from "../../../src/protocol/queue.ts";

/** Changed jobs whose ids are this close are read in one request, with the jobs between them. */
const NEAR_IDS = 25;

export interface SetCopy {
  set: JobSetView;
  jobs: JobView[];
  /** False if older jobs have been left unread. */
  isWhole: boolean;
}

export class SetReader {
  readonly #params: RequestOf<"getJobSet">["params"];
  readonly #jobs = new Map<number, JobView>();
  #last: Pick<JobSetView, "lastSeq" | "submittedAt"> | undefined;
  /** The jobs from this id on have been read. */
  #reachedId = 0;

  constructor(queue: string, name: string) {
    this.#params = { queue, set: name };
  }

  /** Reads older jobs until it has `jobsMax`. After a failure, the next call goes on from there. */
  async read(client: Client, jobsMax: number): Promise<SetCopy> {
    const set = await client.call("getJobSet", { params: this.#params });
    const last = this.#last;
    if (last?.submittedAt === set.submittedAt && set.lastSeq - last.lastSeq <= jobsMax) {
      await this.#readChanged(client, await this.#findChanged(client, last.lastSeq, set.lastSeq));
      // Their metrics change with no event.
      for (let cursor = set.counts.running > 0 ? set.lastJobId + 1 : 0; cursor > this.#reachedId; )
        cursor = await this.#readPage(client, cursor, PAGE_ITEMS_MAX, "running");
    } else {
      this.#jobs.clear();
      this.#reachedId = set.lastJobId + 1;
    }
    this.#last = set;
    while (this.#reachedId > 0 && this.#jobs.size < jobsMax)
      this.#reachedId = await this.#readPage(client, this.#reachedId, PAGE_ITEMS_MAX);
    const jobs = [...this.#jobs.values()].filter(({ id }) => id >= this.#reachedId).sort((a, b) => a.id - b.id);
    return { set, jobs, isWhole: this.#reachedId === 0 };
  }

  /** Newest first. */
  async #findChanged(client: Client, fromSeq: number, toSeq: number): Promise<number[]> {
    const ids = new Set<number>();
    for (let after = fromSeq; after < toSeq; ) {
      const { events } = await client.call("listEvents", { params: this.#params, query: { after } });
      for (const { jobId } of events) if (jobId >= this.#reachedId) ids.add(jobId);
      after = events.at(-1)?.seq ?? toSeq;
    }
    return [...ids].sort((a, b) => b - a);
  }

  async #readChanged(client: Client, ids: number[]): Promise<void> {
    for (let left = ids; left[0] !== undefined; ) {
      const [highest] = left;
      const lowest = left.find((id, index, all) => id - (all[index + 1] ?? -NEAR_IDS) > NEAR_IDS) ?? highest;
      const reachedId = await this.#readPage(client, highest + 1, Math.min(PAGE_ITEMS_MAX, highest - lowest + 1));
      left = left.filter((id) => id < reachedId);
    }
  }

  /** Returns the id to go on below, which is 0 after the oldest job. */
  async #readPage(client: Client, belowId: number, limit: number, state?: "running"): Promise<number> {
    const { queue, set: jobSet } = this.#params;
    const page = await client.call("listJobs", { query: { queue, jobSet, state, cursor: `${belowId}`, limit } });
    for (const job of page.jobs) this.#jobs.set(job.id, job);
    return Number(page.cursor);
  }
}
