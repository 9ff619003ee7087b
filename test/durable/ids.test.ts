import fs from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { setImmediate as settle } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { ID_NOTE_PATH } from "../../src/durable/engine/id-note.ts";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { startLab } from "../support/lab.ts";
import { scratchFor } from "../support/scratch.ts";

/** Submits as the Scheduler does, once the note has been read, and lets R2 answer afterwards. */
async function submit(lab, fields) {
  await lab.scheduler.engine.checkIds();
  const id = lab.submit(fields);
  await settle();
  return id;
}

async function pass(lab, seconds) {
  for (let second = 0; second < seconds; second++) {
    lab.pass(1);
    await settle();
  }
}

/** Returns the way back to this moment, as point-in-time recovery has it. */
function bookmark(lab, context) {
  const scratch = scratchFor(context);
  lab.scheduler.database.exec(`VACUUM INTO '${scratch.path("then")}'`);
  let restores = 0;
  return () => {
    const copy = scratch.path(`copy-${restores++}`);
    fs.copyFileSync(scratch.path("then"), copy);
    lab.scheduler.restore(new DatabaseSync(copy));
  };
}

function breakR2(lab) {
  const fail = () => {
    throw new Error("R2 is down");
  };
  const { files } = lab.scheduler;
  const spies = [
    vi.spyOn(files, "get").mockImplementation(fail),
    vi.spyOn(files, "set").mockImplementation(fail),
    vi.spyOn(console, "error").mockImplementation(() => {}),
  ];
  return () => {
    for (const spy of spies) spy.mockRestore();
  };
}

test("ids count up by one through pauses and crashes, even ones that come before the note is written", async () => {
  const lab = new VirtualLab();
  const ids = [await submit(lab), await submit(lab)];
  lab.scheduler.crash();
  ids.push(await submit(lab));
  await pass(lab, 20);
  lab.scheduler.hibernate();
  lab.pass(86_400);
  expect([...ids, await submit(lab)]).toEqual([1, 2, 3, 4]);
});

test("a cluster that 0.1.0 made goes on from its last id, and keeps its shared folders", async () => {
  const lab = new VirtualLab();
  lab.submit();
  lab.scheduler.database.exec(`UPDATE jobs SET id = 86400123; DELETE FROM meta WHERE key = 'clusterId';
    INSERT INTO meta VALUES ('idEpochMs', '0')`);
  lab.scheduler.crash();
  expect(await submit(lab)).toBe(86_400_124);
  expect(lab.scheduler.engine.step(({ stores }) => stores.clusterId)).toBeUndefined();
});

test("a restored database gives out no id again, however often it is restored, and has what it forgot stopped", async (context) => {
  const lab = new VirtualLab();
  const machine = lab.addWorker("a", { slots: 1 });
  const goBack = bookmark(lab, context);
  // Only the first of these is noted before the restore.
  let last = Math.max(await submit(lab, { graceSeconds: 1 }), ...lab.submitMany(500, { graceSeconds: 1 }));
  for (let round = 0; round < 3; round++) {
    goBack();
    const id = await submit(lab, { graceSeconds: 1 });
    expect(id).toBeGreaterThan(last);
    await pass(lab, 10);
    expect([...machine.running].map(({ order }) => order.ref.jobId)).toEqual([id]);
    lab.scheduler.hibernate();
    last = await submit(lab);
    expect(last).toBe(id + 1);
  }
});

test("a wake writes the note that a crash prevented", async (context) => {
  const lab = new VirtualLab();
  await submit(lab);
  const goBack = bookmark(lab, context);
  const forgotten = await submit(lab);
  lab.scheduler.crash();
  lab.call("getStats");
  await pass(lab, 2);
  goBack();
  expect(await submit(lab)).toBeGreaterThan(forgotten);
});

test("the first submit after a wake is noted at once, even if the note was behind", async (context) => {
  const lab = new VirtualLab();
  await submit(lab);
  await submit(lab);
  lab.scheduler.crash();
  const goBack = bookmark(lab, context);
  const forgotten = await submit(lab);
  goBack();
  expect(await submit(lab)).toBeGreaterThan(forgotten);
});

test("steady submits write the note once in five seconds, and then the cluster sleeps", async () => {
  const lab = new VirtualLab();
  const writes = vi.spyOn(lab.scheduler.files, "set");
  for (let count = 0; count < 1200; count++) await submit(lab);
  await pass(lab, 6);
  expect(writes.mock.calls.length).toBeLessThanOrEqual(60 / 5 + 4);
  expect(lab.scheduler.files.get(ID_NOTE_PATH)).toBe("1200");
  const { steps } = lab.scheduler;
  await pass(lab, 100);
  expect(lab.scheduler).toMatchObject({ steps, alarmAtMs: null });
});

test("without R2, submits go on and the cluster still sleeps; once it is back, a restore is noticed", async (context) => {
  const lab = new VirtualLab();
  const goBack = bookmark(lab, context);
  await submit(lab);
  lab.submitMany(9);
  await pass(lab, 6);
  goBack();
  const mend = breakR2(lab);
  for (let count = 0; count < 12; count++) await submit(lab);
  await pass(lab, 20);
  const { steps } = lab.scheduler;
  await pass(lab, 100);
  expect(lab.scheduler.steps).toBe(steps);
  mend();
  lab.call("getStats");
  await settle();
  expect(await submit(lab)).toBeGreaterThan(1000);
});

test("a shared folder and a worker that outlive their deployment give its checkpoints to no new job 1", async (context) => {
  const lab = await startLab(context);
  fs.mkdirSync(lab.path("nfs"));
  const trainOnBoth = async () => {
    const agents = await Promise.all([
      lab.addAgent("shared", { args: ["--shared-dir", lab.path("nfs")] }),
      lab.addAgent("local"),
    ]);
    const command = "cd $LABQ_CHECKPOINT_DIR; echo $LABQ_JOB_ID >> weights; cat weights; false";
    const jobs = await lab.submitMany(2, (index) => ({ command, workers: [index ? "local" : "shared"] }));
    const logs = await Promise.all(jobs.map((job) => lab.log(job)));
    await Promise.all(agents.map((agent) => agent.kill()));
    return logs;
  };
  expect(await trainOnBoth()).toEqual(["1\n", "2\n"]);
  await lab.stopScheduler();
  for (const gone of ["scheduler", "agent-shared/identity.json", "agent-local/identity.json"])
    fs.rmSync(lab.path(gone), { recursive: true });
  await lab.startScheduler();
  expect(await trainOnBoth()).toEqual(["1\n", "2\n"]);
  expect(fs.globSync(lab.path("{nfs,agent-local}/checkpoints/*/weights"))).toHaveLength(4);
});
