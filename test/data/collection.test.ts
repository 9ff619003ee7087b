// The collector at sizes and spans of time that only a virtual cluster reaches quickly.
import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";

const DAY = 24 * 3600;

function store(lab, name, text) {
  const sha256 = hash("sha256", text);
  const { path, tag } = lab.scheduler.call("putDatasetObject", { params: { name, sha256 }, bytes: text.length });
  lab.scheduler.files.set(path, text);
  lab.scheduler.tags.set(path, tag);
  return sha256;
}

/** Stores a root and four packs. Returns the request that finishes the push. */
function upload(lab, name, seed) {
  lab.scheduler.call("beginPush", { params: { name }, body: { bytes: 0 } });
  const packs = [0, 1, 2, 3].map((index) => store(lab, name, `${name} ${seed} ${index}`));
  const tree = store(lab, name, `{"pages":[]}\n${JSON.stringify(packs)}`);
  const request = { params: { name }, body: { tree, isShared: false } };
  return { ...request, found: { ...lab.scheduler.call("finishPush", request).check, files: 0, bytes: 0 } };
}

/** Returns how many alarms rang. */
async function ringAlarms(lab, most = Number.POSITIVE_INFINITY) {
  let alarms = 0;
  for (; alarms < most && lab.scheduler.alarmAtMs !== null; alarms++) {
    lab.pass(0.01);
    await new Promise(setImmediate);
  }
  return alarms;
}

const countedBytes = (lab) => lab.scheduler.call("getDataUsage").users[0].storedBytes;

test("a long collection takes several alarms, survives a restart, and keeps a tree that arrives meanwhile", async () => {
  const lab = new VirtualLab();
  const { files } = lab.scheduler;
  for (let seed = 0; seed < 120; seed++) lab.scheduler.call("finishPush", upload(lab, "kept", seed));
  for (let seed = 0; seed < 40; seed++) lab.scheduler.call("finishPush", upload(lab, "gone", seed));
  lab.scheduler.call("removeDataset", { params: { name: "gone" }, query: {} });
  await ringAlarms(lab, 1);
  lab.scheduler.hibernate();
  await ringAlarms(lab);
  expect(files.size).toBe(5 * 160);

  lab.pass(601);
  const [early, late] = ["early", "late"].map((name) => upload(lab, name, 0));
  await ringAlarms(lab, 1);
  lab.scheduler.call("finishPush", early);
  expect(await ringAlarms(lab)).toBeGreaterThan(1);
  // Objects have been deleted since its tree was checked.
  expect(() => lab.scheduler.call("finishPush", late)).toThrow("is being deleted; try again");
  expect(files.size).toBe(5 * 122);
  expect(countedBytes(lab)).toBe([...files.values()].join("").length);
});

test("an abandoned push sets no alarm, and its objects go at the first wake after a week", async () => {
  const lab = new VirtualLab();
  upload(lab, "d", 0);
  // Counted, but it never arrived.
  lab.scheduler.call("putDatasetObject", { params: { name: "d", sha256: "0".repeat(64) }, bytes: 1000 });
  for (const [days, objects] of [
    [6, 5],
    [2, 0],
  ]) {
    expect(lab.scheduler.alarmAtMs).toBeNull();
    lab.pass(days * DAY);
    lab.scheduler.call("getStats");
    await ringAlarms(lab);
    expect(lab.scheduler.files.size).toBe(objects);
  }
  expect(countedBytes(lab)).toBe(0);
});
