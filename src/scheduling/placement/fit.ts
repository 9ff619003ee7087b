// Whether a job fits a worker. Placement and "why is it waiting" both ask here, so they cannot disagree.
import type { Backend } from "../../protocol/fields.ts";
import { isModelWanted } from "../../protocol/gpu-models.ts";
import { MIB_PER_GB } from "../../protocol/limits.ts";
import type { Card } from "../../protocol/worker.ts";
import { failingSetOf } from "../lifecycle/hold-back.ts";
import type { Shape } from "../model/shape.ts";
import {
  type CardRoom,
  isLentTo,
  type Room,
  unavailabilityOf,
  type Worker,
  type WorkerRecord,
} from "../model/worker.ts";

/** No amount of waiting makes the job fit this worker. */
export type Mismatch =
  | { code: "not_chosen" }
  | { code: "dedicated" }
  | { code: "missing_label" }
  | { code: "no_slots" }
  | { code: "no_address" }
  | { code: "lacks"; need: string }
  | { code: "old_agent"; feature: string }
  | { code: "wrong_backend" }
  | { code: "wrong_model" }
  | { code: "cards_too_small"; largest: number }
  | { code: "share_too_large"; largest: number }
  | { code: "too_few_gpus"; largest: number }
  | { code: "too_few_cpus"; largest: number }
  | { code: "too_little_memory"; largest: number };

/** The job fits this worker once others have ended. */
export interface Shortage {
  code: "gpus_busy" | "vram_busy" | "cpus_busy" | "memory_busy" | "slots_busy" | "worker_busy";
  free: number;
}

/** The job suits the worker, and a rule that people have set keeps it out. */
export type Bar = { code: "owned" } | { code: "drain_planned" };

export type Refusal = Mismatch | { code: "unavailable"; why: string } | Bar | Shortage;

export function findRefusal(shape: Shape, worker: Worker, room: Room = worker.room): Refusal | null {
  const mismatch = findMismatch(shape, worker.record);
  if (mismatch) return mismatch;
  const { gpuFault } = worker.record.condition;
  const heldBack = shape.jobSetId !== undefined && failingSetOf(worker.record, shape.jobSetId)?.heldBack;
  const why =
    unavailabilityOf(worker) ??
    (shape.gpus > 0 && gpuFault !== null ? `takes no GPU jobs: ${gpuFault}` : null) ??
    (heldBack ? `is ${heldBack}` : null);
  return why === null ? (findBar(shape, worker) ?? findShortage(shape, room)) : { code: "unavailable", why };
}

function findBar(shape: Shape, worker: Worker): Bar | null {
  if (!endsBeforeDrain(shape, worker)) return { code: "drain_planned" };
  return !shape.isPreemptible && isLentTo(worker.record, shape.owner) ? { code: "owned" } : null;
}

/** Whether a job that starts after `waitMs` is sure to have ended when the worker is drained. */
export function endsBeforeDrain({ durationMsMax }: Shape, { msUntilDrain }: Worker, waitMs = 0): boolean {
  return waitMs + (durationMsMax ?? Number.POSITIVE_INFINITY) <= msUntilDrain;
}

export function isBar(refusal: Refusal): refusal is Bar {
  return refusal.code === "owned" || refusal.code === "drain_planned";
}

export function isShortage(refusal: Refusal): refusal is Shortage {
  return refusal.code.endsWith("_busy");
}

/** Whether the job fits the worker now, or will when the jobs there have ended. */
export function isEligible(shape: Shape, worker: Worker): boolean {
  const refusal = findRefusal(shape, worker);
  return refusal === null || isShortage(refusal);
}

function findMismatch(shape: Shape, { name, inventory, condition, features }: WorkerRecord): Mismatch | null {
  if (!isChosen(shape, name)) return { code: "not_chosen" };
  const { dedicatedTo, labels, slots } = inventory;
  if (dedicatedTo !== undefined && !shape.labels.some(([label]) => label === dedicatedTo)) return { code: "dedicated" };
  for (const [label, value] of shape.labels) if (labels[label] !== value) return { code: "missing_label" };
  if (!Object.hasOwn(slots, shape.pool) || slots[shape.pool] === 0) return { code: "no_slots" };
  if (shape.nodes > 1 && inventory.address === null) return { code: "no_address" };
  const ofCards = shape.gpus > 0 ? findCardMismatch(shape, condition.cards) : null;
  if (ofCards) return ofCards;
  if (shape.milliCpus > Math.round(inventory.cpus * 1000)) return { code: "too_few_cpus", largest: inventory.cpus };
  const memoryMiB = memoryNeededMiB(shape, condition.cards[0]);
  if (memoryMiB > inventory.memoryMiB) return { code: "too_little_memory", largest: inventory.memoryMiB };
  const feature = shape.features.find((each) => !features?.includes(each));
  if (feature !== undefined) return { code: "old_agent", feature };
  const need = shape.needs.find((each) => condition.lacks && setOf(condition.lacks).has(each));
  return need === undefined ? null : { code: "lacks", need };
}

function isChosen({ workerNames }: Shape, name: string): boolean {
  if (!workerNames) return true;
  return (workerNames.only.length === 0 || workerNames.only.includes(name)) && !workerNames.never.includes(name);
}

const lackSets = new WeakMap<string[], Set<string>>();

/** A worker lists up to 1,000 lacks, and a pass may ask about as many lines. */
function setOf(lacks: string[]): Set<string> {
  const set = lackSets.get(lacks) ?? new Set(lacks);
  lackSets.set(lacks, set);
  return set;
}

