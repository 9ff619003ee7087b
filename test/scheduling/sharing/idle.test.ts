import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const IDLE = { command: "idle 0", gpus: 1, graceSeconds: 30 };

function labWithLimit(workers = ["a"]) {
  const lab = new VirtualLab();
  for (const name of workers) lab.addWorker(name, { gpus: 2, features: [] });
  lab.putQueue("admin", { idleLimitSeconds: 600 });
  return lab;
}

test("an idle job is warned once, runs on while nobody waits, and then goes for good", () => {
  const lab = labWithLimit();
  const notebook = lab.submit({ ...IDLE, gpus: 2, type: "service" });
  lab.submit({ gpus: 4 });
  lab.submit({ cpus: 8 });
  lab.pass(1200);
  expect(lab.job(notebook)).toMatchObject({ state: "running", history: [{ code: "gpu_idle" }] });
  const waiting = lab.submit({ gpus: 1, cpus: 0, queue: "other" });
  lab.scheduler.hibernate();
  lab.pass(100);
  expect(lab.job(notebook)).toMatchObject({ state: "cancelled", reason: { code: "idle_limit" } });
  expect(lab.job(notebook).reason.message).toContain(`while job ${waiting} waited`);
  expect(lab.job(waiting).state).toBe("running");
});

test("a job that was idle before the limit was set still gets its notice, and work starts the count anew", () => {
  const lab = labWithLimit();
  const id = lab.submit({ ...IDLE, gpus: 2, queue: "late" });
  lab.submit({ gpus: 1 });
  lab.pass(1000);
  lab.putQueue("late", { idleLimitSeconds: 600 });
  lab.pass(140);
  expect(lab.job(id)).toMatchObject({ state: "running", history: [{ code: "gpu_idle" }] });
  lab.spawned[0].idleFromMs = lab.time.nowMs;
  lab.pass(590);
  expect(lab.job(id)).toMatchObject({ state: "running", history: { length: 2 } });
  lab.pass(130);
  expect(lab.job(id).state).toBe("cancelled");
});

test("only as many idle jobs are stopped as the waiting ones need, over all workers", () => {
  const lab = labWithLimit(["a", "b", "c"]);
  const idle = lab.submitMany(6, IDLE);
  const waiting = lab.submitMany(2, { gpus: 1 });
  lab.pass(1000);
  expect(lab.states(idle).filter((state) => state === "cancelled")).toHaveLength(2);
  expect(lab.states(waiting)).toEqual(["running", "running"]);
  for (const id of waiting) lab.finish(id);
  const gang = lab.submit({ gpus: 2, nodes: 2 });
  lab.pass(200);
  expect(lab.job(gang).state).toBe("running");
});

test("a gang with one busy rank, a job out of contact and a job that a cap holds back stop nothing", () => {
  const lab = labWithLimit(["a", "b", "c"]);
  const gang = lab.submit({ ...IDLE, gpus: 2, nodes: 2 });
  lab.spawned[1].idleFromMs = undefined;
  const away = lab.submit({ ...IDLE, gpus: 2 });
  lab.putQueue("capped", { maxGpus: 0 });
  lab.submit({ gpus: 1, queue: "capped" });
  lab.pass(800);
  lab.machines.get(lab.workerOf(away)).isCut = true;
  lab.submit({ gpus: 1 });
  lab.pass(800);
  expect(lab.states([gang, away])).toEqual(["running", "unreachable"]);
});
