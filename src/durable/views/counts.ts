import { ENDED_STATES } from "../../protocol/job-states.ts";
import { type Counts, emptyCounts } from "../../protocol/queue.ts";
import type { Job } from "../../scheduling/model/job.ts";
import { poolOf } from "../../scheduling/model/shape.ts";
import type { Queue } from "../storage/queues.ts";

/** Counts jobs from the queues' totals and the live jobs, without reading a row. */
export function countJobs(
  queues: Queue[],
  liveJobs: Iterable<Job>,
): { byState: Counts; waitingByPool: Map<string, number> } {
  const byState = emptyCounts();
  const waitingByPool = new Map([
    ["batch", 0],
    ["service", 0],
  ]);
  const addWaiting = (pool: string, count: number) => {
    byState.queued += count;
    waitingByPool.set(pool, (waitingByPool.get(pool) ?? 0) + count);
  };
  for (const { unfinished, ended } of queues) {
    for (const [pool, count] of unfinished) addWaiting(pool, count);
    for (const state of ENDED_STATES) byState[state] += ended[state];
  }
  for (const job of liveJobs) {
    byState[job.state]++;
    addWaiting(poolOf(job.spec), -1);
  }
  return { byState, waitingByPool };
}
