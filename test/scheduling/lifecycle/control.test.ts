import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

function startLab(options = {}) {
  const lab = new VirtualLab();
  const machine = lab.addWorker("m", { features: ["signals", "leaderOnly"], ...options });
  const act = (name) => (id, body, caller) => lab.call(name, { params: { id }, body: body ?? {} }, caller);
  const inSeconds = (seconds) => new Date(lab.time.nowMs + seconds * 1000).toISOString();
  const code = (id) => lab.job(id).reason?.code;
  const [requeue, signal, change] = ["requeueJob", "signalJob", "changeJob"].map(act);
  return { lab, machine, requeue, signal, change, inSeconds, code };
}

test.for([0, 255])("a job that requeues itself and exits with %i before the stop arrives runs again", (exitCode) => {
  const { lab, machine } = startLab();
  const id = lab.submit({});
  lab.scheduler.call("requeueJob", { params: { id }, body: { reason: "saved" } });
  machine.finish(id, exitCode);
  lab.deliverFrames();
  expect(lab.spawned[0].exit).toMatchObject({ exitCode, failure: null });
  expect(lab.job(id)).toMatchObject({
    state: "running",
    attempt: 2,
    history: [{ code: "requeued", message: "requeued by admin: saved" }],
  });
});

test("a requeue uses no retry, is safe to repeat with its attempt, can hold, and yields to a cancel", () => {
  const { lab, requeue, code } = startLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  const id = lab.submit({ retries: 1, graceSeconds: 1 }, ana);
  expect(() => requeue(id, {}, ben)).toThrow("belongs to ana");
  expect(() => requeue(id, { attempt: 2 }, ana)).toThrow("has no attempt 2");
  for (let count = 0; count < 3; count++) {
    requeue(id, { attempt: 1 }, ana);
    lab.pass(0.7);
  }
  expect([lab.job(id).state, lab.job(id).attempt, lab.job(id).history.length]).toEqual(["running", 2, 1]);
  lab.finish(id, 1);
  expect(lab.job(id).reason.message).toMatch(/^retry 1 of 1/);
  lab.pass(2);
  requeue(id, { held: true });
  lab.pass(100);
  expect(code(id)).toBe("held");
  lab.call("releaseJob", { params: { id } });
  lab.scheduler.call("requeueJob", { params: { id }, body: {} });
  lab.call("cancelJob", { params: { id } });
  lab.pass(100);
  expect(lab.job(id)).toMatchObject({ state: "cancelled", attempt: 4 });
  expect(() => requeue(id)).toThrow("only a running job");
  expect(() => requeue(lab.submit({ held: true }))).toThrow("only a running job");
});

test("a job that is being stopped at its time limit can still be requeued", () => {
  const { lab, requeue } = startLab();
  const id = lab.submit({ timeLimitSeconds: 10, graceSeconds: 600 });
  lab.pass(10);
  expect(lab.spawned[0]).toMatchObject({ failure: { code: "time_limit" }, exit: undefined });
  requeue(id);
  lab.finish(id, 1);
  expect(lab.job(id)).toMatchObject({ state: "running", attempt: 2 });
});

test("a job that requeues itself without end backs off, and leaves half of the write budget", () => {
  const { lab, requeue } = startLab();
  lab.call("changeSettings", { body: { maxRowsWrittenPerDay: 300 } });
  const id = lab.submit({ graceSeconds: 0 });
  for (let seconds = 0; seconds < 3600; seconds += 5) {
    if (lab.job(id).state === "running") requeue(id);
    lab.pass(5);
  }
  expect(lab.job(id).reason.message).toMatch(/^restarts in .*write budget starts again, after .*requeued by admin/);
  expect(lab.job(lab.submit({})).state).toBe("running");
});

test("a signal reaches every rank, or is refused and reaches none", () => {
  const { lab, machine, signal } = startLab({ slots: 1 });
  const other = lab.addWorker("n", { features: ["signals"], slots: 1 });
  const sent = [];
  lab.time.trace = (line) => line.includes('"type":"signal"') && sent.push(line);
  const body = { signal: "USR1", target: "all" };
  const [gang, waiting] = [lab.submit({ nodes: 2 }), lab.submit({})];
  signal(gang, body);
  expect(sent.map((line) => line.match(/(\w) <-.*"signal":"USR1","target":"all"/)[1]).sort()).toEqual(["m", "n"]);
  expect(() => signal(waiting, body)).toThrow("is queued; only a running job");
  expect(() => signal(gang, body, lab.caller("ben"))).toThrow("belongs to admin");
  other.killAgent();
  lab.deliverFrames();
  expect(() => signal(gang, body)).toThrow("runs on n, which is out of contact");
  other.features = undefined;
  other.startAgent();
  lab.deliverFrames();
  expect(() => signal(gang, body)).toThrow("runs on n, whose agent is too old");
  lab.deliverFrames();
  expect([sent.length, machine.running.size]).toEqual([2, 1]);
});

test("a job waits for its start time with one alarm, through hibernation, holds, dependencies and a retry", () => {
  const { lab, inSeconds, code } = startLab();
  const startAt = inSeconds(3600);
  const parent = lab.submit({ held: true });
  const ids = [{}, { held: true }, { afterAny: [parent] }, {}].map((more) => lab.submit({ startAt, ...more }));
  expect(ids.map(code)).toEqual(["start_time", "held", "dependency", "start_time"]);
  expect(lab.scheduler.alarmAtMs).toBe(Date.parse(startAt));
  for (const id of [parent, ids[3]]) lab.call("cancelJob", { params: { id } });
  lab.call("retryJob", { params: { id: ids[3] } });
  lab.scheduler.hibernate();
  lab.pass(3590);
  expect(ids.map(code)).toEqual(["start_time", "held", "start_time", "start_time"]);
  lab.pass(11);
  expect(lab.states(ids)).toEqual(["running", "queued", "running", "running"]);
  expect(lab.job(lab.submit({ startAt })).state).toBe("running");
});

