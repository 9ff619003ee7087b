// Work that can touch any number of jobs is written down as a chore, and done a chunk at a time.

import type { Reason } from "../../protocol/fields.ts";
import type { EndedState } from "../../protocol/job-states.ts";
import type { DependencyKey } from "../../scheduling/lifecycle/dependencies.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Sql } from "../host.ts";
import { RecordTable } from "../storage/records.ts";
import { Effort } from "./effort.ts";

/** The jobs of a set, or of an owner, or of an owner in a set, that existed when the chore was made. */
export interface JobRange {
  jobSetId: number | null;
  owner: string | null;
  reachedId: number;
  lastJobId: number;
  /** Jobs that were retried singly after a cancel was asked for. */
  sparedIds?: number[];
}

export type Task =
  /** `state` is a job's, in case it is archived first. The chores that 0.1.0 stored have no `key`, which is then the id. */
  (
    | { kind: "tellDependents"; parent: { id: number; state?: EndedState }; key?: DependencyKey }
    | ({ kind: "cancel"; reason: Reason } & JobRange)
    | ({ kind: "retry"; states: EndedState[] } & JobRange)
    | ({ kind: "moveToOwnersLine" } & JobRange)
  ) & {
    /** Whose turns it uses. The chores that 0.1.0 stored have none, and share their turns. */
    person?: string;
  };

export type Chore = Task & { id: number };
export type Walk = Extract<Chore, JobRange>;

export function isInRange(range: JobRange, job: Job): boolean {
  const isAhead =
    job.jobSetId === (range.jobSetId ?? job.jobSetId) && job.id > range.reachedId && job.id <= range.lastJobId;
  return isAhead && (range.owner === null || range.owner === job.owner) && !range.sparedIds?.includes(job.id);
}

/** One person's chores. News for dependents goes first, or a long cancel would pile it up without bound. */
interface Agenda {
  news: Set<Chore>;
  walks: Set<Walk>;
}

/** The unfinished chores. People take turns, a chunk each. Memory and storage always hold the same chores. */
export class Chores {
  readonly #table: RecordTable<Chore, number>;
  /** By person, in the order of their turns. */
  readonly #agendas = new Map<string, Agenda>();
  /** Everybody's, oldest first. */
  readonly #walks = new Set<Walk>();
  /** The people who may have a turn in this step. */
  readonly #granted = new Set<string>();
  #lastId = 0;

  constructor(sql: Sql) {
    this.#table = new RecordTable(sql, "chores", "id");
    for (const chore of this.#table.all()) this.#remember(chore);
  }

  get arePending(): boolean {
    return this.#agendas.size > 0;
  }

  get isCancelPending(): boolean {
    return this.#walks.values().some(({ kind }) => kind === "cancel");
  }

  isRetrying(jobSetId: number): boolean {
    return this.#walks.values().some((walk) => walk.kind === "retry" && walk.jobSetId === jobSetId);
  }

  add(task: Task): void {
    const chore = { ...task, id: this.#lastId + 1 };
    // With no chore of the same person ahead of it, its first chunk is done in this very step.
    if (!this.#agendas.has(personOf(chore))) this.#granted.add(personOf(chore));
    if (chore.kind !== "tellDependents") this.#absorbUnstarted(chore);
    this.#table.put(chore.id, chore);
    this.#remember(chore);
  }

  /** Only the alarm carries a long chore on, so that nobody's request waits for somebody else's chore. */
  grantTurn(): void {
    for (const person of this.#agendas.keys()) this.#granted.add(person);
  }

  /** Does one chunk of work, if a turn has been granted. `advance` returns whether the chore is done. */
  takeTurn(advance: (chore: Chore, effort: Effort) => boolean): void {
    const effort = new Effort();
    for (const person of this.#granted) {
      for (let chore = this.#nextOf(person); chore && !effort.isSpent; chore = this.#nextOf(person)) {
        if (advance(chore, effort)) this.#remove(chore);
        else if (chore.kind !== "tellDependents") this.#table.put(chore.id, chore);
        effort.spendOnRecord();
      }
      const agenda = this.#agendas.get(person);
      if (agenda && this.#agendas.delete(person)) this.#agendas.set(person, agenda);
      if (effort.isSpent) break;
    }
    this.#granted.clear();
  }

  /** A cancel counts from when it is acknowledged, though its chore may not have reached this job yet. */
  pendingCancelOf(job: Job): Reason | undefined {
    for (const walk of this.#walks) if (walk.kind === "cancel" && isInRange(walk, job)) return walk.reason;
    return undefined;
  }

  /** Keeps the cancels that have been asked for so far from reaching this job. */
  spare(job: Job): void {
    for (const walk of this.#walks) {
      if (walk.kind !== "cancel" || !isInRange(walk, job)) continue;
      walk.sparedIds = [...(walk.sparedIds ?? []).filter((id) => id > walk.reachedId), job.id];
      this.#table.put(walk.id, walk);
    }
  }

  #nextOf(person: string): Chore | undefined {
    const agenda = this.#agendas.get(person);
    const [news] = agenda?.news ?? [];
    const [walk] = agenda?.walks ?? [];
    return news ?? (walk && this.#firstBefore(walk));
  }

  /** A cancel and a retry of the same jobs are done in the order in which they were asked for, whoever asked. */
  #firstBefore(walk: Walk): Walk {
    const first = this.#walks.values().find((other) => mayOverlap(other, walk)) ?? walk;
    return first === walk ? walk : this.#firstBefore(first);
  }

  /** Drops the chores that the new one makes needless, so that repeating a request piles nothing up. */
  #absorbUnstarted(walk: Walk): void {
    for (const earlier of this.#walks) {
      if (earlier.reachedId > 0 || earlier.jobSetId !== walk.jobSetId || earlier.owner !== walk.owner) continue;
      if (walk.kind !== "cancel" && walk.kind !== earlier.kind) continue;
      if (walk.kind === "retry" && earlier.kind === "retry")
        walk.states = [...new Set([...earlier.states, ...walk.states])];
      this.#remove(earlier);
    }
  }

  #remember(chore: Chore): void {
    const agenda = this.#agendas.get(personOf(chore)) ?? { news: new Set(), walks: new Set() };
    this.#agendas.set(personOf(chore), agenda);
    this.#lastId = chore.id;
    if (chore.kind === "tellDependents") agenda.news.add(chore);
    else for (const walks of [agenda.walks, this.#walks]) walks.add(chore);
  }

  #remove(chore: Chore): void {
    const agenda = this.#agendas.get(personOf(chore));
    this.#table.delete(chore.id);
    if (chore.kind === "tellDependents") agenda?.news.delete(chore);
    else for (const walks of [agenda?.walks, this.#walks]) walks?.delete(chore);
    if (agenda?.news.size === 0 && agenda.walks.size === 0) this.#agendas.delete(personOf(chore));
  }
}

function personOf({ person }: Chore): string {
  return person ?? "";
}

function mayOverlap(one: JobRange, other: JobRange): boolean {
  return (["jobSetId", "owner"] as const).every(
    (field) => one[field] === null || other[field] === null || one[field] === other[field],
  );
}
