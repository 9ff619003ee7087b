import { expect, test } from "vitest";
import { parseJobSpec } from "../../src/protocol/job-spec.ts";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { startLab } from "../support/lab.ts";

/** Ana's and Ben's cluster. Time passes only when a test says so, so a chore stays where its request left it. */
function labOfTwo() {
  const lab = new VirtualLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  const { scheduler } = lab;
  const onSet = (name, caller, body, queue = "ana") =>
    scheduler.call(name, { params: { queue, set: "s" }, body }, caller);
  return {
    lab,
    ana,
    ben,
    fill: (count, fields = () => ({})) =>
      Array.from({ length: count }, (_, index) => lab.enqueue({ jobSet: "s", ...fields(index) }, ana)),
    cancelSet: (caller, queue) => onSet("cancelJobSet", caller, undefined, queue),
    retrySet: (caller, queue) => onSet("retryJobSet", caller, { states: ["cancelled"] }, queue),
    counts: (queue) => onSet("getJobSet", undefined, undefined, queue).counts,
    onJob: (name, id, caller) => scheduler.call(name, { params: { id } }, caller),
    rowsIn: (table) => scheduler.database.prepare(`SELECT count(*) AS count FROM ${table}`).get().count,
  };
}

test("one person's pipeline and cancel do not wait for another's long cancel", () => {
  const { lab, ana, ben, fill, cancelSet, counts } = labOfTwo();
  lab.addWorker("one");
  const first = lab.submit({}, ben);
  const second = lab.submit({ after: [first] }, ben);
  for (let count = 0; count < 300; count++) lab.enqueue({ jobSet: "s", held: true }, ben);
  fill(4000, () => ({ held: true }));
  cancelSet(ana);
  cancelSet(ben, "ben");
  lab.scheduler.hibernate();
  lab.finish(first);
  lab.deliverFrames();
  expect(lab.job(second).state).toBe("running");
  expect(counts("ben").cancelled).toBe(300);
  expect(counts().queued).toBeGreaterThan(1000);
  lab.pass(1);
  expect(counts().cancelled).toBe(4000);
});

test("the children that somebody else gave a job do not use its owner's turns", () => {
  const { lab, ben, fill, counts, onJob } = labOfTwo();
  const [parent, first] = [lab.enqueue({}, ben), lab.enqueue({}, ben)];
  const children = [parent, first].map((id) => lab.enqueue({ after: [id] }, ben));
  fill(1000, () => ({ after: [parent] }));
  for (const id of [parent, first]) onJob("cancelJob", id, ben);
  expect(lab.states(children)).toEqual(["cancelled", "cancelled"]);
  expect(counts().queued).toBeGreaterThan(500);
  lab.scheduler.hibernate();
  lab.pass(1);
  expect(counts().cancelled).toBe(1000);
});

test.for(["ana", "an admin"])("a two-stage set that %s cancels and ana retries at once is queued whole", (who) => {
  const { lab, ana, fill, cancelSet, retrySet, counts, rowsIn } = labOfTwo();
  const parents = fill(300);
  fill(300, (index) => ({ after: [parents[index]] }));
  cancelSet(who === "ana" ? ana : undefined);
  retrySet(ana);
  lab.pass(1);
  expect(counts()).toMatchObject({ queued: 600, cancelled: 0 });
  expect([rowsIn("dependencies"), rowsIn("chores")]).toEqual([300, 0]);
});

test("a cancel gives its own reason to both stages, and has the last word over the requests before it", () => {
  const { lab, ana, fill, cancelSet, retrySet, counts, rowsIn } = labOfTwo();
  const parents = fill(300);
  const children = fill(300, (index) => ({ after: [parents[index]] }));
  cancelSet(ana);
  lab.pass(1);
  expect(lab.job(children[0]).reason.message).toBe("cancelled by ana");
  for (let round = 0; round < 20; round++) for (const request of [retrySet, retrySet, cancelSet]) request(ana);
  expect(rowsIn("chores")).toBe(2);
  lab.pass(1);
  expect(counts().cancelled).toBe(600);
});

