// What one person repeats is charged to that person.
import { expect, test } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { startLab } from "../support/lab.ts";

function labWith(settings) {
  const lab = new VirtualLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  lab.call("changeSettings", { body: settings });
  return { lab, ana, ben, call: (...args) => lab.scheduler.call(...args) };
}

/** How often the work succeeds before it is refused with this message. */
function countUntilRefused(work, message) {
  let count = 0;
  expect(() => {
    for (; count < 5000; count++) work(count);
  }).toThrow(message);
  return count;
}

test.for(["putSecret", "putSnapshot", "holdJob", "changeJob", "cancelJobSet", "submitJob"])(
  "whoever repeats %s is refused for the day, and leaves rows for the others",
  (name) => {
    const { lab, ana, ben, call } = labWith({ maxRowsWrittenPerDay: 1000 });
    const id = lab.submit({}, ana);
    lab.submit({ jobSet: "s" }, ana);
    const params = { id, sha256: "0".repeat(64), queue: "ana", set: "s" };
    const input = { params, body: { priority: 1 }, name: "KEY", sealed: "sealed", storedBytes: 1 };
    const repeat = () => (name === "submitJob" ? lab.submit({}, ana) : call(name, input, ana));
    expect(countUntilRefused(repeat, "ana has used")).toBeGreaterThan(30);
    lab.pass(10);
    lab.scheduler.hibernate();
    expect(repeat).toThrow("too little for other people");
    lab.submit({}, ben);
    call("putSecret", input, ben);
    expect(call("cancelJob", input, ana).state).toBe("cancelled");
    lab.pass(24 * 3600);
    call("putSecret", input, ana);
  },
);

test("whoever has submitted their whole part can still hold a job and cancel a set", () => {
  const { lab, ana, call } = labWith({ maxRowsWrittenPerDay: 2000 });
  const id = lab.submit({}, ana);
  countUntilRefused(() => lab.submit({ jobSet: "s" }, ana), "ana has used");
  expect(call("holdJob", { params: { id } }, ana).spec.held).toBe(true);
  expect(call("cancelJobSet", { params: { queue: "ana", set: "s" } }, ana).counts.cancelled).toBeGreaterThan(50);
});

test("the rate limit counts a page by its jobs, their size, and the rows that it passes over", () => {
  const { lab, call } = labWith({});
  lab.submitMany(20, { command: "x".repeat(100_000) });
  const ids = lab.submitMany(500, {});
  lab.call("changeSettings", { body: { maxRequestsPerSecond: 20 } });
  const pagesOf = (query) => {
    const reader = lab.caller("reader");
    return countUntilRefused(() => call("listJobs", { query }, reader), "counts as several");
  };
  expect(pagesOf({ limit: 10 })).toBe(200);
  expect(pagesOf({ limit: 500 })).toBeLessThan(20);
  expect(pagesOf({ limit: 20, cursor: `${ids[0]}` })).toBeLessThan(20);
  expect(pagesOf({ limit: 1, standalone: false })).toBeLessThan(40);
});

test("one person cannot use up everybody's sign-ins", () => {
  const { lab, ana, ben, call } = labWith({});
  const signIn = (caller, id) => call("createSession", { code: { id, expiresAtMs: lab.time.nowMs + 600_000 } }, caller);
  expect(countUntilRefused((count) => signIn(ana, `${count}`), "ana has signed in too often")).toBe(500);
  signIn(ben, "ben's");
  lab.pass(601);
  signIn(ana, "later");
});

test("listings of the GPUs share one reading of each worker", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one", { gpus: 1, mode: "manual" });
  const [{ id }] = (await lab.call("listWorkers")).workers[0].gpus;
  const answer = async (usedMiB) => {
    const { requestId } = await worker.take("sample");
    const card = { id, usedMiB, utilizationPercent: 0, temperatureCelsius: 30, powerWatts: 50, byHand: [] };
    worker.send({ type: "readings", requestId, cards: [card] });
  };
  const used = async () => (await lab.call("listGpus")).gpus[0].usedMiB;
  const [, ...listings] = await Promise.all([answer(1), used(), used(), used()]);
  expect(listings).toEqual([1, 1, 1]);
  await Promise.all([answer(2), expect.poll(used).toBe(2)]);
});

test("a batch whose later parts pass the rate limit is slowed, and stored whole", async (context) => {
  const lab = await startLab(context);
  const after = (await lab.submitMany(1000, { command: "true" })).map(({ id }) => id);
  const { token } = await lab.person("ana");
  await lab.configure({ maxRequestsPerSecond: 10 });
  const { body } = await lab.request("POST", "/v1/jobs/batch", {
    token,
    body: { jobs: Array(24).fill({ command: "true", after }) },
  });
  expect(body.results.filter(({ id }) => id)).toHaveLength(24);
});

test("a worker that reports one missing path after another is stored once, and in time for hibernation", () => {
  const { lab } = labWith({ maxRowsWrittenPerDay: 100_000 });
  lab.addWorker("one");
  const { id, connectionId, condition } = lab.scheduler.engine.step(
    ({ scheduling }) => scheduling.findWorker("one").record,
  );
  const lacks = Array.from({ length: 100 }, (_, index) => `path:/data/${index}`);
  const rowsBefore = lab.call("getStats").rowsWrittenToday;
  for (let count = 1; count <= lacks.length; count++) {
    const report = { type: "condition", seq: 1000 + count, condition: { ...condition, lacks: lacks.slice(0, count) } };
    lab.scheduler.engine.receive({ id: connectionId, workerId: id }, [report]);
  }
  lab.pass(9);
  lab.scheduler.hibernate();
  expect(lab.call("getStats").rowsWrittenToday - rowsBefore).toBeLessThan(5);
  expect(lab.job(lab.submit({ requirePaths: ["/data/99"] })).reason.message).toContain("/data/99");
});
