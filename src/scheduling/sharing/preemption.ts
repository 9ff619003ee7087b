import type { Shape } from "../model/shape.ts";
import type { Occupant, Worker } from "../model/worker.ts";
import { ClearedRooms, occupantsToClear } from "../placement/clearing.ts";
import { eligibleWorkers, pickWithinSite } from "../placement/eligibility.ts";
import type { SchedulingState } from "../state.ts";
import type { Outlook } from "./reservation-planner.ts";
import type { Reservations } from "./reservations.ts";
import { type Contest, Rights } from "./rights.ts";
import type { Turn } from "./turns.ts";

const WORKERS_PER_PASS_MAX = 2000;
/** The time to rule a worker out, as a fraction of the time to choose victims on it. */
const RULING_OUT_COST = 1 / 32;

export interface Eviction {
  /** Empty when jobs that are stopping already will free enough. */
  victims: number[];
  team: Outlook[];
}

/** One pass's part of the search for jobs to preempt. The next pass goes on where this one had to stop. */
export class Evictions {
  readonly #state: SchedulingState;
  readonly #contest: Contest;
  readonly #cleared = new ClearedRooms(({ shape, status }) => !shape.isPreemptible && status !== "stopping");
  #workersLeft = WORKERS_PER_PASS_MAX;

  constructor(state: SchedulingState, contest: Contest) {
    this.#state = state;
    this.#contest = contest;
  }

  get isExhausted(): boolean {
    return this.#workersLeft <= 0;
  }

  get arePossible(): boolean {
    return this.#state.fleet.preemptibleJobs > 0 && !this.isExhausted;
  }

  plan(turn: Turn, reservations: Reservations): Eviction | null {
    const { fleet, backlog } = this.#state;
    const { group } = turn;
    if (!this.arePossible || !this.#contest.hasVictimFor(turn) || !backlog.evictionRound.visit(group)) return null;
    const eligible = eligibleWorkers(fleet, group);
    const hopeful = this.#cleared.fitting(group.shape, this.#contest.openTo(group, eligible));
    const workers = hopeful.filter((worker) => !reservations.byWorker.has(worker));
    this.#workersLeft -= workers.length + eligible.length * RULING_OUT_COST;
    return workers.length > 0 ? planEviction(group.shape, workers, new Rights(this.#state, turn, this.#contest)) : null;
  }
}

/** The fewest and youngest jobs to preempt so that the shape fits, or null if the rights do not reach that far. */
export function planEviction(shape: Shape, workers: Worker[], rights: Pick<Rights, "allow">): Eviction | null {
  const youngestFirst = (a: Occupant, b: Occupant) =>
    b.allocation.startedAtMs - a.allocation.startedAtMs || b.allocation.jobId - a.allocation.jobId;
  const largestFirst = (a: Occupant, b: Occupant) =>
    b.assignment.milliGpus - a.assignment.milliGpus ||
    b.allocation.shape.milliCpus - a.allocation.shape.milliCpus ||
    youngestFirst(a, b);

  const plans = workers.flatMap((worker) => {
    const occupants = [...worker.occupants.values()];
    const stopping = occupants.filter(({ allocation }) => allocation.status === "stopping");
    const takeable = occupants.filter(({ allocation }) => rights.allow([allocation], [worker]));
    const [victims] = [youngestFirst, largestFirst]
      .map((order) => occupantsToClear(shape, worker, takeable.toSorted(order), stopping))
      .filter((cleared) => cleared !== null)
      .filter((cleared) =>
        rights.allow(
          cleared.map(({ allocation }) => allocation),
          [worker],
        ),
      )
      .sort((a, b) => a.length - b.length);
    if (!victims) return [];
    const oldestMs = Math.min(Number.MAX_SAFE_INTEGER, ...victims.map(({ allocation }) => allocation.startedAtMs));
    return [{ worker, victims, oldestMs, ending: [...stopping, ...victims] }];
  });

  const team = pickWithinSite(
    plans.sort((a, b) => a.victims.length - b.victims.length || b.oldestMs - a.oldestMs),
    shape.nodes,
  );
  const victims = [...new Set(team?.flatMap((plan) => plan.victims.map(({ allocation }) => allocation)))];
  const isAllowed =
    team &&
    rights.allow(
      victims,
      team.map(({ worker }) => worker),
    );
  return isAllowed ? { victims: victims.map(({ jobId }) => jobId), team } : null;
}
