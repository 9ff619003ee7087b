import { hash, randomBytes } from "node:crypto";
import fs from "node:fs";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { onDisk, walk } from "../../src/node/trees/walk.ts";
import { CHUNK_BYTES } from "../../src/protocol/data/tree.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { contentsOf, pull, push, pushByHand, spiedOn } from "../data/support.ts";
import { startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";

const NAMES = ["a", "a.b", "a-", "A", "-rf", "new\nline", "caf\xc3\xa9", "caf\xe9", "\xff", " ", '"\\', "...", "%41"];
const paths = fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 3 });
const sizes = fc.oneof(
  { weight: 8, arbitrary: fc.constantFrom(0, 1, 7, 5000) },
  { weight: 1, arbitrary: fc.constantFrom(CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 2 * CHUNK_BYTES) },
);
const change = fc.record({
  kind: fc.constantFrom("file", "file", "executable", "folder", "link", "remove", "move"),
  path: paths,
  other: paths,
  size: sizes,
  fill: fc.constantFrom("x", "yz", "\0"),
});

function apply(root, { kind, path, other, size, fill }) {
  const at = (parts) => onDisk([root, ...parts].join("/"));
  for (let depth = 1; depth < path.length; depth++) {
    if (fs.lstatSync(at(path.slice(0, depth)), { throwIfNoEntry: false })?.isDirectory()) continue;
    fs.rmSync(at(path.slice(0, depth)), { force: true });
    fs.mkdirSync(at(path.slice(0, depth)));
  }
  fs.rmSync(at(path), { recursive: true, force: true });
  const moved = kind === "move" && [...walk(root)].find(({ stat }) => stat.isFile());
  if (moved) fs.renameSync(at([moved.path]), at(path));
  if (kind === "folder") fs.mkdirSync(at(path));
  if (kind === "link") fs.symlinkSync(onDisk(`../nowhere/${other.join("/")}`), at(path));
  if (kind === "file" || kind === "executable")
    fs.writeFileSync(at(path), Buffer.alloc(size, fill), { mode: kind === "file" ? 0o644 : 0o755 });
}

test("every version of a changing folder comes back as it was, into an empty folder or over another", async (context) => {
  const lab = await startLab(context);
  await lab.configure({ maxRequestsPerSecond: null });
  let runs = 0;
  const histories = fc.array(fc.array(change, { maxLength: 8 }), { minLength: 2, maxLength: 4 });
  const property = fc.asyncProperty(histories, async (history) => {
    const name = `run-${runs++}`;
    fs.mkdirSync(lab.path(`${name}/source`), { recursive: true });
    const versions = [];
    for (const changes of history) {
      for (const each of changes) apply(lab.path(`${name}/source`), each);
      const [contents, last] = [contentsOf(lab.path(`${name}/source`)), versions.at(-1)];
      const dataset = await push(lab, name, `${name}/source`);
      const isSame = JSON.stringify(contents) === JSON.stringify(last?.contents);
      expect(dataset.version).toBe((last?.dataset.version ?? 0) + (isSame ? 0 : 1));
      versions.push({ dataset, contents });
    }
    for (const [index, { dataset, contents }] of versions.entries()) {
      await pull(lab, dataset, `${name}/${index}`);
      expect(contentsOf(lab.path(`${name}/${index}`))).toEqual(contents);
      await pull(lab, dataset, `${name}/cache`, { isCache: true });
      expect(contentsOf(lab.path(`${name}/cache`))).toEqual(contents);
      expect(await pull(lab, dataset, `${name}/${index}`)).toBe(0);
    }
  });
  await fc.assert(property, { seed: 19, numRuns: 12 * Number(process.env.LABQ_TEST_DEPTH ?? 1) });
});