test("a job that is retried singly is not cancelled by an earlier cancel of its set, or by its parent's old end", () => {
  const { lab, ana, fill, cancelSet, counts, onJob } = labOfTwo();
  const last = fill(500).at(-1);
  onJob("cancelJob", last, ana);
  cancelSet(ana);
  onJob("retryJob", last, ana);
  const parent = lab.enqueue({}, ana);
  const child = lab.enqueue({ after: [parent] }, ana);
  onJob("cancelJob", parent, ana);
  onJob("retryJob", parent, ana);
  lab.scheduler.hibernate();
  lab.pass(1);
  expect(lab.states([last, parent, child])).toEqual(["queued", "queued", "queued"]);
  expect(counts().cancelled).toBe(499);
  onJob("cancelJob", parent, ana);
  expect(lab.job(child).reason.code).toBe("dependency");
});

test("chores in the form that 0.1.0 stored are finished", () => {
  const { lab, fill, counts, rowsIn } = labOfTwo();
  const ids = fill(300);
  const range = { jobSetId: ids[0], owner: "ana", reachedId: 0, lastJobId: ids.at(-1) };
  const child = lab.enqueue({ after: [ids[0]] });
  const stored = [
    { kind: "cancel", reason: { code: "cancelled", message: "cancelled by ana" }, ...range },
    { kind: "retry", states: ["cancelled"], ...range, reachedId: ids[99] },
    { kind: "tellDependents", parent: { id: ids[0], state: "cancelled" }, lastJobId: child },
  ];
  const insert = lab.scheduler.database.prepare("INSERT INTO chores VALUES (?, ?)");
  for (const [index, chore] of stored.entries()) insert.run(index + 1, JSON.stringify({ ...chore, id: index + 1 }));
  lab.scheduler.hibernate();
  lab.call("getStats");
  lab.pass(1);
  expect(counts()).toMatchObject({ cancelled: 100, queued: 200 });
  expect([lab.job(child).state, rowsIn("chores")]).toEqual(["cancelled", 0]);
});

test("a step takes on fewer jobs when they are large, or wait for many", () => {
  const large = labOfTwo();
  large.fill(20, () => ({ command: "x".repeat(100_000) }));
  expect(large.cancelSet(large.ana).counts.cancelled).toBeLessThan(10);

  const { lab, ana, fill, cancelSet, retrySet, counts } = labOfTwo();
  const after = lab.submitMany(500, {});
  fill(20, () => ({ after }));
  cancelSet(ana);
  const { counts: atFirst, isRetrying } = retrySet(ana);
  expect([atFirst.queued < 5, isRetrying]).toEqual([true, true]);
  lab.pass(1);
  expect(counts().queued).toBe(20);
});

test("a retry, single or of a set, meets the queue's membership and removal", () => {
  const { lab, ana, fill, cancelSet, retrySet, counts, onJob } = labOfTwo();
  lab.putQueue("vision", { members: ["ana"] });
  const [id] = fill(300, () => ({ queue: "vision" }));
  cancelSet(ana, "vision");
  lab.pass(1);
  const { queued } = retrySet(ana, "vision").counts;
  lab.putQueue("vision", { members: [] });
  expect(counts("vision").queued).toBe(queued);
  cancelSet(ana, "vision");
  lab.pass(1);
  expect(() => onJob("retryJob", id, ana)).toThrow("ana is not a member of queue vision");
  expect(() => retrySet(ana, "vision")).toThrow("ana is not a member of queue vision");
  lab.call("removeQueue", { params: { queue: "vision" } });
  expect(() => onJob("retryJob", id)).toThrow("queue vision has been removed");
  expect(() => retrySet(undefined, "vision")).toThrow("queue vision has been removed");
});

