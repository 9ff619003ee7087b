import { DatabaseSync } from "node:sqlite";
import { expect, test } from "vitest";
import { MIGRATIONS, migrate } from "../../../src/durable/storage/migrations.ts";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const attemptsOf = (lab, id) => lab.call("listAttempts", { params: { id } }).attempts;

test("a job that cannot run again outlasts any silence", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("far");
  const id = lab.submit();
  lab.addWorker("near");
  machine.isCut = true;
  lab.pass(60);
  expect(lab.job(id).state).toBe("unreachable");
  lab.pass(3 * 3600);
  expect(lab.scheduler.alarmAtMs).toBeNull();
  machine.isCut = false;
  lab.pass(30);
  lab.finish(id);
  expect(lab.job(id)).toMatchObject({ state: "succeeded", attempt: 1 });
});

test("a job that can run again moves only after its lease, its grace and a margin, and keeps each attempt's reason", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("far");
  const id = lab.submit({ retries: 1 });
  lab.addWorker("near");
  machine.isCut = true;
  lab.pass(1850);
  expect([lab.job(id).state, machine.running.size]).toEqual(["unreachable", 0]);
  lab.pass(70);
  expect(attemptsOf(lab, id)).toMatchObject([
    { reason: { code: "worker_lost" }, logState: "partial" },
    { placements: [{ worker: "near" }] },
  ]);
  machine.isCut = false;
  lab.pass(30);
  expect([attemptsOf(lab, id)[0].logState, lab.job(id).state]).toEqual(["complete", "running"]);
});

test("the shortest lease holds for hours on a healthy line, through hibernation and brief drops", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("a");
  lab.pass(14);
  const id = lab.submit({ offlineLimitSeconds: 5 });
  for (let minute = 0; minute < 120; minute++) {
    lab.pass(60);
    if (minute % 2) lab.scheduler.hibernate();
    else machine.resetConnection();
  }
  lab.pass(5);
  expect(lab.job(id)).toMatchObject({ state: "running", attempt: 1 });
});

test("a cancel outlives an outage, forbids a retry, and is complete only when the worker confirms", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("a");
  const id = lab.submit({ retries: 3, graceSeconds: 1 });
  machine.killAgent();
  lab.call("cancelJob", { params: { id } });
  lab.scheduler.crash();
  lab.pass(120);
  expect(lab.job(id).state).toBe("stopping");
  machine.startAgent();
  lab.pass(5);
  expect(lab.job(id)).toMatchObject({ state: "cancelled", attempt: 1, reason: { message: "cancelled by admin" } });
});

test("a retry backs off, and prefers the worker that has its checkpoints", () => {
  const lab = new VirtualLab();
  lab.addWorker("z-first");
  const id = lab.submit({ retries: 1 });
  lab.addWorker("a-second");
  lab.finish(id, 3);
  expect(lab.job(id).reason).toEqual({
    code: "backoff",
    message: expect.stringContaining("after attempt 1: exited with code 3"),
  });
  lab.pass(2);
  expect([lab.job(id).attempt, lab.workerOf(id)]).toEqual([2, "z-first"]);
});

test("a worker that fails to start what another starts is quarantined, until it is resumed", () => {
  const lab = new VirtualLab();
  for (const queue of ["x", "y"]) lab.putQueue(queue, { webhookUrl: "https://hooks.example/lab" });
  lab.behaviourOf = (_, { name }) => ({ runMs: 0, exitCode: name === "broken" ? "start_failed" : 0 });
  for (const name of ["broken", "sound"]) lab.addWorker(name);
  const ids = Array.from({ length: 5 }, () => lab.submit({ command: ["python"] }));
  expect(lab.states(ids)).toEqual(["failed", "failed", "failed", "succeeded", "succeeded"]);
  expect(lab.worker("broken")).toMatchObject({
    state: "quarantined",
    reason: expect.stringContaining("though sound starts the same program (no such program)"),
  });
  expect(lab.scheduler.posted).toEqual([
    { url: "https://hooks.example/lab", text: expect.stringContaining("Worker broken is quarantined") },
  ]);
  expect(lab.call("resumeWorker", { params: { name: "broken" } }).state).toBe("online");
});

test("a program in one person's folder on one machine quarantines no other", () => {
  const lab = new VirtualLab();
  lab.behaviourOf = (_, { name }) => ({ runMs: 0, exitCode: name === "own" ? 0 : "start_failed" });
  for (const name of ["other", "own"]) lab.addWorker(name, { slots: 2 });
  lab.submitMany(30, { command: ["/home/ana/venv/bin/python"] });
  lab.pass(5);
  expect(lab.call("getStats").workers.online).toBe(2);
});

test("a bad script quarantines nobody", () => {
  const lab = new VirtualLab();
  lab.behaviourOf = ({ command }) => ({ runMs: 0, exitCode: command[0] === "pyhton" ? "start_failed" : 1 });
  for (const name of ["a", "b"]) lab.addWorker(name, { slots: 2 });
  lab.submitMany(60, (index) => ({ command: [index % 10 ? "pyhton" : "python"] }));
  lab.pass(5);
  expect(lab.call("getStats")).toMatchObject({ jobs: { failed: 60 }, workers: { online: 2 } });
});

test("a worker is drained, given up and removed", () => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("a");
  const params = { name: "a" };
  const id = lab.submit();
  lab.call("drainWorker", { params });
  expect(lab.states([id, lab.submit()])).toEqual(["running", "queued"]);
  expect(() => lab.call("removeWorker", { params })).toThrow("still has 1 job");
  machine.powerOff();
  lab.call("loseWorker", { params });
  expect(lab.job(id)).toMatchObject({
    state: "failed",
    logState: "partial",
    reason: { code: "worker_lost", message: "admin declared a lost" },
  });
  lab.call("removeWorker", { params });
  expect(lab.addWorker("a").id).not.toBe(machine.id);
});

test("migrations run once and in order, and a newer database is refused", () => {
  const database = new DatabaseSync(":memory:");
  const sql = {
    all: (query, ...values) => database.prepare(query).all(...values),
    run: (query, ...values) => database.prepare(query).run(...values),
  };
  const next = [...MIGRATIONS, ["ALTER TABLE jobs ADD COLUMN colour TEXT"]];
  for (const migrations of [MIGRATIONS, next, next]) migrate(sql, migrations);
  expect(sql.all("SELECT colour FROM jobs")).toEqual([]);
  expect(() => migrate(sql)).toThrow("deploy the newer one");
});
