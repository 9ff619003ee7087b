import type { Shape } from "../model/shape.ts";
import { type Allocation, type Occupant, type Room, roomOf, type Worker, type WorkerRecord } from "../model/worker.ts";
import { pickWithinSite } from "./eligibility.ts";
import { findShortage } from "./fit.ts";

/**
 * Which occupants must leave for the shape to fit the worker. `candidates` are taken from the first, and
 * only those needed are returned. Null if even all of them would not do. `gone` are leaving anyway.
 */
export function occupantsToClear(
  shape: Shape,
  worker: Worker,
  candidates: Occupant[],
  gone: Occupant[] = [],
): Occupant[] | null {
  const staying = new Set(worker.occupants.values());
  // Computing a room is the slowest part of a pass, so a count of cards rules out most cases first.
  let cardsFreeAtMost = worker.room.cards.filter(({ isEmpty }) => isEmpty).length;
  const fits = () =>
    (shape.vramMiB > 0 || cardsFreeAtMost >= shape.gpus) &&
    findShortage(shape, roomOf(worker.record, staying)) === null;
  const remove = (occupant: Occupant) => {
    if (staying.delete(occupant)) cardsFreeAtMost += occupant.assignment.cardIds.length;
  };
  for (const occupant of gone) remove(occupant);

  const cleared: Occupant[] = [];
  while (!fits()) {
    const occupant = candidates[cleared.length];
    if (!occupant) return null;
    remove(occupant);
    cleared.push(occupant);
  }
  // The last candidate made the shape fit, so it is needed. An earlier one may have freed nothing that was lacking.
  for (const occupant of cleared.slice(0, -1).reverse()) {
    staying.add(occupant);
    cardsFreeAtMost -= occupant.assignment.cardIds.length;
    if (!fits()) remove(occupant);
  }
  return cleared.filter((occupant) => !staying.has(occupant));
}

type Stays = (allocation: Allocation, worker: Worker) => boolean;

/** The room that each worker would have if all but some jobs left. It rules out hopeless shapes cheaply, for one pass. */
export class ClearedRooms {
  readonly #stays: Stays;
  readonly #rooms = new Map<Worker, Room>();

  constructor(stays: Stays) {
    this.#stays = stays;
  }

  /** The workers that the shape would fit. Empty if no site has enough of them. */
  fitting(shape: Shape, workers: Worker[]): Worker[] {
    const fitting = workers.filter((worker) => findShortage(shape, this.#roomOf(worker)) === null);
    if (shape.nodes === 1) return fitting;
    const options = fitting.map((worker) => ({ worker }));
    return pickWithinSite(options, shape.nodes) ? fitting : [];
  }

  #roomOf(worker: Worker): Room {
    let room = this.#rooms.get(worker);
    if (!room) {
      const staying = [...worker.occupants.values()].filter(({ allocation }) => this.#stays(allocation, worker));
      room = staying.length > 0 ? roomOf(worker.record, staying) : emptyRoomOf(worker.record);
      this.#rooms.set(worker, room);
    }
    return room;
  }
}

const emptyRooms = new WeakMap<WorkerRecord, Room>();

function emptyRoomOf(record: WorkerRecord): Room {
  const room = emptyRooms.get(record) ?? roomOf(record, []);
  emptyRooms.set(record, room);
  return room;
}
