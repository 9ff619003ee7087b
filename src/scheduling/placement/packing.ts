// The cost of a placement is the GPU capacity that it is expected to waste, in thousandths of a card,
// judged by the jobs that have arrived lately. docs/packing.md explains each term.

import { isModelWanted } from "../../protocol/gpu-models.ts";
import type { Card } from "../../protocol/worker.ts";
import { type Amounts, addToCount, type Fleet } from "../model/fleet.ts";
import type { Shape } from "../model/shape.ts";
import type { CardRoom, Room } from "../model/worker.ts";

/** The chance, against that of all shares together, that a card's remainder finds no taker. */
const NO_TAKER = 0.03;
/** The share of demand assumed to need a whole machine, on top of that seen: such jobs are too rare to wait for. */
const WHOLE_MACHINE_PRIOR = 0.1;
/** Past this many arrivals all counts are halved, so that the statistics follow the lab's habits. */
const ARRIVALS_REMEMBERED = 20_000;
const SHARE_SIZES_MAX = 256;

export function milliGpusOf(shape: Shape, card: Card): number {
  return shape.vramMiB === 0 ? 1000 : milliOf(shape.vramMiB, card.usableMiB);
}

/** Rounded down, so that shares which fit one card never count as more than one. */
function milliOf(mebibytes: number, usableMiB: number): number {
  return Math.max(1, Math.floor((mebibytes * 1000) / usableMiB));
}

export function isWhole(room: Room): boolean {
  return room.cards.every(({ isEmpty }) => isEmpty);
}

/** Statistics of the GPU jobs that have arrived, placed or not. */
export class Demand {
  #arrivals = 0;
  readonly #total: Amounts = { milliGpus: 0, milliCpus: 0, memoryMiB: 0 };
  readonly #sharesBySize = new Map<number, number>();
  readonly #milliGpusByCount = new Map<number, number>();
  /** For each model, the demand restricted to it over the capacity that could meet it. */
  readonly #pressureByModel = new Map<string, number>();
  readonly #wasteByCardSize = new Map<number, Float64Array>();

