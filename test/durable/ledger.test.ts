import { expect, test } from "vitest";
import { listJobs } from "../../cli/slurm/reports/jobs.ts";
import { ApiError } from "../../src/protocol/errors.ts";
import { FEATURES } from "../../src/protocol/features.ts";
import { hasEnded } from "../../src/protocol/job-states.ts";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { InjectedFault } from "../simulation/virtual-scheduler.ts";
import { startLab } from "../support/lab.ts";
import { measurePolling } from "../support/polling.ts";
import { arraySpecs, createBundle, slurmSpec } from "../support/slurm-specs.ts";

const BUNDLE = "0".repeat(64);

function startVirtualLab(seed) {
  const lab = new VirtualLab(seed);
  for (const name of ["one", "two"]) lab.addWorker(name, { cpus: 2, features: FEATURES });
  lab.call("createBundle", { id: BUNDLE, storedBytes: 1 });
  const client = { call: async (name, input) => JSON.parse(JSON.stringify(lab.scheduler.call(name, input))) };
  return { lab, list: async (selection) => (await listJobs(client, selection)).jobs };
}

function pagesOf(lab) {
  return lab.scheduler.database.prepare("SELECT length(record) AS size FROM ledger").all();
}

test.for([1, 2])("the ledger agrees with the jobs' rows, whatever happens to them (seed %i)", async (seed) => {
  const { lab, list } = startVirtualLab(seed);
  const { pick, between, chance } = lab.time;
  const ids = [];
  const note = "x".repeat(1024);
  const someId = () => pick(ids) ?? 1;
  const fields = () => ({
    command: `sleep ${pick([1, 5, 60])} ${pick([0, 0, 3])}`,
    ...pick([{}, { held: true }, { retries: 1 }, { nodes: 2 }, { afterAny: [someId()] }, { after: [someId()] }]),
    // Large enough to be abridged, and to fill pages.
    slurm: chance(0.7) ? { comment: note, wckey: note, constraint: note, account: note, qos: `${between(0, 1)}` } : {},
  });
  const onJob = (name, body) => () => lab.call(name, { params: { id: someId() }, body: body?.() });
  const submit = () => ids.push(lab.submit(slurmSpec(BUNDLE, fields())));
  const events = [
    ...[submit, submit, submit, submit, () => lab.submit({ command: "sleep 1" })],
    () => arraySpecs(BUNDLE, 3, fields()).map((spec) => ids.push(lab.enqueue(spec))),
    ...["cancelJob", "cancelJob", "holdJob", "releaseJob", "retryJob"].map((name) => onJob(name)),
    onJob("requeueJob", () => ({ held: chance(0.5) })),
    onJob("changeJob", () => pick([{ name: "renamed" }, { priority: 5 }, { timeLimitSeconds: 600, mayShorten: true }])),
    () => lab.pass(between(0, 60)),
    () => lab.scheduler.hibernate(),
    () => {
      lab.scheduler.writesUntilFault = pick([0, 1, 2]);
      try {
        lab.enqueue(slurmSpec(BUNDLE));
      } finally {
        lab.scheduler.writesUntilFault = null;
      }
    },
  ];
  lab.call("changeSettings", { body: { jobRetentionSeconds: 300 } });
  let pagesMax = 0;
  for (let turn = 1; turn <= 400; turn++) {
    try {
      pick(events)();
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof InjectedFault)) throw error;
    }
    // An object does not hibernate while its expiry waits for R2.
    await new Promise(setImmediate);
    if (turn % 20 > 0) continue;
    pagesMax = Math.max(pagesMax, pagesOf(lab).length);
    const now = await list({});
    const stored = lab.scheduler.call("listJobs", { query: { limit: 1000 } }).jobs;
    expect(now.map(briefOfListed)).toEqual(
      stored
        .filter(({ spec }) => spec.slurm)
        .reverse()
        .map(briefOfView),
    );
    const unfinished = now.filter(({ state }) => !hasEnded(state));
    expect(await list({ endedWithinSeconds: 0 })).toEqual(unfinished);
    const recent = now.filter(({ finishedAtMs = Infinity, nowMs }) => finishedAtMs >= nowMs - 100_000);
    expect(await list({ endedWithinSeconds: 100 })).toEqual(recent);
    const asked = [someId(), someId(), someId()];
    const named = now.filter(({ id, arrayId }) => asked.includes(id) || asked.includes(arrayId));
    expect(await list({ ids: asked })).toEqual(named);
  }
  expect(pagesMax).toBeGreaterThan(2);

  for (const { id } of await list({ endedWithinSeconds: 0 })) lab.call("cancelJob", { params: { id } });
  await expect
    .poll(
      () => {
        lab.pass(600);
        lab.call("getStats");
        return pagesOf(lab);
      },
      { interval: 1 },
    )
    .toEqual([]);
});

