import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const secondsBetween = (from, to) => (Date.parse(to) - Date.parse(from)) / 1000;

test.for([
  ["its agent", (machine) => machine.killAgent()],
  ["the scheduler", (machine) => (machine.isCut = true)],
])("a job that ends while %s is away is shown, and charged, for the time that it ran", ([, leave]) => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("m", { gpus: 1 });
  const id = lab.submit({ command: "sleep 10", gpus: 1 });
  leave(machine);
  lab.pass(120);
  machine.isCut = false;
  machine.startAgent();
  lab.pass(30);
  const { state, startedAt, finishedAt } = lab.job(id);
  expect(state).toBe("succeeded");
  expect(secondsBetween(startedAt, finishedAt)).toBeCloseTo(10.5, -0.3);
  const [{ gpuHours }] = lab.call("getUsage", { query: { since: startedAt } }).usage;
  expect(gpuHours * 3600).toBeCloseTo(10.5, -0.3);
});

test("a retried job has waited only since its retry", () => {
  const lab = new VirtualLab();
  const params = { id: lab.submit() };
  lab.call("cancelJob", { params });
  lab.pass(180);
  const { submittedAt, queuedAt } = lab.call("retryJob", { params });
  expect(secondsBetween(submittedAt, queuedAt)).toBeCloseTo(180, 0);
});
