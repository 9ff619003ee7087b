import { CHECKPOINTS_FEATURE } from "../../protocol/checkpoints.ts";
import { formatTime } from "../../protocol/format.ts";
import type { Card, CardReading, Condition, Inventory, WorkerView } from "../../protocol/worker.ts";
import type { Shape } from "./shape.ts";

/** What is stored about a worker. */
export interface WorkerRecord {
  readonly id: string;
  readonly name: string;
  readonly journalId: string;
  readonly bootId: string;
  readonly version: string;
  /** Absent for a 0.1.0 agent. */
  readonly features?: readonly string[];
  readonly site: string;
  readonly inventory: Inventory;
  readonly condition: Condition;
  /** The `seq` of the report that gave the condition, on this connection. An older report is ignored. */
  readonly conditionSeq?: number;
  /** The reconciled socket. Frames from any other are ignored. */
  readonly connectionId: string | null;
  /** When that socket was recorded as closed. Leases count from here. */
  readonly offlineSinceMs: number | null;
  /** When an admin last declared it lost. */
  readonly lostAtMs: number | null;
  /** Until it is resumed. Read it with `isDrained`, which also knows of a planned drain. */
  readonly isDraining: boolean;
  readonly plannedDrain?: PlannedDrain;
  /** People. Absent if the worker is everybody's. */
  readonly owners?: readonly string[];
  readonly quarantine: string | null;
  /** The failed starts since its last good one. */
  readonly startFailures: readonly StartFailure[];
  /** The job sets whose jobs always fail here. A reboot or a resume clears them. */
  readonly failingSets?: readonly FailingSet[];
}

export interface PlannedDrain {
  readonly atMs: number;
  readonly untilMs: number | null;
  readonly reason: string | null;
  readonly by: string;
  readonly hasBegun: boolean;
}

export interface FailingSet {
  readonly id: number;
  /** Why it gets none of the set's jobs. Null while no other worker does better: it is then only their last choice. */
  readonly heldBack: string | null;
}

export interface StartFailure {
  readonly program: string;
  readonly message: string;
}

/** What one job holds on one worker. */
export interface Assignment {
  readonly workerId: string;
  readonly cardIds: string[];
  /** In thousandths of a card, so that shares and whole cards add up. */
  readonly milliGpus: number;
  /** Only where the job has the whole worker. Any other holds what its shape asks for. */
  readonly milliCpus?: number;
  readonly memoryMiB: number;
}

/** What one job holds in all, from its offer to its end. */
export interface Allocation {
  readonly jobId: number;
  readonly owner: string;
  readonly queue: string;
  readonly jobSetId: number;
  readonly priority: number;
  readonly shape: Shape;
  readonly isService: boolean;
  readonly assignments: readonly Assignment[];
  readonly startedAtMs: number;
  /** When its time limit began to count. Null until its preparation is over. */
  readonly runningAtMs: number | null;
  readonly status: "offered" | "running" | "stopping";
}

export interface Occupant {
  readonly allocation: Allocation;
  readonly assignment: Assignment;
}

export interface CardRoom {
  readonly card: Card;
  /** No job has any of it. */
  isEmpty: boolean;
  /** What another share could have. */
  freeMiB: number;
}

export interface Room {
  jobs: number;
  /** The id of the exclusive job that is there. */
  takenBy: number | undefined;
  milliCpus: number;
  memoryMiB: number;
  slots: Map<string, number>;
  cards: CardRoom[];
  /** Worked out when first needed. A room is replaced, and never changed. */
  signature?: string;
}

export class Worker {
  /** It let an offer lapse, and has not spoken since. */
  isUnresponsive = false;
  /** The time left before its planned drain. The fleet keeps it current. */
  msUntilDrain = Number.POSITIVE_INFINITY;
  /** The last that its agent sent. They are never stored. */
  readings: { atMs: number; cards: CardReading[] } | undefined;
  #record: WorkerRecord;
  readonly #occupants = new Map<number, Occupant>();
  #room: Room | undefined;

  constructor(record: WorkerRecord) {
    this.#record = record;
  }

  get record(): WorkerRecord {
    return this.#record;
  }

  set record(record: WorkerRecord) {
    this.#record = record;
    this.#room = undefined;
  }

  /** By job id. */
  get occupants(): ReadonlyMap<number, Occupant> {
    return this.#occupants;
  }

  get room(): Room {
    this.#room ??= roomOf(this.#record, this.#occupants.values());
    return this.#room;
  }

