// What Cloudflare bills. These are counts, so they are the same on every machine.
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

async function billOf(lab, work) {
  const before = await lab.bill();
  await work();
  const after = await lab.bill();
  const bill = Object.fromEntries(Object.keys(after).map((meter) => [meter, after[meter] - before[meter]]));
  return { ...bill, rowsAndAlarms: bill.rowsWritten + bill.alarms };
}

/** The setting, and its line in the audit log. */
const ROWS_OF_A_SETTING = 2;

/** In one go, as a day's jobs would. */
async function expireAll(lab) {
  const newest = async () => (await lab.call("listJobs", { query: { limit: 1 } })).jobs[0];
  const finishedAtMs = Date.parse((await newest()).finishedAt);
  await expect.poll(Date.now).toBeGreaterThan(finishedAtMs + 1100);
  await lab.configure({ jobRetentionSeconds: 1 });
  await expect.poll(newest).toBeUndefined();
}

test("50 idle agents cost no row, alarm or request, and the object hibernates under them until a drain or a boost is due", async (context) => {
  const lab = await startLab(context);
  const workers = await Promise.all(Array.from({ length: 50 }, (_, index) => lab.addProtocolWorker(`w${index}`)));
  expect((await lab.inspect()).alarmAtMs).toBeNull();
  const at = new Date(Date.now() + 3_600_000).toISOString();
  await lab.call("planDrain", { params: { name: "w0" }, body: { at } });
  await lab.call("putQueue", { params: { queue: "thesis" }, body: { idleLimitSeconds: 10 } });
  await lab.call("boostQueue", { params: { queue: "thesis" }, body: { weight: 10, forSeconds: 7200 } });
  // Anything that could tell whether it sleeps would wake it, so this has to outwait the runtime's ten seconds.
  const idle = await billOf(lab, async () => {
    for (let second = 0; second < 15; second++) {
      await Promise.all([...workers.map((worker) => worker.ping()), new Promise((done) => setTimeout(done, 1000))]);
    }
  });
  expect(Object.values(idle).filter(Boolean)).toEqual([]);
  expect(await billOf(lab, () => lab.call("getStats"))).toMatchObject({ wakes: 1, rowsAndAlarms: 0 });
  expect(await lab.inspect()).toMatchObject({ sockets: 50, alarmAtMs: Date.parse(at) });
});

test("a job with a key, a long log and an output writes at most 20 rows and alarms from submit to deletion", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("one");
  await lab.call("putQueue", { params: { queue: "admin" }, body: {} });
  const bill = await billOf(lab, async () => {
    const job = await lab.submit({ command: "seq 5000; touch out", outputs: ["out"] });
    await lab.until(job, ({ logState, outputsState }) => logState === "complete" && outputsState === "complete");
    await expireAll(lab);
  });
  expect(bill.rowsAndAlarms - ROWS_OF_A_SETTING).toBeLessThanOrEqual(20);
  // The log, the output, its manifest and the archive; and one listing of each folder to delete it.
  expect(bill).toMatchObject({ r2Writes: 4, r2Lists: 2, r2Reads: 0 });
});

test("so does each job of a sweep, events included, though none shares a step with another", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one", { cpus: 1, mode: "manual" });
  const count = 100;
  const bill = await billOf(lab, async () => {
    await lab.submitMany(count, { command: "true", jobSet: "sweep", outputs: ["out"] });
    for (let job = 0; job < count; job++) {
      worker.send({ type: "accept", nonce: (await worker.take("offer")).nonce });
      const { ref } = (await worker.take("start")).order;
      worker.report({ type: "started", ref });
      worker.report({ type: "exited", ref, exit: { exitCode: 0, failure: null } });
      worker.report({ type: "logStored", ref });
      worker.report({ type: "outputsStored", ref, isPartial: false });
    }
    await lab.until({ id: worker.jobIds.at(-1) }, ({ outputsState }) => outputsState === "complete");
    await expireAll(lab);
  });
  expect(bill.rowsAndAlarms / count).toBeLessThanOrEqual(20);
});

test("no route, pass, wake or alarm reads more rows as history and the queue grow", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one", { mode: "finish" });
  // On a busy machine this test outlasts the silence after which a worker counts as gone.
  const pinging = setInterval(() => worker.ping(), 5000);
  context.onTestFinished(() => clearInterval(pinging));
  const drained = () => expect.poll(async () => (await lab.call("getStats")).queueDepth.batch).toBe(0);
  const grow = async (count) => {
    await lab.submitMany(count, (n) => ({ command: "true", jobSet: n % 2 ? "old" : undefined }));
    await lab.submitMany(count, { command: "true", slotPool: "none", jobSet: "dropped" });
    await lab.call("cancelJobSet", { params: { queue: "admin", set: "dropped" } });
    await expect.poll(async () => (await lab.call("getStats")).queueDepth.none).toBeUndefined();
    await lab.submitMany(count, { command: "true", slotPool: "service", jobSet: "waiting" });
    await lab.submitMany(250, { command: "true" });
    await drained();
  };
  const rowsReadByEach = async () => {
    const read = {};
    const measure = async (what, work) => (read[what] = (await billOf(lab, work)).rowsRead);
    await lab.until({ id: worker.jobIds.at(-1) }, "succeeded");
    await lab.evict();
    await measure("a wake", () => lab.call("getCaller"));
    await measure("a job's life", async () => {
      const { id } = await lab.submit({ command: "true" });
      await expect
        .poll(async () => worker.jobIds.at(-1) === id && !(await lab.call("listWorkers")).workers[0].jobs.length)
        .toBe(true);
    });
    const filters = [
      "",
      "state=queued",
      "state=running",
      "state=succeeded",
      "state=failed",
      "state=cancelled",
      "owner=admin",
      "owner=nobody",
      "queue=admin",
      "jobSet=old",
      "standalone=true",
    ];
    const paths = [
      ...filters.map((filter) => `/v1/jobs?limit=10&${filter}`),
      ...["", "/attempts", "/logs", "/outputs"].map((part) => `/v1/jobs/${worker.jobIds[0]}${part}`),
      ...[
        "stats",
        "queues",
        "workers",
        "job-sets",
        "history",
        "queues/admin/job-sets/old",
        "usage?since=2020-01-01T00:00:00Z",
      ].map((path) => `/v1/${path}`),
      "/metrics",
    ];
    for (const path of paths)
      await measure(path, async () => expect((await lab.request("GET", path)).status).toBe(200));
    return read;
  };
  await grow(100);
  const early = await rowsReadByEach();
  await grow(1500);
  const late = await rowsReadByEach();
  // A seek that finds a neighbouring row reads one more than a seek that finds none.
  expect(Object.entries(late).filter(([what, rows]) => rows > early[what] + 2)).toEqual([]);

  const stored = (await lab.inspect()).rows.jobs;
  const expiry = await billOf(lab, async () => {
    await lab.configure({ jobRetentionSeconds: 1 });
    await expect.poll(async () => (await lab.call("getStats")) && (await lab.inspect()).rows.jobs).toBe(1600);
  });
  expect(expiry.rowsRead / (stored - 1600)).toBeLessThan(15);
});
