import { type EndedState, hasEnded } from "../../protocol/job-states.ts";
import type { QueueSettings } from "../../protocol/queue.ts";
import { addToCount } from "../../scheduling/model/fleet.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { RecentUsage } from "../../scheduling/model/queue.ts";
import { poolOf } from "../../scheduling/model/shape.ts";
import type { Boosted } from "../../scheduling/sharing/boosts.ts";
import type { Sql } from "../host.ts";
import { RecordTable } from "./records.ts";
import { NO_TIMINGS, type Timings } from "./timings.ts";
import type { HourlyUsage } from "./usage.ts";

export interface Queue extends Boosted {
  name: string;
  /** While it shares its logs: the first job id that this applies to. */
  sharedFromId?: number;
  /** A removed queue keeps its row, because its ended jobs are still counted in it. */
  isRemoved: boolean;
  recentUsage: RecentUsage;
  /** Not yet in the usage table. */
  unfiledUsage: HourlyUsage[];
  /** Waiting and live jobs together, by slot pool, so that a start writes nothing here. */
  unfinished: [pool: string, count: number][];
  /** Counts of ended jobs, archived ones included. */
  ended: Record<EndedState, number>;
  /** The `attemptBytes` of its stored jobs, by owner. Kept here because each exit writes this row anyway. */
  attemptBytes: [owner: string, bytes: number][];
  /** No job with a higher id has succeeded. Succeeded jobs have no index, so a search for them starts here. */
  lastSucceededId: number;
  /** Histograms over the queue's ended attempts. */
  timings: Timings;
}

export const DEFAULT_QUEUE_SETTINGS: QueueSettings = {
  weight: 1,
  maxGpus: null,
  members: [],
  defaultTimeLimitSeconds: null,
  maxTimeLimitSeconds: null,
};

/** All queues, in memory. A queue is written once at the end of a step that changed it. */
export class QueueStore {
  readonly #table: RecordTable<Queue>;
  readonly #queues: Map<string, Queue>;
  readonly #changed = new Set<Queue>();

  constructor(sql: Sql, lastJobId: number) {
    this.#table = new RecordTable(sql, "queues", "name");
    this.#queues = new Map(this.#table.all().map((queue) => [queue.name, { ...emptyQueue(queue.name), ...queue }]));
    for (const queue of this.#queues.values()) {
      if (queue.ended.succeeded === 0 || queue.lastSucceededId > 0) continue;
      // 0.1.0 did not record it.
      queue.lastSucceededId = lastJobId;
      this.#changed.add(queue);
    }
  }

  get size(): number {
    return this.all().filter(({ isRemoved }) => !isRemoved).length;
  }

  get unfinishedJobs(): number {
    let jobs = 0;
    for (const { unfinished } of this.#queues.values()) for (const [, count] of unfinished) jobs += count;
    return jobs;
  }

  find(name: string): Queue | undefined {
    const queue = this.#queues.get(name);
    return queue?.isRemoved ? undefined : queue;
  }

  /** It serves for a job set too, whose id is that of its first job. */
  sharesLogsOf({ id, queue }: Pick<Job, "id" | "queue">): boolean {
    return id >= (this.find(queue)?.sharedFromId ?? Number.POSITIVE_INFINITY);
  }

  isSharedWith(person: string, job: Pick<Job, "id" | "queue">): boolean {
    return (
      this.sharesLogsOf(job) &&
      (person === job.queue || this.find(job.queue)?.settings.members.includes(person) === true)
    );
  }

  /** Includes removed queues. */
  all(): Queue[] {
    return [...this.#queues.values()];
  }

  /** The queue, to be changed in place. Makes it if need be. */
  edit(name: string): Queue {
    const queue = this.#queues.get(name) ?? emptyQueue(name);
    queue.isRemoved = false;
    this.#queues.set(name, queue);
    this.#changed.add(queue);
    return queue;
  }

  recordChange(before: Job | null, job: Job): void {
    if (before && !hasEnded(before.state) && !hasEnded(job.state)) return;
    const queue = this.edit(job.queue);
    if (before) count(queue, before, -1);
    count(queue, job, 1);
    if (job.state === "succeeded") queue.lastSucceededId = Math.max(queue.lastSucceededId, job.id);
  }

  addAttemptBytes(job: Job, bytes: number): void {
    // Not `edit`, which would bring back a removed queue when its jobs are archived.
    const queue = this.#queues.get(job.queue);
    if (!queue || bytes === 0) return;
    const byOwner = new Map(queue.attemptBytes);
    addToCount(byOwner, job.owner, bytes);
    queue.attemptBytes = [...byOwner];
    this.#changed.add(queue);
  }

  attemptBytesOf(owner: string): number {
    return this.all().reduce(
      (sum, { attemptBytes }) => sum + (attemptBytes.find(([name]) => name === owner)?.[1] ?? 0),
      0,
    );
  }

  flush(): void {
    for (const queue of this.#changed) this.#table.put(queue.name, queue);
    this.#changed.clear();
  }
}

export function emptyQueue(name: string): Queue {
  return {
    name,
    settings: DEFAULT_QUEUE_SETTINGS,
    isRemoved: false,
    recentUsage: { seconds: 0, atMs: 0 },
    unfiledUsage: [],
    unfinished: [],
    ended: { succeeded: 0, failed: 0, cancelled: 0 },
    attemptBytes: [],
    lastSucceededId: 0,
    timings: NO_TIMINGS,
  };
}

function count(queue: Queue, job: Job, amount: number): void {
  if (hasEnded(job.state)) {
    queue.ended[job.state] += amount;
    return;
  }
  const byPool = new Map(queue.unfinished);
  byPool.set(poolOf(job.spec), (byPool.get(poolOf(job.spec)) ?? 0) + amount);
  queue.unfinished = [...byPool].filter(([, jobs]) => jobs > 0);
}
