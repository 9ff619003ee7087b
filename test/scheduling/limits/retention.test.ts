import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const DAY = 24 * 3600;
const HASH = "a".repeat(64);

/** Lets time pass with nobody there, then wakes the cluster and lets expiry run its course. */
async function returnAfter(lab, seconds) {
  lab.pass(seconds);
  lab.call("getStats");
  do {
    lab.deliverFrames();
    await new Promise(setImmediate);
  } while (lab.scheduler.engine.step(({ deadlines }) => deadlines.isExpiryWanted));
}

function archived({ scheduler }) {
  const files = [...scheduler.files].filter(([path]) => path.startsWith("history/")).sort();
  return files.flatMap(([, text]) =>
    text
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  );
}

function cancelled(lab, fields) {
  const id = lab.submit(fields);
  lab.call("cancelJob", { params: { id } });
  return id;
}

const countOf = (lab, table) => lab.scheduler.database.prepare(`SELECT count(*) AS n FROM ${table}`).get().n;
const configure = (lab, body) => lab.call("changeSettings", { body });
const upload = (lab) => lab.call("putSnapshot", { params: { sha256: HASH }, storedBytes: 1 });

function filesIn({ scheduler }, folder) {
  return [...scheduler.files.keys()].filter((path) => path.startsWith(folder)).length;
}

test("a finished job is kept 90 days, then archived, and its key is free; an unfinished one stays", async () => {
  const lab = new VirtualLab();
  const old = cancelled(lab, { key: "k" });
  const waiting = lab.submit();
  await returnAfter(lab, 89 * DAY);
  expect(lab.submit({ key: "k" })).toBe(old);

  lab.pass(5 * DAY);
  expect(lab.scheduler.alarmAtMs).toBeNull();
  await returnAfter(lab, 0);
  expect(() => lab.job(old)).toThrow(/labq export/);
  expect(archived(lab)).toMatchObject([{ id: old, state: "cancelled", spec: { key: "k" } }]);
  expect(lab.job(waiting).state).toBe("queued");
  expect(lab.submit({ key: "k" })).toBeGreaterThan(waiting);
  expect(lab.scheduler.alarmAtMs).toBeNull();
});

test("jobs that ended in one moment all go, in batches, with their set and its events, and no id comes again", async () => {
  const lab = new VirtualLab();
  configure(lab, { jobRetentionSeconds: 1 });
  const ids = lab.submitMany(900, { jobSet: "sweep" });
  lab.call("cancelJobSet", { params: { queue: "admin", set: "sweep" } });
  await returnAfter(lab, 2);
  expect(
    archived(lab)
      .map(({ id }) => id)
      .sort((a, b) => a - b),
  ).toEqual(ids);
  expect(["jobs", "job_sets", "event_pages"].map((table) => countOf(lab, table))).toEqual([0, 0, 0]);
  lab.scheduler.hibernate();
  expect(lab.submit()).toBeGreaterThan(ids.at(-1));
});

test("a job set that lives on loses its old events, and the rest keep their numbers", async () => {
  const lab = new VirtualLab();
  for (let job = 0; job < 100; job++) cancelled(lab, { jobSet: "nightly" });
  lab.pass(60 * DAY);
  const latest = cancelled(lab, { jobSet: "nightly" });
  await returnAfter(lab, 40 * DAY);
  const { events, lastSeq } = lab.call("listEvents", {
    params: { queue: "admin", set: "nightly" },
    query: { after: 0 },
  });
  expect(events.length).toBeLessThanOrEqual(52);
  expect([lastSeq, events.at(-1)]).toMatchObject([202, { seq: 202, jobId: latest, state: "cancelled" }]);
});