test("small files share objects, and only what has changed is read, sent or fetched", async (context) => {
  const lab = await startLab(context);
  for (let index = 0; index < 5000; index++) lab.write(`d/${index % 7}/${index}`, `${index}`.repeat(300));
  const large = randomBytes(9 * MIB);
  for (const name of ["d/large", "d/twin"]) lab.write(name, large);
  const first = await push(lab, "d", "d");
  expect([first.files, first.bytes - first.uploadedBytes]).toEqual([5002, large.length]);
  expect((await lab.bill()).r2Writes).toBeLessThan(8);

  const open = vi.spyOn(fs, "openSync");
  context.onTestFinished(() => open.mockRestore());
  const pushAndSeeReads = async () => {
    open.mockClear();
    const { version, uploadedBytes } = await push(lab, "d", "d");
    const read = open.mock.calls.map(([file]) => `${file}`).filter((file) => file.startsWith(lab.path("d/")));
    return { version, uploadedBytes, read: read.length };
  };
  expect(await pushAndSeeReads()).toEqual({ version: 1, uploadedBytes: 0, read: 0 });
  // The same size and the same mtime.
  const { atime, mtime } = fs.statSync(lab.path("d/0/7"));
  fs.writeFileSync(lab.path("d/0/7"), "8".repeat(299).concat("!"));
  fs.utimesSync(lab.path("d/0/7"), atime, mtime);
  expect(await pushAndSeeReads()).toEqual({ version: 2, uploadedBytes: 300, read: 1 });
  fs.renameSync(lab.path("d/3"), lab.path("d/renamed"));
  fs.renameSync(lab.path("d/large"), lab.path("d/0/large"));
  expect(await pushAndSeeReads()).toMatchObject({ version: 3, uploadedBytes: 0 });

  // Every other file gone: the reader's bytes lie in hundreds of pieces.
  for (const name of fs.readdirSync(lab.path("d/1")).filter((_, index) => index % 2))
    fs.rmSync(lab.path(`d/1/${name}`));
  const last = await push(lab, "d", "d");
  expect(await pull(lab, last, "copy")).toBe(last.bytes);
  expect(contentsOf(lab.path("copy"))).toEqual(contentsOf(lab.path("d")));
});

test("an interrupted push or pull goes on where it stopped", async (context) => {
  const lab = await startLab(context);
  lab.write("d/later", "x");
  lab.write("d/large", randomBytes(40 * MIB));
  // The second pack is refused, once the first is stored.
  let puts = 0;
  const client = spiedOn(lab.client, async (method) => {
    if (method !== "PUT" || ++puts === 1) return undefined;
    await eventually("the first pack", async () => (await lab.files()).length > 0);
    return Response.json({ error: { code: "forbidden", message: "interrupted" } }, { status: 403 });
  });
  await expect(push(lab, "d", "d", { client })).rejects.toThrow("interrupted");
  const dataset = await push(lab, "d", "d");
  expect(dataset.uploadedBytes).toBe(8 * MIB + 1);

  const stop = new AbortController();
  const onProgress = (done) => done >= 8 * MIB && stop.abort(new Error("stopped"));
  await expect(pull(lab, dataset, "copy", { signal: stop.signal, onProgress })).rejects.toThrow();
  expect(await pull(lab, dataset, "copy")).toBe(32 * MIB + 1);
  expect(contentsOf(lab.path("copy"))).toEqual(contentsOf(lab.path("d")));
});

test("a file that changes while it is read fails the push by name", async (context) => {
  const lab = await startLab(context);
  const file = lab.write("d/growing", randomBytes(12 * MIB));
  await expect(push(lab, "d", "d", { onProgress: () => fs.appendFileSync(file, "more") })).rejects.toThrow(
    "growing changed while it was being read",
  );
});

test("no manifest writes outside its folder, and no link there is followed", async (context) => {
  const lab = await startLab(context);
  fs.mkdirSync(lab.path("outside"));
  const empty = (path) => ["file", path, 0, 0, hash("sha256", "")];
  const link = ["link", "a", lab.path("outside")];
  const manifests = [
    [empty("../outside/x")],
    [empty(lab.path("outside/x"))],
    [["folder", ".."], empty("../x")],
    [link, empty("a/x")],
    [link, ["folder", "a"], empty("a/x")],
    [["folder", "a"], link, empty("a/x")],
    [empty("a\0b")],
    [empty("\u012e\u012e")],
    [["file", "a", 2 ** 40, 0, hash("sha256", "")]],
    [["device", "a"]],
  ];
  for (const [index, entries] of manifests.entries()) {
    const dataset = await pushByHand(lab.client, "bad", { entries });
    await expect(pull(lab, dataset, `to-${index}`)).rejects.toThrow("the stored folder is not valid");
  }
  fs.mkdirSync(lab.path("used"));
  fs.symlinkSync(lab.path("outside"), lab.path("used/a"));
  fs.symlinkSync(lab.path("outside/y"), lab.path("used/b"));
  await pull(
    lab,
    await pushByHand(lab.client, "good", { entries: [["folder", "a"], empty("a/x"), empty("b")] }),
    "used",
  );
  expect([lab.exists("used/a/x"), lab.exists("x"), fs.readdirSync(lab.path("outside"))]).toEqual([true, false, []]);
});
