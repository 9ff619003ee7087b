import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

function startLab(workers) {
  const lab = new VirtualLab();
  for (const [name, options] of Object.entries(workers)) lab.addWorker(name, { features: ["exclusive"], ...options });
  return { lab, why: (id) => lab.job(id).reason?.message };
}

test("an exclusive job starts alone, holds every card and CPU, and is charged for them", () => {
  const { lab, why } = startLab({ m: { gpus: 4, cpus: 8 } });
  const small = lab.submit({ cpus: 0 });
  const whole = lab.submit({ exclusive: true, gpus: 1 });
  expect(why(whole)).toMatch(
    /^needs a whole worker; 1 worker .* is busy, and the emptiest, m, has 1 job; it has reserved m/,
  );
  lab.finish(small);
  lab.scheduler.hibernate();
  const beside = lab.submit({ cpus: 0 });
  expect(why(beside)).toContain(`is taken whole, as m is by job ${whole}`);
  expect([lab.job(whole).placements[0].gpus.length, lab.worker("m").freeCpus]).toEqual([4, 0]);
  lab.pass(3600);
  lab.finish(whole);
  const [used] = lab.call("getUsage", { query: { since: new Date(0).toISOString() } }).usage;
  expect([Math.round(used.gpuHours), Math.round(used.cpuHours), lab.job(beside).state]).toEqual([4, 8, "running"]);
});

test("it takes the smallest worker that suits it, with the cards that can be given", () => {
  const { lab } = startLab({ big: { gpus: 8 }, mid: { gpus: 3 }, none: {} });
  const mid = lab.machines.get("mid");
  mid.cards = mid.cards.with(0, { ...mid.cards[0], withheld: "is withheld" });
  lab.pass(2);
  const ids = [{ gpus: 1 }, {}, {}].map((needs) => lab.submit({ exclusive: true, ...needs }));
  expect(ids.map((id) => [lab.workerOf(id), lab.job(id).placements[0].gpus.length])).toEqual([
    ["mid", 2],
    ["none", 0],
    ["big", 8],
  ]);
});

test.for(["admin", "other"])("a stream of small jobs in queue %s does not starve an exclusive gang", (queue) => {
  const { lab } = startLab({ m: { cpus: 4 }, n: { cpus: 4 } });
  const stream = (count) => lab.submitMany(count, (index) => ({ command: `sleep ${7 + (index % 5)}`, queue }));
  stream(8);
  const id = lab.submit({ exclusive: true, nodes: 2, command: "sleep 1" });
  stream(60);
  lab.pass(30);
  expect(lab.job(id).state).toBe("succeeded");
});

test("all of a worker's cards count against a quota, and a worker beyond the quota is not reserved", () => {
  const { lab, why } = startLab({ big: { gpus: 8 }, small: { gpus: 2 } });
  lab.putQueue("capped", { maxGpus: 3 });
  const blocker = lab.submit({ workers: ["small"] });
  const [first, second] = lab.submitMany(2, { exclusive: true, queue: "capped" });
  expect(lab.states([first, lab.submit({ workers: ["big"], command: "sleep 1" })])).toEqual(["queued", "running"]);
  lab.finish(blocker);
  lab.pass(2);
  expect([lab.workerOf(first), why(second)]).toEqual(["small", "needs 2 GPUs; queue capped holds 2 of the 3 it may"]);
});

test("an exclusive job preempts all that is on its worker", () => {
  const { lab } = startLab({ m: { gpus: 2 } });
  const victims = lab.submitMany(3, { preemptible: true, graceSeconds: 1 });
  const id = lab.submit({ exclusive: true, priority: 1 });
  lab.pass(2);
  expect(lab.states([id, ...victims])).toEqual(["running", "queued", "queued", "queued"]);
});