function briefOfListed({ id, state, name, priority, timeLimitSeconds, finishedAtMs, index, qos, exitCode, reason }) {
  const brief = { id, state, name, priority, timeLimitSeconds, finishedAtMs, index, qos };
  return { ...brief, exitCode: state === "failed" && exitCode, isHeld: state === "queued" && reason === "held" };
}

function briefOfView({ id, state, spec, finishedAt, exitCode }) {
  const { name, priority, timeLimitSeconds = null, slurm, held = false } = spec;
  const finishedAtMs = finishedAt === null ? undefined : Date.parse(finishedAt);
  const brief = {
    id,
    state,
    name,
    priority,
    timeLimitSeconds,
    finishedAtMs,
    index: slurm.array?.index,
    qos: slurm.qos,
  };
  return { ...brief, exitCode: state === "failed" && exitCode, isHeld: state === "queued" && held };
}

test("pages whose jobs grow are split, and a listing of many goes on where it ended", async () => {
  const { lab, list } = startVirtualLab(1);
  const ids = arraySpecs(BUNDLE, 600, { held: true }).map((spec) => lab.enqueue(spec));
  // Each control character takes six in JSON.
  const name = "\u0001".repeat(256);
  for (const id of ids) lab.scheduler.call("changeJob", { params: { id }, body: { name } });
  expect(pagesOf(lab).length).toBeGreaterThan(2);
  expect(Math.max(...pagesOf(lab).map(({ size }) => size))).toBeLessThanOrEqual(400_000);
  for (let at = 0; at < 200; at++) {
    const slurm = { comment: name.repeat(4), wckey: name.repeat(4), qos: `${at}` };
    ids.push(lab.enqueue(slurmSpec(BUNDLE, { held: true, slurm })));
  }
  lab.scheduler.hibernate();
  for (const selection of [{}, { ids }, { ids: [ids[0], ...ids.slice(600)] }]) {
    expect(lab.scheduler.call("listSlurmJobs", { query: { ids: selection.ids?.join() } }).cursor).not.toBeNull();
    expect((await list(selection)).map(({ id }) => id)).toEqual(ids);
  }
});

test("polling reads a row for hundreds of jobs, and none for history", async (context) => {
  const rows = await measurePolling(context, { tasks: 600, singles: 100, history: 500 });
  for (const { first, again } of Object.values(rows)) {
    expect(first).toBeLessThanOrEqual(40);
    expect(again).toBeLessThanOrEqual(10);
  }
});

test("the ledger adds a row written at a job's submit and one at its end, and none for other jobs", async (context) => {
  const lab = await startLab(context);
  const bundle = await createBundle(lab.client);
  await lab.addProtocolWorker("one", { mode: "finish" }, { features: FEATURES });
  const rowsWrittenBy = async (spec) => {
    const before = await lab.bill();
    await lab.until(await lab.submit(spec), "succeeded");
    return (await lab.bill()).rowsWritten - before.rowsWritten;
  };
  await rowsWrittenBy({ command: "true" });
  expect((await lab.inspect()).rows.ledger).toBe(0);
  await rowsWrittenBy(slurmSpec(bundle));
  expect((await rowsWrittenBy(slurmSpec(bundle))) - (await rowsWrittenBy({ command: "true" }))).toBe(2);
});
