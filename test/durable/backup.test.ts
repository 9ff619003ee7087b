import { describe, expect, onTestFinished, test } from "vitest";
import { MIGRATIONS } from "../../src/durable/storage/migrations.ts";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { InjectedFault, VirtualScheduler } from "../simulation/virtual-scheduler.ts";

const SIGNER = { cluster: "default", keyCheck: "same" };

/** `meanwhile` runs before each page. */
function backUp({ scheduler }, meanwhile = () => {}) {
  const header = { ...scheduler.call("beginBackup"), ...SIGNER };
  const params = { id: header.id };
  const pages = [];
  for (let cursor; cursor !== null; ) {
    meanwhile();
    const answer = scheduler.call("readBackupPage", { params, query: { cursor } });
    pages.push(answer.page);
    cursor = answer.cursor;
  }
  scheduler.call("endBackup", { params });
  return { header, pages };
}

function load(scheduler, { header, pages }, caller) {
  const { nextPage } = scheduler.call("beginRestore", { body: header }, caller);
  for (const body of pages.slice(nextPage)) scheduler.call("restorePage", { params: { id: header.id }, body }, caller);
}

function restore(scheduler, backup, { caller, signer = SIGNER } = {}) {
  load(scheduler, backup, caller);
  for (let missing; ; ) {
    const step = scheduler.call("finishRestore", { params: { id: backup.header.id }, signer, missing }, caller);
    if (step.warnings) return Object.fromEntries(step.warnings.map(({ code, message }) => [code, message]));
    missing = { ...step.lookFor, paths: step.lookFor.paths.filter((path) => !scheduler.files.has(path)) };
  }
}

/** The lab's machines dial a new deployment, which has the backup and none of what happened since. */
function moveTo(lab, backup) {
  const fresh = new VirtualScheduler(lab.time);
  const warnings = restore(fresh, backup);
  lab.scheduler.crash();
  lab.scheduler = fresh;
  return warnings;
}

function rowsOf({ database }, table) {
  return database
    .prepare(`SELECT * FROM ${table}`)
    .all()
    .map((row) => JSON.stringify(Object.values(row)))
    .sort();
}

const schemaOf = ({ database }) => database.prepare("SELECT name, sql FROM sqlite_master ORDER BY name").all();
const pagesOf = ({ pages }, table) => pages.filter((page) => page.table === table);

describe("a backup", () => {
  test.for([1, 2])("shows one moment, whatever changes while it is read (seed %i)", (seed) => {
    const lab = new VirtualLab(seed);
    const { scheduler, time } = lab;
    lab.addWorker("a");
    const spec = () => ({
      command: `sleep ${time.pick([0.01, 1])} ${time.pick([0, 1])}`,
      ...time.pick([{}, { jobSet: "s" }, { retries: 1 }, { held: true }, { key: time.randomId() }]),
    });
    const ids = lab.submitMany(1100, spec);
    const secret = () => ({ name: time.pick(["A", "B", "C"]), sealed: time.randomId() });
    const tokens = [];
    const changes = [
      () => ids.push(lab.submit({ ...spec(), afterAny: [time.pick(ids)] })),
      () => lab.call("cancelJob", { params: { id: time.pick(ids) } }),
      () => lab.call("putSecret", secret()),
      () => tokens.push(lab.caller(time.pick(["ana", "ben"]))),
      () => tokens.length > 0 && lab.call("revokeToken", { params: { id: tokens.shift().id } }),
      () => lab.pass(1),
      () => scheduler.hibernate(),
    ];
    const change = (count) => Array.from({ length: count }, () => time.pick(changes)());
    change(40);

    const schema = schemaOf(scheduler);
    const tables = schema.filter(({ name, sql }) => /^CREATE TABLE/.test(sql) && name !== "migrations");
    const before = Object.fromEntries(tables.map(({ name }) => [name, rowsOf(scheduler, name)]));
    const backup = backUp(lab, () => change(8));
    const savedRowsOf = (name) => pagesOf(backup, name).flatMap(({ rows }) => rows.map((row) => JSON.stringify(row)));
    expect(Object.fromEntries(tables.map(({ name }) => [name, savedRowsOf(name).sort()]))).toEqual(before);
    expect(rowsOf(scheduler, "jobs")).not.toEqual(before.jobs);
    expect(schemaOf(scheduler)).toEqual(schema);
  });

  test("has pages of about a megabyte, however large the jobs", () => {
    const lab = new VirtualLab();
    lab.submitMany(40, { command: "x".repeat(100_000) });
    const pages = pagesOf(backUp(lab), "jobs");
    expect(pages.flatMap(({ rows }) => rows)).toHaveLength(40);
    expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(1_300_000);
  });

  test("that is abandoned sets no alarm, and gives way to the next, to an upgrade or to time", () => {
    const lab = new VirtualLab();
    const { scheduler } = lab;
    const schema = schemaOf(scheduler);
    const read = ({ id }, cursor) => lab.call("readBackupPage", { params: { id }, query: { cursor } });
    const [first, second] = [lab.call("beginBackup"), lab.call("beginBackup")];
    expect(() => read(first)).toThrow("no longer open");
    for (const cursor of ["x", "[0,999,null]", "[0,0,[1,2,3,4]]"]) expect(() => read(second, cursor)).toThrow("cursor");
    for (let pages = 0; pages < 5; pages++) {
      read(second);
      lab.pass(25 * 60);
    }
    expect(scheduler.alarmAtMs).toBeNull();
    lab.pass(3600);
    lab.call("getStats");
    expect(schemaOf(scheduler)).toEqual(schema);

    const third = lab.call("beginBackup");
    MIGRATIONS.push(["ALTER TABLE usage DROP COLUMN hours"]);
    onTestFinished(() => MIGRATIONS.pop());
    scheduler.hibernate();
    expect(() => read(third)).toThrow("no longer open");
  });
});

