import * as fc from "fast-check";
import { expect, test } from "vitest";
import { layOut } from "../../cli/slurm/steps/layout.ts";
import { readWish } from "../../cli/slurm/steps/wish.ts";

const ROOMS = [0, 1].map(() => ({ cpus: 4, cards: 2 }));
const NONE = { required: [], excluded: [] };
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** Each node's tasks as ID:CARDS. */
function describe(options, variables = {}, named = NONE) {
  const wish = readWish(options, { id: 1, rooms: ROOMS, variables }, named, () => {});
  const layout = layOut(ROOMS, wish, []);
  const tasksOn = (rank) => layout.find((node) => node.rank === rank)?.tasks ?? [];
  return ROOMS.map((_, rank) =>
    tasksOn(rank)
      .map(({ id, cards }) => `${id}:${cards.join("")}`)
      .join(" "),
  ).join(" | ");
}

// As Slurm 22.05 answers in a job of two nodes with 4 CPUs and 2 cards each.
test.for([
  [{}, "0:01 | 1:01"],
  [{ ntasks: "1" }, "0:01 | "],
  [{ ntasks: "1", relative: "1" }, " | 0:01"],
  [{ ntasks: "5", gres: "none" }, "0: 1: 2: | 3: 4:"],
  [{ ntasks: "4", gres: "gpu:1", distribution: "cyclic" }, "0:0 2:0 | 1:0 3:0"],
  [{ ntasks: "5", gres: "gpu:0", distribution: "plane=2" }, "0: 1: 4: | 2: 3:"],
  [{ "ntasks-per-node": "2", "gpus-per-task": "1" }, "0:0 1:1 | 2:0 3:1"],
  [{ ntasks: "2", gpus: "3" }, "0:01 | 1:0"],
  [{ ntasks: "8", "gpu-bind": "single:1" }, "0:0 1:1 2:0 3:1 | 4:0 5:1 6:0 7:1"],
  [{ "ntasks-per-gpu": "2", gpus: "4" }, "0:0 1:0 2:1 3:1 | 4:0 5:0 6:1 7:1"],
  [{ ntasks: "4", "gpu-bind": "map_gpu:1,0" }, "0:1 1:0 | 2:1 3:0"],
  [{ ntasks: "4", "gpu-bind": "mask_gpu:0x3,0x1" }, "0:01 1:0 | 2:01 3:0"],
])("srun %j", ([options, expected]) => {
  expect(describe(options)).toBe(expected);
});

test("a step inherits the job's tasks and cards for each, and heeds named nodes", () => {
  const variables = { SLURM_NTASKS: "4", SLURM_GPUS_PER_TASK: "1" };
  expect(describe({}, variables)).toBe("0:0 1:1 | 2:0 3:1");
  expect(describe({ ntasks: "1" }, variables, { required: [1], excluded: [] })).toBe(" | 0:0");
  expect(describe({ nodes: "1" }, {}, { required: [], excluded: [0] })).toBe(" | 0:01");
});

test.for([
  [{ ntasks: "9" }, "More processors requested than permitted"],
  [{ "cpus-per-task": "5" }, "More processors requested than permitted"],
  [{ nodes: "3" }, "Only allocated 2 nodes asked for 3"],
  [{ gres: "gpu:3" }, "Invalid generic resource"],
  [{ "gpu-bind": "map_gpu:x" }, "Invalid --gpu-bind"],
  [{ distribution: "arbitrary" }, "Invalid --distribution"],
])("srun %j is refused", ([options, why]) => {
  expect(() => describe(options)).toThrow(why);
});

test("steps that run together have every task once, and share no CPU or card", () => {
  const upTo = (max, min = 1) => fc.integer({ min, max });
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
  const rooms = fc.array(fc.record({ cpus: upTo(12), cards: upTo(4, 0) }), { minLength: 1, maxLength: 4 });
  const wish = fc.record({
    ...{ tasks: upTo(8), minNodes: upTo(2), maxNodes: upTo(4, 2), requiredCount: upTo(1, 0), cpusPerTask: upTo(2) },
    ...{ isExact: fc.boolean(), isOvercommitted: fc.constant(false), plane: maybe(upTo(3)) },
    cards: maybe(fc.record({ per: fc.constantFrom("task", "node", "step"), count: upTo(2, 0) })),
    binding: maybe(fc.oneof(fc.record({ cardsPerTask: upTo(2) }), fc.record({ tasksPerCard: upTo(2) }))),
  });
  let laidOut = 0;
  const property = fc.property(rooms, fc.array(wish, { maxLength: 6 }), (rooms, wishes) => {
    const held = [];
    for (const wish of wishes) {
      const layout = layOut(rooms, { ...wish, candidates: [...rooms.keys()] }, held);
      if (!layout) continue;
      laidOut++;
      held.push(...layout);
      const ids = layout.flatMap(({ tasks }) => tasks.map(({ id }) => id));
      expect(ids.sort((a, b) => a - b)).toEqual([...Array(wish.tasks).keys()]);
      expect(layout.length >= wish.minNodes && layout.length <= wish.maxNodes).toBe(true);
      if (wish.requiredCount) expect(layout[0].rank).toBe(0);
      if (wish.cards?.per === "step") expect(sum(layout.map(({ cards }) => cards.length))).toBe(wish.cards.count);
      for (const { cpus, cards, tasks } of layout) {
        expect(tasks.length > 0 && cpus >= tasks.length * wish.cpusPerTask).toBe(true);
        expect(tasks.every((task) => task.cards.every((card) => cards.includes(card)))).toBe(true);
        if (wish.cards?.per === "task") expect(cards.length).toBe(tasks.length * wish.cards.count);
      }
    }
    for (const [rank, room] of rooms.entries()) {
      const here = held.filter((holding) => holding.rank === rank);
      const cards = here.flatMap((holding) => holding.cards);
      expect(sum(here.map(({ cpus }) => cpus))).toBeLessThanOrEqual(room.cpus);
      expect(new Set(cards.filter((card) => card < room.cards)).size).toBe(cards.length);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(laidOut).toBeGreaterThan(100);
});
