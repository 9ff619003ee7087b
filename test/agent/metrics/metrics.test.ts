import fs from "node:fs";
import { expect, test } from "vitest";
import { LogShipper } from "../../../agent/logs/shipper.ts";
import { AttemptMetrics } from "../../../agent/metrics/attempt-metrics.ts";
import { USAGE } from "../../bad-input/sample-frames.ts";
import { startLab } from "../../support/lab.ts";
import { eventually } from "../../support/scratch.ts";

const report = (json) => `echo "${json.replaceAll('"', '\\"')}" >> "$LABQ_METRICS"`;
const seriesOf = async ({ client }, { id }, query = {}) =>
  `${Buffer.from(await client.readMetrics({ params: { id }, query }))}`;
const storedSeries = async (lab) => (await lab.files()).filter((file) => JSON.stringify(file).includes("/metrics/"));

test("a running job's metrics are fresh at each look, through an agent's restart, and cost no row", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const many = `seq 100000 | sed 's/.*/{"step": &, "loss": NaN}/' >> "$LABQ_METRICS"`;
  const job = await lab.until(await lab.submit({ command: "sleep 999" }), "running");
  await lab.run(["exec", `${job.id}`, "--", "sh", "-c", `${many}; echo bad >> "$LABQ_METRICS"`]);
  const before = await lab.bill();
  const series = await seriesOf(lab, job);
  expect(series.split("\n")).toHaveLength(100_001);
  expect(await lab.job(job)).toMatchObject({ metrics: { step: 100_000, loss: null }, metricsSkippedLines: 1 });
  expect(await lab.bill()).toMatchObject({ rowsWritten: before.rowsWritten, r2Writes: before.r2Writes });

  await agent.kill();
  const [file] = fs.globSync(lab.path("agent-cpu/metrics/*"));
  fs.appendFileSync(file, '{"loss": 0.5}\n');
  await lab.addAgent("cpu");
  const metrics = { step: 100_000, loss: 0.5 };
  // A listing may still share the answer from before the restart.
  await expect.poll(async () => (await lab.call("listJobs", { query: {} })).jobs).toMatchObject([{ metrics }]);
  expect(JSON.parse((await lab.run(["export"])).stdout)).toMatchObject({ metrics });

  await lab.cancel(job);
  expect(await lab.until(job, "cancelled")).toMatchObject({ metrics, metricsSkippedLines: 1 });
  await eventually("the file to go", () => !fs.existsSync(file));
  expect((await lab.run(["metrics", `${job.id}`])).stdout === `${series}{"loss": 0.5}\n`).toBe(true);
  expect((await lab.run(["show", `${job.id}`])).stdout).toMatch(
    /Metrics +step=100000\n +loss=0.5\nWarning +1 bad line/,
  );
});

test("metrics add no written row and one R2 write, and a job without them adds neither", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const billOf = async (command) => {
    const before = await lab.bill();
    const job = await lab.submit({ command: `until [ -e ${lab.path("go")} ]; do sleep 0.01; done; ${command}` });
    await lab.until(job, "running");
    lab.write("go");
    await lab.until(job, "succeeded");
    await eventually("the agent to forget it", () => fs.readdirSync(lab.path("agent-cpu/metrics")).length === 0);
    fs.rmSync(lab.path("go"));
    const after = await lab.bill();
    return { rows: after.rowsWritten - before.rowsWritten, r2Writes: after.r2Writes - before.r2Writes };
  };
  await billOf("true");
  const plain = await billOf("true");
  expect(plain.r2Writes).toBe(0);
  expect(await billOf(report('{"loss": 1}'))).toEqual({ rows: plain.rows, r2Writes: 1 });
});

