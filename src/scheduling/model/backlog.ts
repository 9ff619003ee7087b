import { TIERS } from "../../protocol/job-spec.ts";
import { SHAPES_PER_QUEUE_MAX } from "../../protocol/limits.ts";
import { addToCount } from "./fleet.ts";
import { type Job, NO_JOB_SET, shapeOfJob } from "./job.ts";
import { Round } from "./round.ts";
import type { Shape } from "./shape.ts";

/** A ready job's place in line. */
export interface Entry {
  id: number;
  priority: number;
  tier: number;
}

/** Ready jobs that fit in the same places under the same limits. If the first cannot start, none can. */
export interface Group {
  readonly key: string;
  readonly queue: string;
  /** Groups with equal shapes share one object, so that a shape can be a map's key. */
  readonly shape: Shape;
  readonly parallelLimit: { jobSetId: number; max: number } | null;
  /** The first few, in order. The rest are only in storage. */
  front: Entry[];
  hasMore: boolean;
  /** Out on offer: still ready in storage, but no longer in line. */
  readonly offered: Set<number>;
}

/** Gives the first `limit` ready jobs of a group, in order. */
export type LoadFront = (groupKey: string, limit: number) => Entry[];

const FRONT_LENGTH = 32;
/** In a queue with this many lines, jobs with nearly the same time limit share a line. */
const EXACT_LINES_MAX = 32;
const ROUNDED_LIMITS_PER_DOUBLING = 4;
const ROUNDED = "~";
/** Lines past the cap, for jobs that some worker could run, so that jobs which none could run do not shut them out. */
const SPARE_LINES = 100;
/** Memory holds a line's needs three times over, and they can be 20,000 characters. */
const KEY_LENGTH_PER_LINE = 1000;

export function entryOf(job: Job): Entry {
  return { id: job.id, priority: job.priority, tier: TIERS.indexOf(job.spec.tier) };
}

export function compareEntries(a: Entry, b: Entry): number {
  return b.priority - a.priority || a.tier - b.tier || a.id - b.id;
}

export function groupKeyOf(job: Job): string {
  return keyOf(job, shapeOfJob(job));
}

function keyOf(job: Job, shape: Shape): string {
  return JSON.stringify([job.queue, parallelLimitOf(job), ...Object.values(shape)]);
}

function roundedKeyOf(job: Job): string {
  return job.timeLimitSeconds === null ? groupKeyOf(job) : ROUNDED + keyOf(job, roundedShapeOf(job));
}

/** Rounded up, so that a job which is backfilled by its line's duration ends in time. */
function roundedShapeOf(job: Job): Shape {
  const shape = shapeOfJob(job);
  if (shape.durationMsMax === null) return shape;
  const step = 2 ** Math.floor(Math.log2(shape.durationMsMax)) / ROUNDED_LIMITS_PER_DOUBLING;
  return { ...shape, durationMsMax: Math.ceil(shape.durationMsMax / step) * step };
}

/** Ready jobs for which their queue has no line left. Passes do not see them, and only storage holds them. */
interface Overflow {
  key: string;
  queue: string;
  /** The first job leaves when the queue has fewer lines than this. */
  linesMax: number;
}

function overflowOf(queue: string, isRunnable: boolean): Overflow {
  const key = JSON.stringify([queue, isRunnable ? "overflow" : "unmatched overflow"]);
  return { key, queue, linesMax: SHAPES_PER_QUEUE_MAX + (isRunnable ? SPARE_LINES : 0) };
}

function parallelLimitOf({ jobSetId, spec, maxParallel = spec.maxParallel }: Job): Group["parallelLimit"] {
  return !maxParallel || jobSetId === NO_JOB_SET ? null : { jobSetId, max: maxParallel };
}

/** The heads of the waiting lines. Its size follows the number of lines, which is capped for each queue. */
export class Backlog {
  readonly groups = new Map<string, Group>();
  /** Groups that may fit a worker whose room has not changed: new ones, and those that a rule kept waiting. */
  readonly dirty = new Set<Group>();
  /** Whether any line has changed since the last pass. */
  hasChanged = false;
  /** The search for groups whose first job can preempt. */
  readonly evictionRound = new Round<Group>();
  readonly #loadFront: LoadFront;
  /** A line with long needs counts as several. */
  readonly #linesByQueue = new Map<string, number>();
  readonly #shapes = new Map<string, { shape: Shape; groups: number }>();
  /** Those that may hold a job, by key. */
  readonly #overflows = new Map<string, Overflow>();
  /** By key, the overflows of jobs that no worker could run, while they are searched for jobs that one now can. */
  readonly #reviews = new Map<string, { reached: Entry | null; isOutdated: boolean }>();

  constructor(loadFront: LoadFront) {
    this.#loadFront = loadFront;
  }

  get wantsPass(): boolean {
    return this.hasChanged || this.evictionRound.isUnfinished;
  }

  /** The key under which to store a ready job. `isRunnable` tells whether some worker could run the job. */
  chooseKey(job: Job, isRunnable: () => boolean): string {
    const exact = groupKeyOf(job);
    const lines = this.#linesOf(job.queue);
    if (lines < EXACT_LINES_MAX || this.groups.has(exact)) return exact;
    const rounded = roundedKeyOf(job);
    if (lines < SHAPES_PER_QUEUE_MAX || this.groups.has(rounded)) return rounded;
    const overflow = overflowOf(job.queue, isRunnable());
    return lines < overflow.linesMax ? rounded : overflow.key;
  }