test("a changed start time neither shortens a backoff nor is lost in it", () => {
  const { lab, change, inSeconds, code } = startLab();
  const id = lab.submit({ retries: 1 });
  lab.finish(id, 1);
  change(id, { startAt: null });
  expect(code(id)).toBe("backoff");
  change(id, { startAt: inSeconds(100) });
  lab.pass(50);
  expect(code(id)).toBe("start_time");
  change(id, { startAt: null });
  expect(lab.job(id).state).toBe("running");
});

test("a change shows in the spec and the order, while the key matches the spec as submitted", () => {
  const { lab, change } = startLab();
  const spec = { key: "k", name: "old", held: true, timeLimitSeconds: 600, env: { BIG: "x".repeat(3000) } };
  const id = lab.submit(spec);
  expect(change(id, { timeLimitSeconds: null }).spec.timeLimitSeconds).toBeUndefined();
  lab.putQueue("admin", { maxTimeLimitSeconds: 900 });
  for (const timeLimitSeconds of [null, 901])
    expect(() => change(id, { name: "x", timeLimitSeconds, mayShorten: true })).toThrow("15m");
  expect(lab.job(id).spec.name).toBe("old");
  expect(() => change(id, { timeLimitSeconds: 60 })).toThrow("unless mayShorten is given");
  change(id, { name: "new", timeLimitSeconds: 60, mayShorten: true });
  lab.scheduler.hibernate();
  expect(lab.submit(spec)).toBe(id);
  lab.call("releaseJob", { params: { id } });
  expect(lab.spawned[0].order).toMatchObject({ timeLimitSeconds: 60, spec: { name: "new" } });
  expect(() => change(id, { timeLimitSeconds: 30 })).toThrow("at least the present 60");
  expect(() => change(id, { dependencies: {} })).toThrow("only a waiting job");
  expect(change(id, { name: "newer" }).spec.name).toBe("newer");
});

test("changed dependencies replace the old, make no cycle, and hold for a retry", () => {
  const { lab, change } = startLab();
  const [first, second] = lab.submitMany(2, { jobSet: "s" });
  const id = lab.submit({ after: [first], singleton: true, name: "x" });
  const later = lab.submit({ after: [id], jobSet: "s" });
  for (const dependencies of [{ after: [id] }, { afterStart: [later] }, { afterSets: ["s"] }])
    expect(() => change(id, { dependencies })).toThrow("was not submitted before");
  const { spec } = change(id, { dependencies: { afterFailure: [second] } });
  expect([spec.after, spec.singleton, spec.afterFailure]).toEqual([undefined, undefined, [second]]);
  lab.finish(first, 1);
  lab.call("cancelJob", { params: { id } });
  lab.call("retryJob", { params: { id } });
  expect(lab.job(id).reason.message).toBe(`waits for job ${second} to fail`);
  expect(change(id, { dependencies: { after: [first] } })).toMatchObject({ state: "cancelled" });

  const freed = lab.submit({ after: [second] });
  change(freed, { dependencies: {} });
  expect(lab.job(freed).state).toBe("running");
  expect(lab.scheduler.database.prepare("SELECT * FROM dependencies").all()).toEqual([]);
});

test.for([
  { exitCode: 0, state: "succeeded" },
  { exitCode: 3, state: "failed" },
])("with leaderOnly, rank 0's exit with $exitCode stops the others and is the job's result", (expected) => {
  const { lab } = startLab();
  lab.addWorker("n", { features: ["leaderOnly"] });
  const id = lab.submit({ nodes: 2, leaderOnly: true, graceSeconds: 1 });
  lab.machines.get(lab.workerOf(id)).finish(id, expected.exitCode);
  lab.pass(2);
  expect(lab.job(id)).toMatchObject(expected);
  expect(lab.spawned.map(({ exit }) => exit.failure?.code).sort()).toEqual(["stopped", undefined]);
});

test("with leaderOnly, a lost holder fails the job, and a holder's time limit gives rank 0's exit code", () => {
  const { lab } = startLab();
  lab.addWorker("n", { features: ["leaderOnly"] });
  const spec = { nodes: 2, leaderOnly: true, graceSeconds: 600 };
  const ranksOf = (id) => lab.job(id).placements.map(({ worker }) => lab.machines.get(worker));
  const limited = lab.submit({ ...spec, timeLimitSeconds: 10 });
  lab.pass(10);
  ranksOf(limited)[1].finish(limited, 143);
  lab.deliverFrames();
  ranksOf(limited)[0].finish(limited, 7);
  lab.deliverFrames();
  expect(lab.job(limited)).toMatchObject({ state: "failed", exitCode: 7, reason: { code: "time_limit" } });

  const lost = lab.submit(spec);
  const [leader, holder] = ranksOf(lost);
  holder.powerOff();
  lab.scheduler.call("loseWorker", { params: { name: holder.name } });
  leader.finish(lost, 0);
  lab.deliverFrames();
  expect(lab.job(lost)).toMatchObject({ state: "failed", reason: { code: "worker_lost" } });
});
