// Choosing among the workers and cards that a job fits.

import type { Card } from "../../protocol/worker.ts";
import { failingSetOf } from "../lifecycle/hold-back.ts";
import { isSuspectFor } from "../lifecycle/quarantine.ts";
import { nextSourcesOf, type Sources } from "../model/checkpoints.ts";
import type { Fleet } from "../model/fleet.ts";
import { type Job, programOf, wantedKeysOf } from "../model/job.ts";
import type { Shape } from "../model/shape.ts";
import { type Assignment, type CardRoom, isLentTo, isOwnedBy, type Room, type Worker } from "../model/worker.ts";
import { pickWithinSite } from "./eligibility.ts";
import { allCardsFor, freeCardsFor, memoryNeededMiB } from "./fit.ts";
import { type Demand, isWhole, milliGpusOf } from "./packing.ts";

/** A job that names no size takes a card smaller than this last, since most work would not fit on it. */
const USEFUL_CARD_GB = 8;

/** What a job would take of a worker. It is equal for rooms that are alike. */
interface Take {
  /** The indexes of the chosen cards in the worker's room. */
  positions: number[];
  model?: string;
  sizeGb: number;
  /** The `worthOf` the best of the chosen cards. */
  worth: number;
  cost: number;
}

export interface Option extends Take {
  worker: Worker;
  /** From the first thing preferred to the last. Lower wins, whatever the cost. */
  preferences: number[];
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
  const weighed = new Map<string, Take>();
  const wantedKeys = job ? wantedKeysOf(job) : [];
  const checkpoints = job && nextSourcesOf(job);
  return fitting.map((worker) => {
    const { room, record } = worker;
    let alike = shape.isExclusive ? weighWhole(shape, worker) : weighed.get(signatureOf(room));
    if (!alike) {
      const cards = chooseCards(shape, worker, demand);
      const cost = demand.costOf(shape, room, cards, fleet, wholeMachines[room.cards.length] ?? 0);
      alike = takeOf(
        shape,
        room,
        cards.map((card) => room.cards.indexOf(card)),
        cost,
      );
      weighed.set(signatureOf(room), alike);
    }
    const { positions, model, sizeGb, worth, cost } = alike;
    const spendsGpuMachine = shape.gpus === 0 && room.cards.length > 0;
    const preferences = [
      job ? penaltyOf(job, worker, checkpoints) : 0,
      Number(!isOwnedBy(record, shape.owner)),
      worth + Number(spendsGpuMachine),
      Number(isLentTo(record, shape.owner)),
      job && !checkpoints && !record.inventory.hasSharedDir ? pullOfRank(job, lastRankOn(job, worker)) : 0,
      countMisses(wantedKeys, worker),
    ];
    return { worker, positions, model, sizeGb, worth, cost, preferences };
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

function takeOf(shape: Shape, room: Room, positions: number[], cost: number): Take {
  const cards = positions.flatMap((position) => room.cards[position]?.card ?? []);
  const worth = Math.max(0, ...cards.map((card) => worthOf(shape, card)));
  return { positions, model: cards[0]?.model, sizeGb: cards[0]?.sizeGb ?? 0, worth, cost };
}

/** How much a job would rather leave the card free: the larger, the more jobs can run on no other. */
function worthOf({ vramMiB, minVramGb }: Shape, { sizeGb }: Card): number {
  const mayBeTooSmall = vramMiB === 0 && minVramGb === 0 && sizeGb < USEFUL_CARD_GB;
  return mayBeTooSmall ? 2 ** 20 - sizeGb : sizeGb;
}

/** Nothing is left to strand, so the cost is what the job takes: cards first, then CPUs. */
function weighWhole(shape: Shape, { record, room }: Worker): Take {
  return takeOf(shape, room, allCardsFor(shape, record), room.cards.length * 1000 + record.inventory.cpus);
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
  for (let index = 0; index < a.preferences.length; index++) {
    const difference = (a.preferences[index] ?? 0) - (b.preferences[index] ?? 0);
    if (difference !== 0) return difference;
  }
  return (
    a.cost - b.cost ||
    a.worker.room.cards.length - b.worker.room.cards.length ||
    a.sizeGb - b.sizeGb ||
    (a.worker.record.name < b.worker.record.name ? -1 : 1)
  );
}

/** Above 0 where the job is likely to fail, and below where its checkpoints are. */
function penaltyOf(job: Job, worker: Worker, checkpoints: Sources | undefined): number {
  const { record } = worker;
  if (isSuspectFor(record, programOf(job.spec)) || job.failedOn?.includes(record.id)) return 1;
  const lastRank = lastRankOn(job, worker);
  const verdict = job.attempt?.verdict;
  if (verdict?.reason.code === "start_failed" && verdict.rank === lastRank) return 1;
  if (lastRank < 0 && failingSetOf(record, job.jobSetId)) return 1;
  return pullOfRank(
    job,
    checkpoints?.findIndex(([newest]) => newest?.workerId === record.id && !newest.isShared) ?? -1,
  );
}

/** The rank that the last attempt had on this worker, which so has the job's code and image. -1 if none. */
function lastRankOn({ attempt }: Job, { record }: Worker): number {
  return attempt?.placements.findIndex(({ workerId }) => workerId === record.id) ?? -1;
}

/** Ranks are given out in order of preference, so each rank of a gang returns to its own worker. */
function pullOfRank({ spec }: Job, rank: number): number {
  return rank < 0 ? 0 : rank - spec.nodes;
}

function countMisses(wantedKeys: string[], { record }: Worker): number {
  let misses = 0;
  for (const key of wantedKeys) if (!record.condition.cached?.includes(key)) misses++;
  return misses;
}

function chooseCards(shape: Shape, worker: Worker, demand: Demand): CardRoom[] {
  if (shape.gpus === 0) return [];
  const free = freeCardsFor(shape, worker.room);
  const byLeftover = (a: CardRoom, b: CardRoom) =>
    shape.vramMiB > 0 ? demand.leftoverCostOf(shape, a) - demand.leftoverCostOf(shape, b) || a.freeMiB - b.freeMiB : 0;
  free.sort((a, b) => worthOf(shape, a.card) - worthOf(shape, b.card) || byLeftover(a, b));
  if (shape.gpus === 1) return free.slice(0, 1);
  const ofOneModel = [...Map.groupBy(free, ({ card }) => card.model).values()].find(
    ({ length }) => length >= shape.gpus,
  );
  return (ofOneModel ?? free).slice(0, shape.gpus);
}
