import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const HOUR = 3600;
const params = { name: "m" };

function labWithDrain(body, before = () => {}) {
  const lab = new VirtualLab();
  lab.addWorker("m", { gpus: 2 });
  const earlier = before(lab);
  const at = new Date(lab.time.nowMs + 2 * HOUR * 1000).toISOString();
  lab.call("planDrain", { params, body: { at, ...body } });
  return { lab, at, earlier };
}

test("before a drain a worker takes only what ends in time, and afterwards it resumes by itself", () => {
  const { lab, at } = labWithDrain({ forSeconds: 600, reason: "new driver" });
  const [endless, long, short] = [undefined, 2 * HOUR, HOUR].map((timeLimitSeconds) =>
    lab.submit({ timeLimitSeconds }),
  );
  expect(lab.states([endless, long, short])).toEqual(["queued", "queued", "running"]);
  expect(lab.job(endless).reason.message).toMatch(
    /^m will be drained from .* until .* \(new driver\), .* no time limit$/,
  );
  expect(lab.spawned[0].order.prepareSeconds).toBeCloseTo(HOUR - 30, -1);
  lab.finish(short);
  lab.scheduler.crash();
  lab.pass(1.5 * HOUR);
  expect(lab.worker("m")).toMatchObject({ state: "online", plannedDrain: { at, reason: "new driver", by: "admin" } });
  const late = lab.submit({ timeLimitSeconds: HOUR });
  expect(lab.job(late).reason.message).toMatch(/within 30m, and this one may take 1h$/);
  lab.pass(0.5 * HOUR);
  expect(lab.job(late).reason.message).toMatch(/m could run it, but is draining until .* \(new driver\)/);
  lab.pass(600);
  expect(lab.states([endless, long, late])).toEqual(["running", "running", "running"]);
  expect(lab.worker("m").plannedDrain).toBeUndefined();
});

test("a job that may still run then is told, runs on, and none may be extended into the drain", () => {
  const { lab, earlier } = labWithDrain({ reason: "new driver" }, (lab) =>
    [{}, { timeLimitSeconds: 60 }].map((spec) => lab.submit(spec)),
  );
  const [endless, short] = earlier;
  expect(lab.job(endless).history).toMatchObject([
    { code: "drain_planned", message: expect.stringContaining("(new driver)") },
  ]);
  expect(lab.job(short).history).toBeUndefined();
  const extend = (timeLimitSeconds) => lab.call("changeJob", { params: { id: short }, body: { timeLimitSeconds } });
  expect(() => extend(3 * HOUR)).toThrow("which is drained from");
  expect(extend(HOUR).spec.timeLimitSeconds).toBe(HOUR);
  lab.pass(2 * HOUR + 1);
  expect([lab.worker("m").state, lab.job(endless).state]).toEqual(["draining", "running"]);
});

test("a job that could not start early enough reserves nothing, so shorter ones use the time", () => {
  const { lab } = labWithDrain({}, (lab) => lab.submit({ gpus: 1, timeLimitSeconds: HOUR }));
  lab.submit({ gpus: 2, timeLimitSeconds: 1.5 * HOUR });
  expect(lab.job(lab.submit({ gpus: 1, timeLimitSeconds: 1.5 * HOUR })).state).toBe("running");
});

test("a time that has passed is refused, and a drain without an end outlasts a planned one", () => {
  const { lab } = labWithDrain({ forSeconds: 60 });
  expect(() => lab.call("planDrain", { params, body: { at: "2001-01-01T00:00:00Z" } })).toThrow("has passed");
  lab.call("drainWorker", { params });
  lab.pass(2 * HOUR + 100);
  lab.machines.get("m").killAgent();
  lab.pass(1);
  expect(lab.worker("m")).toMatchObject({ state: "offline", isDrained: true, plannedDrain: undefined });
});

test("a boost goes back to the lasting settings, however it is repeated or partly overruled", () => {
  const lab = new VirtualLab();
  const queue = { queue: "thesis" };
  const boost = (body) => lab.call("boostQueue", { params: queue, body });
  expect(() => boost({ weight: 2, forSeconds: 1 })).toThrow("there is no queue thesis");
  lab.putQueue("thesis", { weight: 2, maxGpus: 1 });
  lab.addWorker("m", { gpus: 2 });
  const ids = lab.submitMany(2, { queue: "thesis", gpus: 1 });
  boost({ weight: 5, forSeconds: 10 });
  expect(boost({ weight: 10, maxGpus: null, forSeconds: 100 }).boost.before).toEqual({ weight: 2, maxGpus: 1 });
  expect(lab.states(ids)).toEqual(["running", "running"]);
  expect(lab.putQueue("thesis", { weight: 3 }).queue.boost.before).toEqual({ maxGpus: 1 });
  lab.scheduler.crash();
  lab.pass(100);
  expect(lab.call("getQueue", { params: queue })).toMatchObject({ weight: 3, maxGpus: 1, boost: undefined });
});

test("an idle cluster with a drain and a boost to come wakes only when each is due", () => {
  const { lab, at } = labWithDrain({ forSeconds: 600 });
  lab.putQueue("thesis", { idleLimitSeconds: 10 });
  lab.call("boostQueue", { params: { queue: "thesis" }, body: { weight: 10, forSeconds: 3 * HOUR } });
  const { steps } = lab.scheduler;
  lab.pass(2 * HOUR - 10);
  expect([lab.scheduler.steps, lab.scheduler.alarmAtMs]).toEqual([steps, Date.parse(at)]);
  lab.scheduler.hibernate();
  lab.pass(2 * HOUR);
  expect([lab.scheduler.steps, lab.scheduler.alarmAtMs]).toEqual([steps + 3, null]);
});

test("changing a queue that has gone does not bring it back, and a worker that has returned is not declared lost", () => {
  const lab = new VirtualLab();
  expect(() => lab.call("changeQueue", { params: { queue: "gone" }, body: { weight: 2 } })).toThrow("no queue gone");
  const machine = lab.addWorker("m", { gpus: 8 });
  lab.addWorker("other", { gpus: 4 });
  const id = lab.submit({ gpus: 8 });
  machine.killAgent();
  lab.pass(1);
  expect(lab.call("getStats").gpus).toEqual({ total: 4, allocated: 0 });
  expect(lab.call("getQueue", { params: { queue: "admin" } })).toMatchObject({ gpus: 8, share: 0 });
  const { offlineSince } = lab.worker("m");
  machine.startAgent();
  lab.pass(1);
  expect(() => lab.call("loseWorker", { params, query: { offlineSince } })).toThrow("has been in contact since");
  expect(lab.job(id).state).toBe("running");
});
