import type { Group } from "../model/backlog.ts";
import type { Shape } from "../model/shape.ts";
import type { Worker } from "../model/worker.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import { findRefusal } from "../placement/fit.ts";
import type { SchedulingState } from "../state.ts";

/** The workers with room for a shape, as of a number of assignments taken in this pass. */
interface Fitting {
  workers: Worker[];
  assignmentsSeen: number;
}

/** The groups that some worker has room for, during one pass. Groups of one shape share the work of finding out. */
export class Openings {
  readonly #byGroup = new Map<Group, Fitting>();
  /** The workers given a job in this pass. Only their room can have shrunk. */
  readonly #assigned: Worker[] = [];

  /** A group that had no room last time is tried only where room has grown. */
  constructor({ backlog, fleet }: SchedulingState, changed: Worker[]) {
    const [amongChanged, amongAll] = [new Map<Shape, Fitting>(), new Map<Shape, Fitting>()];
    for (const group of changed.length > 0 ? backlog.groups.values() : backlog.dirty) {
      const { shape } = group;
      const fits = (worker: Worker) => findRefusal(shape, worker) === null;
      const needsAll =
        backlog.dirty.has(group) || shape.checkpointHolders !== undefined || (shape.nodes > 1 && changed.some(fits));
      const known = needsAll ? amongAll : amongChanged;
      const fitting = known.get(shape) ?? {
        workers: (needsAll ? eligibleWorkers(fleet, group) : changed).filter(fits),
        assignmentsSeen: 0,
      };
      known.set(shape, fitting);
      if (fitting.workers.length >= shape.nodes && backlog.headOf(group)) this.#byGroup.set(group, fitting);
    }
    backlog.dirty.clear();
  }

  get areAny(): boolean {
    return this.#byGroup.size > 0;
  }

  groups(): Iterable<Group> {
    return this.#byGroup.keys();
  }

  workersFor(group: Group): Worker[] {
    const fitting = this.#byGroup.get(group);
    if (!fitting) return [];
    const filled = new Set(
      this.#assigned.slice(fitting.assignmentsSeen).filter((worker) => findRefusal(group.shape, worker)),
    );
    fitting.assignmentsSeen = this.#assigned.length;
    if (filled.size > 0) fitting.workers = fitting.workers.filter((worker) => !filled.has(worker));
    return fitting.workers;
  }

  noteAssignment(worker: Worker): void {
    this.#assigned.push(worker);
  }

  close(group: Group): void {
    this.#byGroup.delete(group);
  }
}