function findCardMismatch(shape: Shape, cards: Card[]): Mismatch | null {
  const most = Math.max(...backendsOf(shape).map((backend) => count(cards, (card) => suits(shape, card, backend))));
  if (most >= shape.gpus) return null;
  if (most > 0 || cards.length === 0) return { code: "too_few_gpus", largest: most };

  const ofBackend = cards.filter((card) => backendsOf(shape).includes(card.backend));
  if (ofBackend.length === 0) return { code: "wrong_backend" };
  const ofModel = ofBackend.filter((card) => isModelWanted(shape.models, card.model));
  if (ofModel.length === 0) return { code: "wrong_model" };
  const sizeGb = Math.max(...ofModel.map((card) => card.sizeGb));
  if (sizeGb < shape.minVramGb) return { code: "cards_too_small", largest: sizeGb };
  const usableMiB = Math.max(...ofModel.map((card) => card.usableMiB));
  if (usableMiB < shape.vramMiB) return { code: "share_too_large", largest: usableMiB };
  // Only MIG slices are left, and a job can use no more than one.
  return { code: "too_few_gpus", largest: 1 };
}

export function findShortage(shape: Shape, room: Room): Shortage | null {
  if (room.takenBy !== undefined || (shape.isExclusive && room.jobs > 0)) return { code: "worker_busy", free: 0 };
  const ofCards = shape.gpus > 0 ? findCardShortage(shape, room) : null;
  if (ofCards) return ofCards;
  if (shape.milliCpus > room.milliCpus) return { code: "cpus_busy", free: Math.max(0, room.milliCpus) / 1000 };
  if (memoryNeededMiB(shape, room.cards[0]?.card) > room.memoryMiB) {
    return { code: "memory_busy", free: Math.max(0, room.memoryMiB) };
  }
  return (room.slots.get(shape.pool) ?? 0) < 1 ? { code: "slots_busy", free: 0 } : null;
}

function findCardShortage(shape: Shape, { cards }: Room): Shortage | null {
  let free = 0;
  for (const backend of backendsOf(shape))
    free = Math.max(
      free,
      count(cards, (each) => isFreeFor(shape, each, backend)),
    );
  if (free >= shape.gpus) return null;
  if (shape.vramMiB === 0 || free > 0) return { code: "gpus_busy", free };
  const offered = cards.filter(({ card }) => suitsAnyBackend(shape, card) && card.withheld === undefined);
  return { code: "vram_busy", free: Math.max(0, ...offered.map(({ freeMiB }) => freeMiB)) };
}

/** The cards that the job could take, all of one backend. Empty if they are too few. */
export function freeCardsFor(shape: Shape, room: Room): CardRoom[] {
  for (const backend of backendsOf(shape)) {
    const free = room.cards.filter((each) => isFreeFor(shape, each, backend));
    if (free.length >= shape.gpus) return free;
  }
  return [];
}

/** The positions of the cards that an exclusive job gets: all that it can use together, with those that it asked for first. */
export function allCardsFor(shape: Shape, { condition }: WorkerRecord): number[] {
  if (condition.gpuFault !== null) return [];
  const free = condition.cards.filter(({ withheld, occupied }) => (withheld ?? occupied) === undefined);
  for (const backend of backendsOf(shape)) {
    const wanted = free.filter((card) => suits(shape, card, backend));
    if (wanted.length < Math.max(1, shape.gpus)) continue;
    const others = free.filter((card) => card.backend === backend && !wanted.includes(card));
    // A MIG slice cannot be used together with any other card.
    const areSlices = wanted.every(({ isSlice }) => isSlice);
    const cards = areSlices ? wanted.slice(0, 1) : [...wanted, ...others].filter(({ isSlice }) => !isSlice);
    return cards.map((card) => condition.cards.indexOf(card));
  }
  return [];
}

/** On a machine with unified memory, what a job asks of the GPU comes out of the machine's memory. */
export function memoryNeededMiB(shape: Shape, card: Card | undefined): number {
  if (shape.gpus === 0 || !card?.isUnified) return shape.memoryMiB;
  if (shape.vramMiB > 0) return shape.memoryMiB + shape.vramMiB;
  return Math.max(shape.memoryMiB, Math.min(card.usableMiB, Math.ceil(shape.minVramGb * MIB_PER_GB)));
}

/** Metal must be asked for, so that CUDA code does not land on a Mac. */
const DEFAULT_BACKENDS: Backend[] = ["nvidia", "amd"];

export function backendsOf(shape: Shape): Backend[] {
  return shape.backend ? [shape.backend] : DEFAULT_BACKENDS;
}

export function suitsAnyBackend(shape: Shape, card: Card): boolean {
  return backendsOf(shape).some((backend) => suits(shape, card, backend));
}

function suits(shape: Shape, card: Card, backend: Backend): boolean {
  return (
    card.backend === backend &&
    card.sizeGb >= shape.minVramGb &&
    card.usableMiB >= shape.vramMiB &&
    !(card.isSlice && shape.gpus > 1) &&
    isModelWanted(shape.models, card.model)
  );
}

function isFreeFor(shape: Shape, { card, isEmpty, freeMiB }: CardRoom, backend: Backend): boolean {
  const hasRoom = shape.vramMiB > 0 ? freeMiB >= shape.vramMiB : isEmpty && card.occupied === undefined;
  return hasRoom && card.withheld === undefined && suits(shape, card, backend);
}

function count<T>(items: T[], isCounted: (item: T) => boolean): number {
  let total = 0;
  for (const item of items) if (isCounted(item)) total++;
  return total;
}