test("the series goes on across attempts and a resume, with the log's rights and retention", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const command = `${report('{"at": "$LABQ_JOB_ID.$LABQ_ATTEMPT", "in$LABQ_ATTEMPT": 1}')}; touch $LABQ_CHECKPOINT_DIR/w; false`;
  const first = await lab.until(await ana.client.submit({ command }), "failed");
  const retry = async () => lab.until(await ana.client.call("retryJob", { params: { id: first.id } }), "failed");
  expect((await retry()).metrics).toEqual({ at: `${first.id}.2`, in1: 1, in2: 1 });
  const second = await ana.client.call("rerunJob", { params: { id: first.id }, body: { resume: first.id } });
  await lab.until(second, "failed");
  await retry();
  expect((await seriesOf(ana, second)).match(/\d+\.\d/g)).toEqual([`${first.id}.1`, `${first.id}.2`, `${second.id}.1`]);
  expect((await seriesOf(ana, first, { attempt: 2 })).match(/\d+\.\d/g)).toEqual([`${first.id}.2`]);
  await expect(seriesOf(ben, first)).rejects.toThrow("belongs to ana");

  await expect.poll(() => storedSeries(lab)).toHaveLength(4);
  const finishedAtMs = Date.parse((await lab.job(first)).finishedAt);
  await expect.poll(Date.now).toBeGreaterThan(finishedAtMs + 1100);
  await lab.configure({ logRetentionSeconds: 1 });
  await expect.poll(() => storedSeries(lab)).toEqual([]);
  expect([await seriesOf(ana, second), (await lab.job(second)).metrics.at]).toEqual(["", `${second.id}.1`]);
});

test("a gang has rank 0's metrics, and a set is ranked as a whole", async (context) => {
  const lab = await startLab(context);
  await Promise.all([lab.addAgent("one"), lab.addAgent("two")]);
  const gang = await lab.submit({ command: report('{"rank": $LABQ_NODE_RANK}'), nodes: 2 });
  expect((await lab.until(gang, "succeeded")).metrics).toEqual({ rank: 0 });
  expect(await seriesOf(lab, gang)).toBe('{"rank": 0}\n');

  const losses = ["9", "NaN", '"10"', "0.123456789"];
  const specOf = (index) => ({
    command: report(`{"loss": ${losses[index]}, "lr": "\\u001b"}`),
    jobSet: "grid",
    labels: { lr: index },
  });
  for (const job of await lab.submitMany(losses.length, specOf)) await lab.until(job, "succeeded");
  const ranked = async (...args) => (await lab.run(["ls", "--job-set", "grid", "--sort", ...args])).stdout;
  expect((await ranked("loss", "--limit", "2")).replace(/^\w+ +/gm, "")).toBe(
    [
      "STATE      lr  loss      metric_lr\n",
      "succeeded  3   0.123457  \\u001b\n",
      "succeeded  0   9         \\u001b\n",
    ].join(""),
  );
  expect(JSON.parse(await ranked("-loss", "--json")).jobs.map(({ metrics }) => metrics.loss)).toEqual([
    "10",
    9,
    0.123456789,
    null,
  ]);
  expect((await lab.run(["ls", "--job-set", "grid", "--sort", "los"])).stderr).toContain("they have loss, lr");
});

test("a lost worker leaves its segments, and the values that rode on its last report", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("gpu");
  const job = await lab.until(await lab.submit({ command: "true" }), "running");
  const { ref } = worker.orders[0];
  const metrics = new AttemptMetrics(lab.dir, lab.path("source"));
  const shipper = new LogShipper(worker.client, ref, metrics, "series");
  const lines = Array.from({ length: 12 }, (_, step) => `{"step": ${step}}\n`);
  for (const line of lines) {
    fs.appendFileSync(lab.path("source"), line);
    await metrics.catchUp();
    await shipper.shipSegments();
  }
  worker.send({ type: "usage", seq: 99, ref, usage: USAGE, metrics: metrics.summary() });
  await lab.until(job, ({ metrics }) => metrics.step === 11);
  await lab.call("loseWorker", { params: { name: "gpu" } });
  expect(await lab.job(job)).toMatchObject({ state: "failed", metrics: { step: 11 } });
  expect([await seriesOf(lab, job), `${await lab.logSoFar(job)}`]).toEqual([lines.join(""), ""]);
});

test.skipIf(process.getuid() !== 0)(
  "under --run-as a job can write its file, and cannot replace it",
  async (context) => {
    const lab = await startLab(context);
    fs.chmodSync(lab.dir, 0o755);
    await lab.addAgent("cpu", { args: ["--run-as", "nobody"] });
    const job = await lab.submit({ command: `! rm -f "$LABQ_METRICS" && ${report('{"user": "$(id -un)"}')}` });
    expect((await lab.until(job, "succeeded")).metrics).toEqual({ user: "nobody" });
  },
);
