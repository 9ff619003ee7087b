import { expect, test, vi } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";

const LARGE = {
  command: ["sleep", "x".repeat(50_000)],
  env: { DATA: "é".repeat(25_000) },
  labels: { note: "kept" },
  outputs: ["a", "b"],
  secrets: ["KEY"],
  key: "large",
};

function startWithLargeJobs() {
  const lab = new VirtualLab();
  lab.behaviourOf = () => ({ runMs: Number.POSITIVE_INFINITY, exitCode: 0 });
  lab.addWorker("one", { cpus: 1 });
  lab.call("putSecret", { name: "KEY", sealed: "sealed" });
  const [running, waiting] = lab.submitMany(2, (index) => ({ ...LARGE, key: `${index}`, retries: 1 }));
  const charactersKept = () =>
    lab.scheduler.engine.step(({ scheduling }) => JSON.stringify([...scheduling.liveJobs.values()]).length);
  return { lab, running, waiting, charactersKept };
}

test("a large spec is neither kept in memory nor read at a wake, yet orders and views have all of it", () => {
  const { lab, running, waiting, charactersKept } = startWithLargeJobs();
  expect(charactersKept()).toBeLessThan(1500);
  lab.scheduler.hibernate();
  const parse = vi.spyOn(JSON, "parse");
  expect(charactersKept()).toBeLessThan(1500);
  expect(Math.max(...parse.mock.calls.map(([text]) => text.length))).toBeLessThan(2000);
  parse.mockRestore();

  const whole = { ...LARGE, key: expect.any(String) };
  expect(lab.call("listJobs", { query: { state: "running", limit: 1 } }).jobs[0].spec).toMatchObject(whole);
  const worker = {
    kind: "worker",
    id: lab.scheduler.engine.step(({ scheduling }) => scheduling.findWorker("one").record.id),
  };
  expect(lab.call("revealSecrets", { body: { ref: lab.spawned[0].order.ref } }, worker)).toMatchObject([
    { name: "KEY" },
  ]);
  lab.finish(running, 1);
  lab.finish(waiting);
  lab.pass(5);
  expect(lab.spawned.map(({ order }) => order.ref.jobId)).toEqual([running, waiting, running]);
  for (const { order } of lab.spawned)
    expect(order).toMatchObject({ spec: whole, command: LARGE.command, env: LARGE.env });
  expect(lab.job(waiting)).toMatchObject({ state: "succeeded", spec: whole });
});

test("so it is with a running job that 0.1.0 stored, which has no abridged copy", () => {
  const { lab, running, charactersKept } = startWithLargeJobs();
  lab.scheduler.database.exec("UPDATE jobs SET progress = json_remove(progress, '$.abridged')");
  lab.scheduler.hibernate();
  expect(charactersKept()).toBeLessThan(1500);
  expect(lab.job(running)).toMatchObject({ state: "running", spec: { env: LARGE.env } });
});

test("lines with long needs use up their queue's cap sooner", () => {
  const lab = new VirtualLab();
  const pathsOf = (index) => Array(16).fill(`/${index}`.padEnd(512, "x"));
  expect(() => lab.submitMany(200, (index) => ({ requirePaths: pathsOf(index) }))).toThrow("different sets of needs");
  expect(lab.call("getStats").jobs.queued).toBe(Math.ceil(1000 / 9));
});
