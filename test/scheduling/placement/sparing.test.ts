import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

function mixedLab() {
  const lab = new VirtualLab();
  const cards = { a100: [80, 1], a6000: [48, 1], a10: [24, 3], tiny: [4, 1] };
  for (const [name, [cardGb, gpus]] of Object.entries(cards)) lab.addWorker(name, { gpus, cardGb, model: name });
  return lab;
}

test.for([
  [{ gpus: 1 }, "a10 a10 a10 a6000 a100 tiny"],
  [{ gpus: 1, minVramGb: 2 }, "tiny a10 a10 a10 a6000 a100"],
  [{ gpus: 1, minVramGb: 30 }, "a6000 a100"],
  [{ gpus: 1, exclusive: true }, "a10 a6000 a100 tiny"],
  [{ vramGb: 4, cpus: 0.1 }, "tiny a10 a10"],
  [{ vramGb: 20, cpus: 0.1 }, "a10 a10 a10 a6000 a6000 a100"],
])("%j takes the least capable card first", ([spec, order]) => {
  const lab = mixedLab();
  for (const machine of lab.machines.values()) {
    machine.features = ["exclusive"];
    machine.resetConnection();
  }
  lab.pass(10);
  expect(
    order
      .split(" ")
      .map(() => lab.workerOf(lab.submit(spec)))
      .join(" "),
  ).toBe(order);
});

test("within a worker too, and a share does not follow another onto the large card", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("mixed", { gpus: 3 });
  machine.cards = [4, 80, 24].map((sizeGb, index) => ({
    ...machine.cards[index],
    model: `m${sizeGb}`,
    sizeGb,
    memoryMiB: sizeGb * 1024,
    usableMiB: sizeGb * 1024,
  }));
  lab.pass(2);
  const cardOf = (spec) => lab.job(lab.submit(spec)).placements[0].gpus[0];
  expect([{ vramGb: 40 }, { vramGb: 6 }, { gpus: 1 }].map(cardOf)).toEqual(["1", "2", "0"]);
});
