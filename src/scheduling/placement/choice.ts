// Choosing among the workers and cards that a job fits.

import { failingSetOf } from "../lifecycle/hold-back.ts";
import { isSuspectFor } from "../lifecycle/quarantine.ts";
import { nextSourcesOf, type Sources } from "../model/checkpoints.ts";
import type { Fleet } from "../model/fleet.ts";
import { type Job, programOf, wantedKeysOf } from "../model/job.ts";
import type { Shape } from "../model/shape.ts";
import type { Assignment, CardRoom, Room, Worker } from "../model/worker.ts";
import { pickWithinSite } from "./eligibility.ts";
import { allCardsFor, freeCardsFor, memoryNeededMiB } from "./fit.ts";
import { type Demand, isWhole, milliGpusOf } from "./packing.ts";

export interface Option {
  worker: Worker;
  /** The indexes of the chosen cards in the worker's room. */
  positions: number[];
  model?: string;
  sizeGb: number;
  /** Lower wins, whatever the cost. */
  penalty: number;
  /** How many of the things that the job would like to find cached are not. Fewer wins, whatever the cost. */
  cacheMisses: number;
  cost: number;
}

/** `fitting` are workers with room for one node of the job. */
export function listOptions(
  { fleet, demand }: { fleet: Fleet; demand: Demand },
  shape: Shape,
  fitting: Worker[],
  job?: Job,
): Option[] {
  const wholeMachines = countWholeMachines(fitting);
  // In a large lab most machines are alike, and empty or full, so few rooms need weighing.
  const weighed = new Map<string, Omit<Option, "worker" | "penalty" | "cacheMisses">>();
  const wantedKeys = job ? wantedKeysOf(job) : [];
  const checkpoints = job && nextSourcesOf(job);
  return fitting.map((worker) => {
    const { room } = worker;
    let alike = shape.isExclusive ? weighWhole(shape, worker) : weighed.get(signatureOf(room));
    if (!alike) {
      const cards = chooseCards(shape, worker, demand);
      const cost = demand.costOf(shape, room, cards, fleet, wholeMachines[room.cards.length] ?? 0);
      const { model, sizeGb = 0 } = cards[0]?.card ?? {};
      alike = { positions: cards.map((card) => room.cards.indexOf(card)), model, sizeGb, cost };
      weighed.set(signatureOf(room), alike);
    }
    const spendsGpuMachine = shape.gpus === 0 && room.cards.length > 0;
    return {
      worker,
      positions: alike.positions,
      model: alike.model,
      sizeGb: alike.sizeGb,
      penalty: (job ? penaltyOf(job, worker, checkpoints) : 0) + (spendsGpuMachine ? 1 : 0),
      cacheMisses: countMisses(wantedKeys, worker),
      cost: alike.cost,
    };
  });
}

/** The best option for each node, in rank order, or null if no site has enough. */
export function chooseOptions(options: Option[], nodes: number): Option[] | null {
  if (options.length < nodes) return null;
  if (nodes === 1) return [options.reduce((best, option) => (compareOptions(option, best) < 0 ? option : best))];
  return pickWithinSite(options.toSorted(compareOptions), nodes);
}

export function assignmentOf(shape: Shape, { worker, positions }: Option): Assignment {
  const cards = positions.flatMap((position) => worker.room.cards[position] ?? []);
  return {
    workerId: worker.record.id,
    cardIds: cards.map(({ card }) => card.id),
    milliGpus: cards.reduce((sum, { card }) => sum + milliGpusOf(shape, card), 0),
    ...(shape.isExclusive && { milliCpus: worker.room.milliCpus }),
    memoryMiB: memoryNeededMiB(shape, cards[0]?.card),
  };
}

/** Nothing is left to strand, so the cost is what the job takes: cards first, then CPUs. */
function weighWhole(shape: Shape, { record, room }: Worker): Omit<Option, "worker" | "penalty" | "cacheMisses"> {
  const positions = allCardsFor(shape, record);
  const { model, sizeGb = 0 } = record.condition.cards[positions[0] ?? -1] ?? {};
  return { positions, model, sizeGb, cost: room.cards.length * 1000 + record.inventory.cpus };
}

/** A key that is equal for rooms in which any job would take the same cards at the same cost. */
function signatureOf(room: Room): string {
  room.signature ??= JSON.stringify([
    room.milliCpus,
    room.memoryMiB,
    room.cards.map(({ card, ...free }) => ({ ...card, id: undefined, ...free })),
  ]);
  return room.signature;
}

/** By number of cards: how many of the workers have at least that many, and none in use. */
function countWholeMachines(workers: Worker[]): number[] {
  const counts: number[] = [];
  for (const { room } of workers) if (isWhole(room)) counts[room.cards.length] = (counts[room.cards.length] ?? 0) + 1;
  for (let cards = counts.length - 2; cards >= 0; cards--)
    counts[cards] = (counts[cards] ?? 0) + (counts[cards + 1] ?? 0);
  return counts;
}

/** Ties go to the smaller machine, then the smaller card, then by name, so that machines fill one after another. */
function compareOptions(a: Option, b: Option): number {
  return (
    a.penalty - b.penalty ||
    a.cacheMisses - b.cacheMisses ||
    a.cost - b.cost ||
    a.worker.room.cards.length - b.worker.room.cards.length ||
    a.sizeGb - b.sizeGb ||
    (a.worker.record.name < b.worker.record.name ? -1 : 1)
  );
}

function penaltyOf(job: Job, { record }: Worker, checkpoints: Sources | undefined): number {
  if (isSuspectFor(record, programOf(job.spec)) || job.failedOn?.includes(record.id)) return 2;
  const lastRank = job.attempt?.placements.findIndex(({ workerId }) => workerId === record.id) ?? -1;
  const verdict = job.attempt?.verdict;
  if (verdict?.reason.code === "start_failed" && verdict.rank === lastRank) return 2;
  if (lastRank < 0 && failingSetOf(record, job.jobSetId)) return 2;
  // With no checkpoints anywhere, the last attempt's worker at least has the job's code and image.
  const rank = checkpoints?.findIndex(([newest]) => newest?.workerId === record.id && !newest.isShared) ?? lastRank;
  if (rank < 0 || (!checkpoints && record.inventory.hasSharedDir)) return 0;
  // Ranks are given out in order of penalty, so each rank of a gang returns to its own checkpoints.
  return rank === 0 ? -4 : -3 + rank / job.spec.nodes;
}

function countMisses(wantedKeys: string[], { record }: Worker): number {
  let misses = 0;
  for (const key of wantedKeys) if (!record.condition.cached?.includes(key)) misses++;
  return misses;
}

function chooseCards(shape: Shape, worker: Worker, demand: Demand): CardRoom[] {
  if (shape.gpus === 0) return [];
  const free = freeCardsFor(shape, worker.room);
  if (shape.vramMiB > 0) {
    free.sort((a, b) => demand.leftoverCostOf(shape, a) - demand.leftoverCostOf(shape, b) || a.freeMiB - b.freeMiB);
  } else {
    free.sort((a, b) => a.card.sizeGb - b.card.sizeGb);
  }
  if (shape.gpus === 1) return free.slice(0, 1);
  const ofOneModel = [...Map.groupBy(free, ({ card }) => card.model).values()].find(
    ({ length }) => length >= shape.gpus,
  );
  return (ofOneModel ?? free).slice(0, shape.gpus);
}