  observe(shape: Shape, fleet: Fleet): void {
    const typicalCard = fleet.typicalCard();
    if (shape.gpus === 0 || (shape.vramMiB > 0 && !typicalCard)) return;
    if (++this.#arrivals > ARRIVALS_REMEMBERED) this.#halve();
    const milliGpus = shape.nodes * shape.gpus * (typicalCard ? milliGpusOf(shape, typicalCard) : 1000);
    this.#total.milliGpus += milliGpus;
    this.#total.milliCpus += shape.nodes * shape.milliCpus;
    this.#total.memoryMiB += shape.nodes * shape.memoryMiB;
    addToCount(this.#milliGpusByCount, shape.gpus, milliGpus);

    if (shape.vramMiB > 0 && (this.#sharesBySize.size < SHARE_SIZES_MAX || this.#sharesBySize.has(shape.vramMiB))) {
      addToCount(this.#sharesBySize, shape.vramMiB, 1);
      this.#wasteByCardSize.clear();
    }
    if (shape.models.length === 0 && shape.minVramGb === 0) return;
    const allowed = [...fleet.models.values()].filter(
      ({ card }) => isModelWanted(shape.models, card.model) && card.sizeGb >= shape.minVramGb,
    );
    const capacity = allowed.reduce((sum, { count }) => sum + count * 1000, 0);
    for (const { card } of allowed) addToCount(this.#pressureByModel, card.model, milliGpus / capacity);
  }

  /** `wholeMachines` counts the machines with no card in use that are at least as large as this one. */
  costOf(shape: Shape, room: Room, cards: CardRoom[], fleet: Fleet, wholeMachines: number): number {
    if (this.#total.milliGpus === 0) return 0;
    let free = 0;
    for (const each of room.cards) free += freeMilliOf(each);
    let taken = 0;
    let cost = 0;
    for (const each of cards) {
      const milliGpus = milliGpusOf(shape, each.card);
      const pressure = this.#pressureByModel.get(each.card.model) ?? 0;
      taken += milliGpus;
      cost +=
        this.leftoverCostOf(shape, each) + (milliGpus * pressure * fleet.capacity.milliGpus) / this.#total.milliGpus;
    }
    const strandedAfter = this.#stranded(
      free - taken,
      room.milliCpus - shape.milliCpus,
      room.memoryMiB - shape.memoryMiB,
    );
    cost += strandedAfter - this.#stranded(free, room.milliCpus, room.memoryMiB);
    return Math.round(cost + this.#breakingCostOf(shape, room, wholeMachines));
  }

  /** How much more of the card is expected to go unused for the share being put on it. */
  leftoverCostOf(shape: Shape, room: CardRoom): number {
    if (shape.vramMiB === 0) return 0;
    const waste = this.#wasteOn(room.card.usableMiB);
    const free = freeMilliOf(room);
    return (waste[Math.max(0, free - milliGpusOf(shape, room.card))] ?? 0) - (waste[free] ?? 0);
  }

  /** GPU that is left without the CPUs or the memory that jobs bring along. */
  #stranded(milliGpus: number, milliCpus: number, memoryMiB: number): number {
    const total = this.#total;
    const forCpus = total.milliCpus > 0 ? milliGpus - (milliCpus * total.milliGpus) / total.milliCpus : 0;
    const forMemory = total.memoryMiB > 0 ? milliGpus - (memoryMiB * total.milliGpus) / total.memoryMiB : 0;
    return Math.max(0, forCpus, forMemory);
  }

  /**
   * Taking part of a whole machine denies it to the jobs that need all of it. That matters only as such machines
   * run out: a flat charge would outweigh the other terms while there are still hundreds.
   */
  #breakingCostOf(shape: Shape, room: Room, wholeMachines: number): number {
    const count = room.cards.length;
    if (count < 2 || shape.gpus >= count || !isWhole(room)) return 0;
    const wanted = WHOLE_MACHINE_PRIOR + (this.#milliGpusByCount.get(count) ?? 0) / this.#total.milliGpus;
    return (count * 1000 * wanted) / wholeMachines;
  }

  /** Expected waste on a card, by the thousandths of it that are free. */
  #wasteOn(usableMiB: number): Float64Array {
    const known = this.#wasteByCardSize.get(usableMiB);
    if (known) return known;
    const all = [...this.#sharesBySize.values()].reduce((sum, count) => sum + count, 0);
    const shares = [...this.#sharesBySize].map(([sizeMiB, count]) => ({
      size: milliOf(sizeMiB, usableMiB),
      chance: count / all,
    }));
    const waste = new Float64Array(1001);
    for (let free = 1; free < 1000; free++) {
      let expected = NO_TAKER * free;
      let chances = NO_TAKER;
      for (const { size, chance } of shares) {
        if (size > free) continue;
        expected += chance * (waste[free - size] ?? 0);
        chances += chance;
      }
      waste[free] = expected / chances;
    }
    this.#wasteByCardSize.set(usableMiB, waste);
    return waste;
  }

  #halve(): void {
    this.#arrivals /= 2;
    for (const resource of ["milliGpus", "milliCpus", "memoryMiB"] as const) this.#total[resource] /= 2;
    for (const [model, pressure] of this.#pressureByModel) this.#pressureByModel.set(model, pressure / 2);
    for (const counts of [this.#sharesBySize, this.#milliGpusByCount]) {
      for (const [key, count] of counts) addToCount(counts, key, count < 1 ? -count : -count / 2);
    }
  }
}

function freeMilliOf({ card, freeMiB }: CardRoom): number {
  return freeMiB <= 0 ? 0 : Math.floor((freeMiB * 1000) / card.usableMiB);
}