test("a job that is retried while it is being archived stays, and keeps its new attempt's files", async () => {
  const lab = new VirtualLab();
  lab.addWorker("one");
  configure(lab, { jobRetentionSeconds: 100 });
  const id = lab.submit({ command: "sleep 1 1" });
  lab.pass(200);
  lab.scheduler.files.set(`logs/${id}/1-old/0/whole`, "").set(`logs/${id}/2-new/0/segments/1`, "");
  lab.call("getStats");
  lab.call("retryJob", { params: { id } });
  await returnAfter(lab, 0);
  expect(lab.job(id)).toMatchObject({ state: "running", attempt: 2 });
  expect([...lab.scheduler.files.keys()].filter((path) => path.startsWith("logs/"))).toEqual([
    `logs/${id}/2-new/0/segments/1`,
  ]);

  await returnAfter(lab, 200);
  expect(archived(lab)[0]).toMatchObject({ id, attempt: 2, earlierAttempts: [{ attempt: 1, exitCode: 1 }] });
  expect(countOf(lab, "earlier_attempts")).toBe(0);
});

test("a snapshot stays while it is used or a job waits for it, and a job whose code has gone cannot be retried", async () => {
  const lab = new VirtualLab();
  configure(lab, { jobRetentionSeconds: null });
  upload(lab);
  lab.scheduler.files.set(`code/admin/${HASH}`, "");
  lab.pass(3600);
  const id = lab.submit({ code: HASH });
  configure(lab, { snapshotRetentionSeconds: 60 });
  await returnAfter(lab, 1);
  await returnAfter(lab, 200 * DAY);
  expect(filesIn(lab, "code/")).toBe(1);

  lab.call("cancelJob", { params: { id } });
  await returnAfter(lab, 100);
  expect([filesIn(lab, "code/"), countOf(lab, "snapshots")]).toEqual([0, 0]);
  expect(() => lab.call("retryJob", { params: { id } })).toThrow(/code of job \d+ has expired/);
  expect(() => lab.call("rerunJob", { params: { id }, body: {} })).toThrow(/has expired; send it again/);
  upload(lab);
  expect(lab.call("retryJob", { params: { id } }).state).toBe("queued");
});

test("a snapshot cannot be used or uploaded while its file is being deleted", async () => {
  const lab = new VirtualLab();
  upload(lab);
  lab.pass(100 * DAY);
  lab.call("getStats");
  expect(() => lab.submit({ code: HASH })).toThrow(/upload it first/);
  expect(() => upload(lab)).toThrow(/try again/);
  await returnAfter(lab, 0);
  upload(lab);
  expect(lab.job(lab.submit({ code: HASH })).state).toBe("queued");
});

test("the archiving of a failed parent does not let its child run", async () => {
  const lab = new VirtualLab();
  const parent = cancelled(lab);
  lab.pass(50 * DAY);
  const child = lab.submit({ after: [parent] });
  await returnAfter(lab, 50 * DAY);
  expect(() => lab.call("retryJob", { params: { id: child } })).toThrow(/has been archived/);
});

test("files expire from their job's end, and stay expired when it is retried", async () => {
  const lab = new VirtualLab();
  lab.addWorker("one");
  configure(lab, { outputRetentionSeconds: 100 });
  const statesOf = (id) =>
    lab.call("listAttempts", { params: { id } }).attempts.map(({ outputsState }) => outputsState);
  const id = lab.submit({ outputs: ["out"], retries: 1 });
  lab.finish(id, 1);
  lab.pass(5);
  cancelled(lab, { held: true });
  await returnAfter(lab, 200);
  expect(statesOf(id)).not.toContain("expired");

  lab.finish(id, 1);
  await returnAfter(lab, 200);
  lab.call("retryJob", { params: { id } });
  expect(statesOf(id)).toEqual(["expired", "expired", "pending"]);
});

test("large jobs are archived a few at a time, and expiry leaves the budget that waiting jobs need", async () => {
  const lab = new VirtualLab();
  for (let job = 0; job < 50; job++) cancelled(lab, { command: "x".repeat(100_000) });
  lab.submitMany(100);
  configure(lab, { maxRowsWrittenPerDay: 1000, jobRetentionSeconds: 1 });
  await returnAfter(lab, 10);
  expect(archived(lab)).toEqual([]);
  configure(lab, { maxRowsWrittenPerDay: 10_000 });
  await returnAfter(lab, 0);
  expect([archived(lab).length, filesIn(lab, "history/")]).toEqual([50, 3]);
});