  /** Whether the job could join a line without taking its queue past the cap. */
  hasRoomFor(job: Job): boolean {
    if (this.#linesOf(job.queue) < SHAPES_PER_QUEUE_MAX) return true;
    return this.groups.has(groupKeyOf(job)) || this.groups.has(roundedKeyOf(job));
  }

  /** The first job of each overflow whose queue has a line to spare. The caller stores it again before taking the next. */
  *takeOverflowed(isWanted: (jobId: number) => boolean): Generator<number> {
    for (const { key, queue, linesMax } of this.#overflows.values()) {
      while (this.#linesOf(queue) < linesMax) {
        const [first] = this.#loadFront(key, 1);
        if (!first) this.#overflows.delete(key);
        if (!first || !isWanted(first.id)) break;
        yield first.id;
      }
    }
  }

  /** Call when a worker may run jobs that it could not before. */
  reviewUnmatched(): void {
    for (const { key, queue } of this.#overflows.values()) {
      if (key !== overflowOf(queue, false).key) continue;
      // A review under way is finished first, or a worker that keeps reconnecting would keep it from the last jobs.
      const reached = this.#reviews.get(key)?.reached ?? null;
      this.#reviews.set(key, { reached, isOutdated: reached !== null });
    }
  }

  /** The ids of the jobs under review, going on from where the last call was left. */
  *takeReviewed(entryAfter: (key: string, entry: Entry) => Entry | undefined): Generator<number> {
    for (const [key, review] of this.#reviews) {
      const next = () => (review.reached ? entryAfter(key, review.reached) : this.#loadFront(key, 1)[0]);
      for (let entry = next(); entry; entry = next()) {
        yield entry.id;
        review.reached = entry;
      }
      this.#reviews.delete(key);
      if (review.isOutdated) this.#reviews.set(key, { reached: null, isOutdated: false });
    }
  }

  /** Brings back a stored group, given its first job. */
  restore(key: string, first: Job): void {
    const group = this.add(key, first);
    if (group) group.hasMore = true;
  }

  /** Call after the job is in storage. A job in an overflow has no group. */
  add(key: string, job: Job): Group | undefined {
    let group = this.groups.get(key);
    if (!group) {
      const overflow = [overflowOf(job.queue, true), overflowOf(job.queue, false)].find((each) => each.key === key);
      if (overflow) {
        this.#overflows.set(key, overflow);
        return undefined;
      }
      group = this.#createGroup(key, job);
    }
    this.#insert(group, entryOf(job));
    return group;
  }

  /** Call after the job has left the line in storage. */
  remove(key: string, jobId: number): void {
    const group = this.groups.get(key);
    if (!group) return;
    if (!group.offered.delete(jobId)) {
      group.front = group.front.filter(({ id }) => id !== jobId);
      this.hasChanged = true;
    }
    if (group.offered.size > 0 || this.headOf(group)) return;
    this.groups.delete(key);
    this.dirty.delete(group);
    this.#countLine(group, -1);
    this.#countShape(group.shape, -1);
  }

  headOf(group: Group): Entry | undefined {
    if (group.front.length === 0 && group.hasMore) {
      // Reading ahead by as many as are on offer keeps a large pass from reading the same rows again and again.
      const limit = 2 * group.offered.size + FRONT_LENGTH;
      const loaded = this.#loadFront(group.key, limit);
      group.front = loaded.filter(({ id }) => !group.offered.has(id));
      group.hasMore = loaded.length === limit;
    }
    return group.front[0];
  }

  takeHead(group: Group): void {
    const head = group.front.shift();
    if (head) group.offered.add(head.id);
  }

  /** Puts a job whose offer came to nothing back where it was. */
  putBack(group: Group, entry: Entry): void {
    group.offered.delete(entry.id);
    this.#insert(group, entry);
  }

  #linesOf(queue: string): number {
    return this.#linesByQueue.get(queue) ?? 0;
  }

  #countLine({ queue, key }: Group, sign: 1 | -1): void {
    addToCount(this.#linesByQueue, queue, sign * Math.ceil(key.length / KEY_LENGTH_PER_LINE));
  }

  #insert(group: Group, entry: Entry): void {
    // Passes skip a group with an empty line, so this group must be tried on every worker again.
    if (group.front.length === 0) this.dirty.add(group);
    this.hasChanged = true;
    // Reading ahead may have found it in storage already.
    if (group.front.some(({ id }) => id === entry.id)) return;
    const index = group.front.findIndex((other) => compareEntries(entry, other) < 0);
    if (index >= 0) group.front.splice(index, 0, entry);
    else if (!group.hasMore) group.front.push(entry);
    if (group.front.length > FRONT_LENGTH) {
      group.front.pop();
      group.hasMore = true;
    }
  }

  #countShape(shape: Shape, groups: 1 | -1): Shape {
    const key = JSON.stringify(shape);
    const shared = this.#shapes.get(key) ?? { shape, groups: 0 };
    shared.groups += groups;
    if (shared.groups > 0) this.#shapes.set(key, shared);
    else this.#shapes.delete(key);
    return shared.shape;
  }

  #createGroup(key: string, job: Job): Group {
    const group: Group = {
      key,
      queue: job.queue,
      shape: this.#countShape(key.startsWith(ROUNDED) ? roundedShapeOf(job) : shapeOfJob(job), 1),
      parallelLimit: parallelLimitOf(job),
      front: [],
      hasMore: false,
      offered: new Set(),
    };
    this.groups.set(key, group);
    this.#countLine(group, 1);
    return group;
  }
}
