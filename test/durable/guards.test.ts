import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

const post = (lab, body, path = "/v1/jobs") => lab.request("POST", path, { body });

test("near the storage limit submits get 429, while running jobs report, and archiving makes room again", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one");
  const running = await lab.until(await lab.submit({ command: "true", key: "first" }), "running");
  await lab.submitMany(12, { command: "x".repeat(100_000), held: true, jobSet: "large" });
  await lab.configure({ storageLimitGb: 1 / 1024 });

  const refused = await post(lab, { command: "true" });
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "600"]);
  expect(refused.body.error).toEqual({ code: "limit_reached", message: expect.stringContaining("of its 1 MB") });
  expect((await post(lab, { command: "true", key: "first" })).status).toBe(200);
  worker.exit(worker.orders[0].ref);
  await lab.until(running, "succeeded");

  await lab.call("cancelJobSet", { params: { queue: "admin", set: "large" } });
  await lab.configure({ jobRetentionSeconds: 1 });
  await expect.poll(async () => (await post(lab, { command: "true" })).status).toBe(201);
});

const LARGE = { command: "true", held: true, jobSet: "large", env: { DATA: "é".repeat(10_000) } };

test("whoever fills the database is refused while others go on, until the jobs are archived", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const send = ({ token }, jobs) => lab.request("POST", "/v1/jobs/batch", { token, body: { jobs } });
  const fill = async () => {
    for (let batches = 0; ; batches++) {
      const answer = await send(ana, Array(50).fill(LARGE));
      if (answer.status !== 200) return { batches, ...answer };
    }
  };
  await lab.configure({ storageLimitGb: 10 / 1024 });
  await send(ana, [{ ...LARGE, key: "first" }]);
  const { batches, status, body } = await fill();
  expect([batches, status, body.error.code]).toEqual([7, 429, "limit_reached"]);
  expect(body.error.message).toMatch(/^the jobs of ana take 7 MB of the database's 10 MB.*archived, 90d after its end/);
  expect((await send(ben, Array(50).fill(LARGE))).status).toBe(200);
  await lab.evict();
  expect((await send(ana, [LARGE])).status).toBe(429);
  expect((await send(ana, [{ ...LARGE, key: "first" }])).status).toBe(200);

  for (const queue of ["ana", "ben"]) await lab.call("cancelJobSet", { params: { queue, set: "large" } });
  await lab.configure({ jobRetentionSeconds: 1 });
  await expect.poll(async () => (await lab.call("listJobs", { query: { limit: 1 } })).jobs).toEqual([]);
  expect((await fill()).batches).toBe(batches);
});

test("short logs count towards their owner's share, until the jobs are archived", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one", { cpus: 100 });
  const ana = await lab.person("ana");
  const send = () => lab.request("POST", "/v1/jobs", { token: ana.token, body: { command: "true", held: true } });
  await Array.fromAsync(ana.client.submitAll(Array(100).fill({ command: "true" })));
  await expect.poll(() => worker.orders.length).toBe(100);
  const exit = { exitCode: 0, failure: null, log: btoa("x".repeat(4000)) };
  for (const { ref } of worker.orders) worker.report({ type: "exited", ref, exit });
  await expect.poll(async () => (await lab.call("getStats")).jobs.succeeded).toBe(100);
  await lab.configure({ storageLimitGb: (await lab.call("getStats")).storageMiB / 0.85 / 1024 });
  await lab.evict();
  expect((await send()).body.error.message).toMatch(/^the jobs of ana take 6[\d.]+ KB/);
  await lab.configure({ jobRetentionSeconds: 1 });
  await expect.poll(async () => (await send()).status).toBe(201);
});

test("a database that was filled to 91% with nobody counting refuses only who filled it", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const send = ({ token }) => lab.request("POST", "/v1/jobs", { token, body: { command: "true" } });
  await Array.fromAsync(ana.client.submitAll(Array(20_001).fill({ command: "true", held: true })));
  await lab.configure({ storageLimitGb: (await lab.call("getStats")).storageMiB / 0.91 / 1024 });
  const statuses = [];
  for (const person of [ben, ana, ana, ben]) statuses.push((await send(person)).status);
  expect(statuses).toEqual([201, 503, 429, 201]);
});

test("submits stop short of a daily write budget by enough for every job to finish, through hibernation too", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one", { cpus: 2 });
  await lab.configure({ maxRowsWrittenPerDay: 1000 });
  const before = await lab.bill();
  expect((await post(lab, { jobs: Array(50).fill({ command: "true" }) }, "/v1/jobs/batch")).status).toBe(429);
  const jobs = await lab.submitMany(40, { command: "true", jobSet: "s" });
  let refused = await post(lab, { command: "true" });
  for (; refused.status === 201; refused = await post(lab, { command: "true" })) jobs.push(refused.body);
  expect(refused).toMatchObject({ status: 429, body: { error: { message: expect.stringContaining("00:00 UTC") } } });
  expect(Number(refused.headers.get("retry-after"))).toBeLessThanOrEqual(24 * 3600);

  await expect.poll(() => worker.orders.length).toBe(2);
  worker.mode = "finish";
  for (const { ref } of [...worker.orders]) worker.exit(ref);
  await expect.poll(async () => (await lab.call("getStats")).jobs.succeeded).toBe(jobs.length);
  // One more row, and then the saving of the count.
  const unsaved = await lab.bill();
  await lab.configure({});
  await expect.poll(async () => (await lab.bill()).rowsWritten).toBeGreaterThanOrEqual(unsaved.rowsWritten + 2);
  await lab.evict();
  const after = await lab.bill();
  const written = after.rowsWritten + after.alarms - before.rowsWritten - before.alarms;
  expect(written).toBeLessThan(1000);
  expect(Math.abs((await lab.call("getStats")).rowsWrittenToday - written)).toBeLessThan(10);
});

test("a token with too many sockets on one job gets 429, and no other job or token does", async (context) => {
  const lab = await startLab(context);
  const [job, other] = await lab.submitMany(2, { command: "true" });
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const sockets = [];
  const listener = { onOpen: (socket) => sockets.push(socket), onMessage() {}, onClose() {} };
  const watch = ({ client }, { id }) => client.connect("watchJob", { params: { id } }, listener);
  await Promise.all(Array.from({ length: 100 }, () => watch(ana, job)));
  await expect(watch(ana, job)).rejects.toMatchObject({ status: 429, message: expect.stringContaining("100 sockets") });
  await Promise.all([watch(ana, other), watch(ben, job)]);
  sockets[0].close(1000);
  await expect.poll(() => watch(ana, job).then(() => true)).toBe(true);
});

test("a token past its rate gets 429, and no other does", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  await lab.configure({ maxRequestsPerSecond: 1 });
  const ask = ({ token }) => lab.request("GET", "/v1/me", { token });
  const answers = await Promise.all(Array.from({ length: 100 }, () => ask(ana)));
  expect(answers.filter(({ status }) => status === 200).length).toBeGreaterThanOrEqual(10);
  const refused = answers.find(({ status }) => status === 429);
  expect([refused.body.error.code, refused.headers.get("retry-after")]).toEqual(["rate_limited", "1"]);
  expect((await ask(ben)).status).toBe(200);
  expect(await ana.client.call("getCaller")).toMatchObject({ name: "ana" });
});
