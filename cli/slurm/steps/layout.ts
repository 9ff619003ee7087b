// Decides where a step's tasks run, and with which CPUs and cards. It is pure.

import type { Holding } from "../../../src/node/steps/ledger.ts";
import { TASKS_PER_NODE_MAX } from "../../../src/protocol/step.ts";

/** What the job holds on one node. */
export interface Room {
  cpus: number;
  cards: number;
}

/** Which of its node's cards each task sees: so many of its own, one for so many tasks, or a list that repeats. */
export type Binding = { cardsPerTask: number } | { tasksPerCard: number } | { positions: number[][] };

export interface Wish {
  tasks: number;
  minNodes: number;
  maxNodes: number;
  /** The ranks that it may use, in order of preference. */
  candidates: number[];
  /** How many of the first of those it must use. */
  requiredCount: number;
  cpusPerTask: number;
  /** Otherwise it takes all the CPUs of its nodes. */
  isExact: boolean;
  isOvercommitted: boolean;
  /** Without it, all the cards of its nodes. */
  cards?: { per: "task" | "node" | "step"; count: number };
  binding?: Binding;
  /** Tasks are dealt to nodes this many at a time. Without it, each node's tasks have neighbouring numbers. */
  plane?: number;
}

export interface NodeLayout extends Holding {
  tasks: { id: number; cards: number[] }[];
}

interface Vacancy {
  rank: number;
  cpus: number;
  cards: number[];
  /** In tasks. */
  capacity: number;
}

const upTo = (length: number) => Array.from({ length }, (_, index) => index);
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** Undefined if it does not fit beside what other steps hold. */
export function layOut(rooms: Room[], wish: Wish, held: Holding[]): NodeLayout[] | undefined {
  const vacancies = wish.candidates.map((rank) => vacancyOf(rank, rooms[rank] as Room, wish, held));
  const required = vacancies.slice(0, wish.requiredCount);
  if (required.some(({ capacity }) => capacity === 0)) return undefined;
  const others = vacancies.slice(wish.requiredCount).filter(({ capacity }) => capacity > 0);
  const cardsWanted = wish.cards?.per === "step" ? wish.cards.count : Number.POSITIVE_INFINITY;
  const count = Math.min(wish.maxNodes, wish.tasks, Math.max(wish.minNodes, cardsWanted), required.length + others.length);
  if (count < Math.max(wish.minNodes, required.length)) return undefined;
  const orders = [
    others,
    others.toSorted((a, b) => b.capacity - a.capacity),
    others.toSorted((a, b) => b.cards.length - a.cards.length),
  ];
  for (const order of orders) {
    const chosen = [...required, ...order].slice(0, count).sort((a, b) => a.rank - b.rank);
    const layout = fill(chosen, wish);
    if (layout) return layout;
  }
  return undefined;
}

function vacancyOf(rank: number, room: Room, wish: Wish, held: Holding[]): Vacancy {
  const here = held.filter((holding) => holding.rank === rank);
  const cpus = room.cpus - sum(here.map((holding) => holding.cpus));
  const cards = upTo(room.cards).filter((card) => !here.some((holding) => holding.cards.includes(card)));
  const { per, count } = wish.cards ?? { per: "node", count: room.cards };
  const isOpen = cpus >= (wish.isExact ? 1 : room.cpus) && cards.length >= (per === "step" ? Math.min(1, count) : count);
  const limits = [TASKS_PER_NODE_MAX];
  if (!wish.isOvercommitted) limits.push(Math.floor(cpus / wish.cpusPerTask));
  if (per === "task" && count > 0) limits.push(Math.floor(cards.length / count));
  return { rank, cpus, cards, capacity: isOpen ? Math.min(...limits) : 0 };
}

function fill(nodes: Vacancy[], wish: Wish): NodeLayout[] | undefined {
  const capacities = nodes.map(({ capacity }) => capacity);
  const dealt = deal(wish.tasks, capacities, wish.plane ?? 1);
  const { per, count = 0 } = wish.cards ?? {};
  const cardCounts = nodes.map(({ cards }) => cards.length);
  const shares = per === "step" ? deal(count, cardCounts, 1) : [];
  if (!dealt || !shares) return undefined;
  let next = 0;
  return nodes.map((node, index) => {
    const own = dealt[index] as number[];
    const ids = wish.plane ? own : own.map(() => next++);
    const wanted = { task: count * ids.length, node: count, step: shares[index]?.length };
    const cards = node.cards.slice(0, per && wanted[per]);
    return {
      rank: node.rank,
      cpus: wish.isExact ? Math.min(node.cpus, ids.length * wish.cpusPerTask) : node.cpus,
      cards,
      tasks: ids.map((id, local) => ({ id, cards: bind(cards, local, wish.binding) })),
    };
  });
}

/** Deals the numbers below `count` in turns, `size` at a time. It keeps one back for each hand that is still empty. */
function deal(count: number, capacities: number[], size: number): number[][] | undefined {
  if (count > sum(capacities)) return undefined;
  const hands = capacities.map((): number[] => []);
  for (let next = 0, turn = 0; next < count; turn++) {
    const index = turn % hands.length;
    const hand = hands[index] as number[];
    const keptBack = Math.max(0, hands.length - 1 - turn);
    const taken = Math.min(size, (capacities[index] as number) - hand.length, Math.max(1, count - next - keptBack));
    for (let each = 0; each < taken; each++) hand.push(next++);
  }
  return hands;
}

function bind(cards: number[], local: number, binding: Binding | undefined): number[] {
  if (!binding || cards.length === 0) return cards;
  let positions: number[];
  if ("positions" in binding) positions = binding.positions[local % binding.positions.length] ?? [];
  else if ("tasksPerCard" in binding) positions = [Math.floor(local / binding.tasksPerCard)];
  else positions = upTo(Math.min(cards.length, binding.cardsPerTask)).map((each) => local * binding.cardsPerTask + each);
  return [...new Set(positions.map((position) => cards[position % cards.length] as number))].sort((a, b) => a - b);
}
