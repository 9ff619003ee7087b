// Whose datasets are, how much room they get, and when their bytes go.
import { hash, randomBytes } from "node:crypto";
import fs from "node:fs";
import { expect, test } from "vitest";
import { MIB } from "../../src/protocol/limits.ts";
import { startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";
import { contentsOf, pull, push, pushByHand, putObject, spiedOn } from "./support.ts";

const remove = (client, name, version) => client.call("removeDataset", { params: { name }, query: { version } });
const storedBy = async (client) => (await client.call("getDataUsage")).users[0].storedBytes;

test("a shared version gives away its own bytes and no others, and nobody else can change it", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  for (const name of ["a", "b-secret", "c"]) lab.write(`d/${name}`, `<${name}>`);
  await push(lab, "d", "d", ana);
  const submit = (source) => ben.client.submit({ command: "true", inputs: { in: source } });
  await expect(submit("data:d")).rejects.toThrow("inputs: the dataset d belongs to ana, and is not shared");
  fs.rmSync(lab.path("d/b-secret"));
  expect(await push(lab, "d", "d", { ...ana, isShared: true })).toMatchObject({ version: 2, uploadedBytes: 0 });
  lab.write("d/draft", "private again");
  await push(lab, "d", "d", ana);

  expect((await submit("data:d")).inputs).toEqual({ in: "data:d@2" });
  await expect(submit("data:d@1")).rejects.toMatchObject({ status: 403 });
  await expect(submit("data:d@4")).rejects.toMatchObject({ status: 400 });
  await expect(push(lab, "d", "d", ben)).rejects.toThrow("belongs to ana");
  await expect(remove(ben.client, "d", 2)).rejects.toMatchObject({ status: 403 });
  expect((await lab.run(["data", "ls"], ben)).stdout).toMatch(
    /PUSHED\nd@2 +ana +shared +2 +6 B .*\n\nPERSON.*\nben +0 B +25 GB\n$/,
  );
  expect((await lab.run(["data", "ls"])).stdout).toMatch(/d@1 .*d@2 .*d@3 .*\nana +\d/s);

  const { ticket: token } = await ben.client.call("getDataset", { params: { name: "d" }, query: {} });
  const read = (path) => lab.request("GET", `/v1/tree/pages/${path}`, { token });
  expect((await read("0/content?ranges=0-5")).body).toBe("<a><c>");
  for (const path of ["0/content?ranges=0-6", "0/content?ranges=3-1", "0/content"])
    expect((await read(path)).status).toBe(400);
  expect((await read("1")).status).toBe(404);

  // The page names Ana's pack, but Ben's trees are made of Ben's objects.
  const [[pack]] = JSON.parse((await read("0")).body.split("\n")[0]);
  const entries = [["file", "x", 10, 0, hash("sha256", "<b-secret>")]];
  const extents = [[pack, 3, 10]];
  await expect(pushByHand(ben.client, "mine", { extents, entries, packs: [pack] })).rejects.toMatchObject({
    status: 409,
  });
  const mine = await pushByHand(ben.client, "mine", { extents, entries });
  await expect(pull(lab, mine, "copy", ben)).rejects.toMatchObject({ status: 404 });
  await ben.client.call("beginPush", { params: { name: "mine" }, body: { bytes: 0 } });
  await expect(putObject(ben.client, "mine", "other bytes", pack)).rejects.toMatchObject({ status: 400 });
});

test("a push over its owner's limit is refused before it begins, whatever size it gives", async (context) => {
  const lab = await startLab(context);
  const ana = await lab.person("ana");
  await lab.run(["settings", "--data-limit", "3MB"]);
  lab.write("d/a", randomBytes(2 * MIB));
  await push(lab, "d", "d", ana);
  lab.write("d/b", "a small change fits, though a second copy would not");
  expect((await push(lab, "d", "d", ana)).version).toBe(2);

  lab.write("e/a", randomBytes(2 * MIB));
  const objects = await lab.files();
  await expect(push(lab, "e", "e", ana)).rejects.toThrow(
    /^ana stores 2 MB, and 2 MB more would pass the limit of 3 MB/,
  );
  await ana.client.call("beginPush", { params: { name: "e" }, body: { bytes: 1 } });
  await expect(putObject(ana.client, "e", randomBytes(2 * MIB))).rejects.toMatchObject({ status: 413 });
  expect(await lab.files()).toEqual(objects);

  await remove(ana.client, "d");
  expect((await push(lab, "e", "e", ana)).version).toBe(1);
  await lab.run(["user", "set", "ana", "--data-limit", "1GB"]);
  expect((await push(lab, "d", "d", ana)).version).toBe(3);

  await lab.configure({ maxRowsWrittenPerDay: 100 });
  const begin = () => lab.request("POST", "/v1/datasets/f/push", { body: { bytes: 1 } });
  await eventually("the write budget", async () => (await begin()).status === 429);
});

test("bytes go once no version and no unfinished job names them, and then no alarm is left", async (context) => {
  const lab = await startLab(context);
  lab.write("d/a", randomBytes(MIB));
  await push(lab, "d", "d");
  const job = await lab.submit({ command: "true", inputs: { in: "data:d" } });
  lab.write("d/a", randomBytes(MIB));
  await push(lab, "d", "d");
  lab.write("d/b", "b");
  const third = await push(lab, "d", "d");
  await remove(lab.client, "d", 1);
  await remove(lab.client, "d", 2);
  // Each version stored a root, a page and a pack. The third uses the second's pack, and the job the first's.
  await eventually("the second's root and page to go", async () => (await lab.files()).length === 7);
  await lab.evict();
  await lab.cancel(job);
  await eventually("the first to go", async () => (await lab.files()).length === 4);
  await pull(lab, third, "copy");
  expect(contentsOf(lab.path("copy"))).toEqual(contentsOf(lab.path("d")));
  await expect(lab.call("retryJob", { params: { id: job.id } })).rejects.toThrow(/data:d@1 of job .* been removed/);

  await remove(lab.client, "d");
  await eventually("the count", async () => (await storedBy(lab.client)) === 0);
  await eventually("no alarm", async () => (await lab.inspect()).alarmAtMs === null);
  expect(await lab.files()).toEqual([]);
});

test("a collection spares a push's uploads, and a push whose base is deleted under it sends the rest", async (context) => {
  const lab = await startLab(context);
  lab.write("d/old", randomBytes(1000));
  await push(lab, "d", "d");
  lab.write("d/new", randomBytes(50));
  let finishes = 0;
  const client = spiedOn(lab.client, async (_, path) => {
    if (!path.endsWith("/versions") || ++finishes > 1) return;
    await remove(lab.client, "d", 1);
    await eventually("only the push's own objects", async () => (await lab.files()).length === 3);
  });
  const dataset = await push(lab, "d", "d", { client });
  expect(dataset.version).toBe(2);
  await pull(lab, dataset, "copy");
  expect(contentsOf(lab.path("copy"))).toEqual(contentsOf(lab.path("d")));
  await eventually("the first try's objects to go", async () => (await lab.files()).length === 3);
});
