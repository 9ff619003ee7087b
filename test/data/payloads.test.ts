import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";

const DAY = 24 * 3600;

function keep(lab, name) {
  const text = `{"pages":[]}\n["${name}"]`;
  const [params, tree] = [{ name }, hash("sha256", text)];
  lab.call("beginPayload", { params, body: { bytes: 0 } });
  const { path, tag } = lab.call("putPayloadObject", { params: { name, sha256: tree }, bytes: text.length });
  lab.scheduler.files.set(path, text);
  lab.scheduler.tags.set(path, tag);
  const request = { params, body: { tree } };
  const passed = lab.call("keepPayload", request).check;
  // Each twice, as when an answer is lost.
  for (const _ of [1, 2]) lab.call("keepPayload", { ...request, passed });
  const release = () => [1, 2].map(() => lab.call("releasePayload", { params }));
  return { inputs: { arguments: `tree:${tree}` }, release };
}

async function objectsAfter(lab, seconds) {
  lab.pass(seconds);
  lab.call("getStats");
  for (let turns = 0; turns < 10; turns++) {
    lab.pass(0.01);
    await new Promise(setImmediate);
  }
  return [...lab.scheduler.files.keys()].filter((path) => path.startsWith("trees/")).length;
}

test("a payload is its owner's alone, is no dataset, and goes with the last of its jobs", async () => {
  const lab = new VirtualLab();
  const { inputs, release } = keep(lab, "a");
  const ids = [lab.submit({ inputs }), lab.submit({ inputs })];
  expect(() => lab.submit({ inputs }, lab.caller("other", "admin"))).toThrow("other keeps no tree");
  expect(lab.call("listDatasets", { query: { limit: 10 } }).datasets).toEqual([]);
  release();
  for (const id of ids) {
    expect(await objectsAfter(lab, 2 * DAY)).toBe(1);
    lab.call("cancelJob", { params: { id } });
  }
  expect(await objectsAfter(lab, 1)).toBe(0);
  expect(() => lab.submit({ inputs })).toThrow("a payload goes once its jobs have ended");
});

test("a payload that is never released lapses in a day, unless a job has it", async () => {
  const lab = new VirtualLab();
  keep(lab, "forgotten");
  const id = lab.submit({ inputs: keep(lab, "used").inputs });
  expect(await objectsAfter(lab, DAY / 2)).toBe(2);
  expect(await objectsAfter(lab, DAY)).toBe(1);
  lab.call("cancelJob", { params: { id } });
  expect(await objectsAfter(lab, 1)).toBe(0);
});