test("a retry meets the time cap, the limit on pools, the secrets and the write budget", () => {
  const { lab, ana, fill, cancelSet, retrySet, onJob } = labOfTwo();
  lab.call("putSecret", { name: "KEY", sealed: "sealed" }, ana);
  const after = lab.submitMany(200, {});
  const specs = [{}, { timeLimitSeconds: 3600 }, { slotPool: "rare" }, { secrets: ["KEY"] }, { after }];
  const ids = fill(specs.length, (index) => specs[index]);
  cancelSet(ana);
  lab.putQueue("ana", { maxTimeLimitSeconds: 60 });
  lab.call("removeSecret", { params: { name: "KEY" } }, ana);
  for (let pool = 0; pool < 100; pool++) lab.enqueue({ slotPool: pool ? `p${pool}` : "batch" }, ana);
  lab.call("changeSettings", { body: { maxRowsWrittenPerDay: 5000 } });
  const refusedRetries = { count: 4, jobId: ids[1], message: expect.stringContaining("that queue ana allows") };
  for (let round = 0; round < 2; round++) expect(retrySet(ana).refusedRetries).toEqual(refusedRetries);
  expect(lab.job(ids[0])).toMatchObject({ state: "queued", spec: { timeLimitSeconds: 60 } });
  for (const [index, why] of ["that queue ana allows", "100 pools", "no secret KEY", "budget"].entries())
    expect(() => onJob("retryJob", ids[index + 1], ana)).toThrow(why);
});

test("the write budget counts the parents that have not ended, and keeps rows for them", () => {
  const { lab, ben, onJob } = labOfTwo();
  const after = lab.submitMany(100, {});
  lab.call("changeSettings", { body: { maxRowsWrittenPerDay: 20_000 } });
  const specs = Array(30).fill({ value: parseJobSpec({ command: "wait", after }) });
  lab.call("submitJobs", { specs }, ben);
  lab.pass(10);
  lab.scheduler.hibernate();
  expect(() => lab.call("submitJobs", { specs }, ben)).toThrow('30 jobs more, with 3000 ids in "after", would');
  for (const id of after) onJob("cancelJob", id);
  lab.pass(1);
  expect(lab.call("submitJobs", { specs }, ben).results).toHaveLength(30);
});

test("failing services stop short of the write budget, say so, and go on the next day", () => {
  const lab = new VirtualLab();
  lab.addWorker("one", { slots: 20 });
  const ids = lab.submitMany(20, { command: "sleep 0 1", type: "service", slotPool: "batch", cpus: 0.1 });
  lab.call("changeSettings", { body: { maxRowsWrittenPerDay: 2000 } });
  lab.pass(3600);
  const { attempt, reason } = lab.job(ids[0]);
  expect(reason.message).toContain("when the cluster's write budget starts again");
  expect(lab.call("getStats").rowsWrittenToday).toBeLessThan(1200);
  expect(lab.job(lab.submit({ cpus: 0.1 })).state).toBe("running");
  lab.pass(23 * 3600 + 60);
  expect(lab.job(ids[0]).attempt).toBeGreaterThan(attempt);
});

test("a wide fan-in is refused whole past the budget, and otherwise stored in parts, once", async (context) => {
  const lab = await startLab(context);
  const after = (await lab.submitMany(200, { command: "true" })).map(({ id }) => id);
  const jobs = Array.from({ length: 100 }, (_, index) => ({ command: "true", key: `${index}`, after }));
  const send = () => lab.request("POST", "/v1/jobs/batch", { body: { jobs: jobs.with(50, {}) } });
  const countJobs = async () => (await lab.call("getStats")).jobs;
  await lab.configure({ maxRowsWrittenPerDay: 50_000 });
  expect(await send()).toMatchObject({ status: 429, body: { error: { code: "limit_reached" } } });
  expect((await countJobs()).queued).toBe(200);

  await lab.configure({ maxRowsWrittenPerDay: 100_000 });
  const { results } = (await send()).body;
  expect(results.map((result) => "id" in result)).toEqual(jobs.map((_, index) => index !== 50));
  expect((await send()).body.results).toEqual(results);
  expect((await lab.job(results[99])).reason.message).toContain("waits for 200 of jobs");
  await lab.cancel({ id: after[7] });
  await expect.poll(countJobs).toMatchObject({ queued: 199, cancelled: 100 });
});

test("a batch that repeats the keys of large jobs is answered in full", async (context) => {
  const lab = await startLab(context);
  const keyed = (command) => (index) => ({ command, key: `${index}` });
  await lab.submitMany(60, keyed("x".repeat(100_000)));
  const results = await lab.submitMany(61, keyed("true"));
  expect(results.map(({ error }) => error?.code)).toEqual([...Array(60).fill("conflict"), undefined]);
});