  occupy(occupant: Occupant): void {
    // A job keeps the same assignment from its offer to its end.
    if (!this.#occupants.has(occupant.allocation.jobId)) this.#room = undefined;
    this.#occupants.set(occupant.allocation.jobId, occupant);
  }

  release(jobId: number): void {
    this.#occupants.delete(jobId);
    this.#room = undefined;
  }
}

/** Room is always computed from the occupants and never adjusted, so errors cannot accumulate. */
export function roomOf({ inventory, condition }: WorkerRecord, occupants: Iterable<Occupant>): Room {
  const room: Room = {
    jobs: 0,
    takenBy: undefined,
    milliCpus: Math.round(inventory.cpus * 1000),
    memoryMiB: inventory.memoryMiB,
    slots: new Map(Object.entries(inventory.slots)),
    cards: condition.cards.map((card) => ({ card, isEmpty: true, freeMiB: card.usableMiB - (card.foreignMiB ?? 0) })),
  };
  for (const { allocation, assignment } of occupants) {
    const { milliCpus, pool, vramMiB, isExclusive } = allocation.shape;
    room.jobs++;
    if (isExclusive) room.takenBy = allocation.jobId;
    room.milliCpus -= assignment.milliCpus ?? milliCpus;
    room.memoryMiB -= assignment.memoryMiB;
    room.slots.set(pool, (room.slots.get(pool) ?? 0) - 1);
    for (const cardId of assignment.cardIds) {
      const held = room.cards.find(({ card }) => card.id === cardId);
      if (!held) continue;
      held.isEmpty = false;
      held.freeMiB = vramMiB > 0 ? held.freeMiB - vramMiB : 0;
    }
  }
  return room;
}

export function hostOf({ inventory, name }: WorkerRecord): string {
  return inventory.hostname ?? inventory.address ?? name;
}

export function withOwners(record: WorkerRecord, owners: string[] = []): WorkerRecord {
  return { ...record, owners: owners.length > 0 ? owners : undefined };
}

export function isOwnedBy({ owners }: WorkerRecord, person: string | undefined): boolean {
  return person !== undefined && owners?.includes(person) === true;
}

/** Whether the worker has owners, and the person is not one of them. */
export function isLentTo(record: WorkerRecord, person: string | undefined): boolean {
  return record.owners !== undefined && !isOwnedBy(record, person);
}

export function isDrained({ isDraining, plannedDrain }: WorkerRecord): boolean {
  return isDraining || plannedDrain?.hasBegun === true;
}

export function stateOf(record: WorkerRecord): WorkerView["state"] {
  if (record.connectionId === null) return "offline";
  if (record.quarantine !== null) return "quarantined";
  return isDrained(record) ? "draining" : "online";
}

/** Why the worker takes no job at all, as words to follow its name; null if it takes them. */
export function unavailabilityOf({ record, isUnresponsive }: Worker): string | null {
  const state = stateOf(record);
  if (state === "quarantined") return `is quarantined: ${record.quarantine}`;
  if (state === "draining" && record.plannedDrain?.hasBegun) return `is draining${describeDrain(record.plannedDrain)}`;
  if (state !== "online") return `is ${state}`;
  if (isUnresponsive) return "has not answered an offer";
  return record.condition.declining === null ? null : `declines jobs: ${record.condition.declining}`;
}

/** Its end and its reason, as words to follow "is draining". */
export function describeDrain({ untilMs, reason }: PlannedDrain): string {
  return (untilMs === null ? "" : ` until ${formatTime(untilMs)}`) + (reason === null ? "" : ` (${reason})`);
}

/** Null if the worker can send checkpoints, which it does even while it takes no jobs. */
export function whyCannotSend({ connectionId, features }: WorkerRecord): string | null {
  if (connectionId === null) return "is offline";
  return features?.includes(CHECKPOINTS_FEATURE) ? null : 'is too old to send them; run "labq agent upgrade" there';
}

export function createWorkerRecord(
  identity: Pick<WorkerRecord, "id" | "name" | "journalId">,
  nowMs: number,
): WorkerRecord {
  return {
    ...identity,
    bootId: "",
    version: "",
    site: "",
    inventory: { cpus: 0, memoryMiB: 0, slots: {}, labels: {}, address: null, hasSharedDir: false },
    condition: { declining: null, gpuFault: null, cards: [] },
    connectionId: null,
    offlineSinceMs: nowMs,
    lostAtMs: null,
    isDraining: false,
    quarantine: null,
    startFailures: [],
  };
}
