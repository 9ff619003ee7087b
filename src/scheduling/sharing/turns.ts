import { compareEntries, type Entry, type Group } from "../model/backlog.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import type { ReservationRecord, SchedulingState } from "../state.ts";
import { decayedSeconds, dominantShare, SHARE_EPSILON } from "./fair-share.ts";

export interface Turn {
  group: Group;
  head: Entry;
}

interface Line {
  queue: string;
  /** Last to first, so that taking the next is a pop. */
  turns: Turn[];
  standing: number;
  recentUsage: number;
}

/** A queue's dominant share over its weight. The lowest goes next. */
export function standingOf(state: SchedulingState, queue: string): number {
  return dominantShare(state.fleet.totalsOf(queue), state.fleet.sharedCapacity) / state.policyOf(queue).settings.weight;
}

/** The queues that have a job running, or one ready that some worker could run. */
export function activeQueuesOf({ backlog, fleet }: SchedulingState): Set<string> {
  const active = new Set(fleet.activeQueues());
  for (const group of backlog.groups.values()) {
    if (!active.has(group.queue) && eligibleWorkers(fleet, group).length > 0) active.add(group.queue);
  }
  return active;
}

export function activeWeightOf(state: SchedulingState): number {
  return [...activeQueuesOf(state)].reduce((sum, queue) => sum + state.policyOf(queue).settings.weight, 0);
}

/** Gives the head of each group a turn: jobs with a reservation record first, then by queue standing, then by priority. */
export class FairTurns {
  readonly #state: SchedulingState;
  readonly #nowMs: number;
  readonly #lines = new Map<string, Line>();
  readonly #reserved: Turn[] = [];
  /** The lines with a job in them, last to first. */
  readonly #ranked: Line[];

  constructor(state: SchedulingState, nowMs: number) {
    this.#state = state;
    this.#nowMs = nowMs;
    for (const group of state.backlog.groups.values()) {
      const head = state.backlog.headOf(group);
      if (head && eligibleWorkers(state.fleet, group).length > 0) this.#lineOf(group.queue).turns.push({ group, head });
    }
    for (const { turns } of this.#lines.values()) turns.sort((a, b) => compareEntries(b.head, a.head));
    const reservationRecords = [...state.reservationRecords.values()].sort(
      (a, b) => Number(!a.hasEvicted) - Number(!b.hasEvicted),
    );
    for (const record of reservationRecords) this.#moveReservedToFront(record);
    this.#ranked = [...this.#lines.values()].filter(({ turns }) => turns.length > 0).sort((a, b) => compareLines(b, a));
  }

  next(): Turn | undefined {
    if (this.#reserved.length > 0) return this.#reserved.shift();
    const line = this.#ranked.pop();
    const turn = line?.turns.pop();
    if (line) this.#rank(line);
    return turn;
  }

  /** After a group's head has been placed, lines up the job behind it. */
  rejoin(group: Group): void {
    const line = this.#lineOf(group.queue);
    if (line.turns.length > 0) this.#ranked.splice(this.#ranked.lastIndexOf(line), 1);
    line.standing = standingOf(this.#state, group.queue);
    const head = this.#state.backlog.headOf(group);
    if (head) {
      const index = line.turns.findLastIndex((turn) => compareEntries(turn.head, head) > 0);
      line.turns.splice(index + 1, 0, { group, head });
    }
    this.#rank(line);
  }

  #rank(line: Line): void {
    if (line.turns.length === 0) return;
    let [low, high] = [0, this.#ranked.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compareLines(this.#ranked[middle] ?? line, line) > 0) low = middle + 1;
      else high = middle;
    }
    this.#ranked.splice(low, 0, line);
  }

  #moveReservedToFront({ jobId, hasEvicted }: ReservationRecord): void {
    for (const { turns } of this.#lines.values()) {
      const index = turns.findIndex(({ head }) => head.id === jobId);
      // A reservation does not put a job ahead of a higher priority in its own queue, unless it has preempted already.
      if (index >= 0 && (hasEvicted || turns[index]?.head.priority === turns.at(-1)?.head.priority)) {
        this.#reserved.push(...turns.splice(index, 1));
      }
    }
  }

  #lineOf(queue: string): Line {
    let line = this.#lines.get(queue);
    if (!line) {
      const { settings, recentUsage } = this.#state.policyOf(queue);
      const used = decayedSeconds(recentUsage, this.#state.usageHalfLifeMs, this.#nowMs);
      line = { queue, turns: [], standing: standingOf(this.#state, queue), recentUsage: used / settings.weight };
      this.#lines.set(queue, line);
    }
    return line;
  }
}

function compareLines(a: Line, b: Line): number {
  if (Math.abs(a.standing - b.standing) > SHARE_EPSILON * Math.max(a.standing, b.standing))
    return a.standing - b.standing;
  return a.recentUsage - b.recentUsage || (a.turns.at(-1)?.head.id ?? 0) - (b.turns.at(-1)?.head.id ?? 0);
}