describe("a restore", () => {
  test("starts no job again that was live at the backup, unless its worker still ran it", () => {
    const lab = new VirtualLab();
    const [a, b] = [lab.addWorker("a"), lab.addWorker("b")];
    const kinds = [{ preemptible: true }, { retries: 3 }, { type: "service" }];
    const on = (name, fields) => lab.submit({ ...fields, workers: [name], graceSeconds: 1 });
    const finishing = kinds.map((kind) => on("a", kind));
    const lost = kinds.map((kind) => on("b", kind));
    const going = on("a", { retries: 1 });
    const requeued = on("a", {});
    lab.scheduler.call("requeueJob", { params: { id: requeued }, body: {} });
    const starting = lab.enqueue({ workers: ["a"] });
    while (lab.job(starting).state !== "starting") lab.time.advance(1);
    const backup = backUp(lab);

    lab.pass(5);
    for (const id of [...finishing, requeued, starting]) lab.finish(id);
    b.powerOff();
    const spawned = lab.spawned.length;
    expect(moveTo(lab, backup).jobs_running).toContain("9 jobs, on a, b");
    lab.pass(7200);
    for (const id of [...finishing, ...lost, requeued, starting])
      expect(lab.job(id)).toMatchObject({ state: "failed", attempt: 1 });
    expect(lab.job(lost[0]).reason.message).toContain(`only "labq retry ${lost[0]}" starts it again`);
    expect(lab.spawned).toHaveLength(spawned);

    a.finish(going, 1);
    lab.call("retryJob", { params: { id: finishing[0] } });
    lab.pass(10);
    for (const id of [going, finishing[0]]) expect(lab.job(id)).toMatchObject({ state: "running", attempt: 2 });
  });

  test("gives out no id that the old cluster or an earlier restore of the same backup did, and keeps the cluster's id", () => {
    const lab = new VirtualLab();
    const clusterId = () => lab.scheduler.engine.step(({ stores }) => stores.clusterId);
    const original = clusterId();
    lab.submit();
    const backup = backUp(lab);
    const ids = lab.submitMany(50);
    for (let restores = 0; restores < 3; restores++) {
      moveTo(lab, backup);
      lab.scheduler.hibernate();
      ids.push(...lab.submitMany(50));
      lab.pass(1);
    }
    moveTo(lab, backUp(lab));
    ids.push(lab.submit());
    expect(ids).toEqual([...new Set(ids)].sort((one, other) => one - other));
    expect(clusterId()).toBe(original);
  });

  test("that is cut short anywhere says so, and goes on, or begins again with another backup", () => {
    const lab = new VirtualLab();
    const earlier = backUp(lab);
    const ids = lab.submitMany(3, { jobSet: "s" });
    const backup = backUp(lab);
    const fresh = new VirtualLab(2);
    const [admin, user] = [fresh.caller("zoe", "admin"), fresh.caller("yan")];
    const { scheduler } = fresh;
    load(scheduler, { ...earlier, pages: earlier.pages.slice(0, -1) }, admin);
    for (const caller of [undefined, admin, user, lab.joiner])
      expect(() => scheduler.call("getStats", {}, caller)).toThrow(/being restored .* "labq restore FILE"/);
    expect(() => scheduler.call("beginRestore", { body: backup.header }, user)).toThrow("being restored");
    expect(() => scheduler.call("finishRestore", { params: { id: earlier.header.id } })).toThrow("must come next");

    let stops = 0;
    for (let isDone = false; !isDone; stops++) {
      scheduler.writesUntilFault = stops;
      try {
        isDone = Boolean(restore(scheduler, backup, { caller: admin }));
      } catch (error) {
        if (!(error instanceof InjectedFault)) throw error;
        scheduler.crash();
        // The fault can come just after the last request has done its work.
        isDone = rowsOf(scheduler, "meta").some((row) => row.includes("lastRestore"));
      }
    }
    scheduler.writesUntilFault = null;
    expect(stops).toBeGreaterThan(20);
    expect(ids.map(fresh.job)).toEqual(ids.map(lab.job));
    expect(scheduler.call("getCaller", {}, user).name).toBe("yan");
    expect(schemaOf(scheduler)).toEqual(schemaOf(lab.scheduler));
  });

  test("migrates a backup of an earlier release, and refuses one of a later", () => {
    const lab = new VirtualLab();
    const id = lab.submit({ name: "before" });
    const backup = backUp(lab);
    const newer = { ...backup.header, schema: MIGRATIONS.length + 1 };
    expect(() => load(new VirtualScheduler(lab.time), { ...backup, header: newer })).toThrow("a newer labq");
    MIGRATIONS.push([
      "ALTER TABLE jobs ADD COLUMN colour TEXT NOT NULL DEFAULT 'red'",
      "UPDATE jobs SET spec = json_set(spec, '$.name', 'migrated')",
    ]);
    onTestFinished(() => MIGRATIONS.pop());
    moveTo(lab, backup);
    expect(lab.job(id).spec.name).toBe("migrated");
  });

  test("takes a backup's names and values as nothing but names and values", () => {
    const lab = new VirtualLab();
    const text = "'); DROP TABLE tokens; --";
    const id = lab.submit({ command: text, key: text });
    const backup = backUp(lab);
    const { header } = backup;
    const fresh = new VirtualLab(2);
    const before = schemaOf(fresh.scheduler);
    const [first, ...others] = header.tables;
    for (const odd of [{ name: text }, { columns: [text] }, { name: "migrations" }]) {
      const body = { ...header, tables: [{ ...first, ...odd }, ...others] };
      expect(() => fresh.call("beginRestore", { body })).toThrow("tables: are not those");
    }
    expect([schemaOf(fresh.scheduler), fresh.call("listJobs", { query: { limit: 1 } }).jobs]).toEqual([before, []]);

    fresh.call("beginRestore", { body: header });
    const send = (page) => () =>
      fresh.call("restorePage", { params: { id: header.id }, body: { ...backup.pages[0], ...page } });
    expect(send({ table: text })).toThrow("table: is not one");
    expect(send({ table: "scratch_kept_tokens" })).toThrow("table: is not one");
    expect(send({ table: "meta", rows: [["restore", "null"]] })).toThrow("does not fit");
    expect(send({ table: "meta", rows: [["one"]] })).toThrow("must have 2 values");
    expect(send({ number: 1 })).toThrow("page 0 must come next");
    restore(fresh.scheduler, backup);
    expect(fresh.job(id).spec).toMatchObject({ command: text, key: text });
  });

  test("keeps the workers that have joined, and looks for any number of files", () => {
    const lab = new VirtualLab();
    lab.addWorker("a");
    const fresh = new VirtualLab(2);
    fresh.addWorker("a");
    const hashes = Array.from({ length: 1200 }, (_, index) => `${index}`.padStart(64, "0"));
    for (const [index, sha256] of hashes.entries()) {
      lab.scheduler.call("putSnapshot", { params: { sha256 }, storedBytes: 1 });
      if (index % 3 > 0) fresh.scheduler.files.set(`code/admin/${sha256}`, "");
    }
    const warnings = restore(fresh.scheduler, backUp(lab));
    expect(warnings).toMatchObject({
      code_missing: expect.stringContaining("400 of the 1200"),
      workers_renamed: expect.stringContaining("a-old-"),
    });
    expect(rowsOf(fresh.scheduler, "snapshots")).toHaveLength(800);
    const id = fresh.submit();
    fresh.pass(10);
    expect([fresh.job(id).state, fresh.workerOf(id)]).toEqual(["running", "a"]);
  });
});
