import fs from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { AttemptLog } from "../../../agent/logs/attempt-log.ts";
import { collapseRedraws } from "../../../agent/logs/redraws.ts";
import { LogShipper } from "../../../agent/logs/shipper.ts";
import { startLab } from "../../support/lab.ts";
import { scratchFor } from "../../support/scratch.ts";

test.for([
  ["a\rb\rc\n", "c\n"],
  ["dos\r\nlines\r\n", "dos\r\nlines\r\n"],
  ["10%\r20%\r", "20%\r"],
  ["\r█ 1\r██ 2\r\n", "██ 2\r\n"],
  ["Counting: 50% (1/2)\rCounting: 100% (2/2), done.\n", "Counting: 100% (2/2), done.\n"],
  ["\r:  0%|  | 0/2\r: 50%|█ | 1/2\r: 100%|██| 2/2\n", ": 100%|██| 2/2\n"],
  ["\r1/2 ━ 9s\b\b\b\r2/2 ━━ 0s - loss: 0.3\n", "2/2 ━━ 0s - loss: 0.3\n"],
  ["╸ 0.0/9 MB ?\r\x1b[2K━ 9/9 MB 3 MB/s\n", "\x1b[2K━ 9/9 MB 3 MB/s\n"],
  ["\r 10%\r    \rsh: 4: ls\r: not found\n", "sh: 4: ls\r: not found\n"],
  ["\rin 1\rin 2\x1b[A\rout 1\rout 2\n", "in 2\x1b[A\rout 2\n"],
  ["b 1\r\x1b[2K\x1b[1A\x1b[2Ka 2\nb 2\x1b[A\r\n", "\x1b[2K\x1b[1A\x1b[2Ka 2\nb 2\x1b[A\r\n"],
])("%j is stored as %j", ([output, stored]) => {
  expect(`${collapseRedraws(Buffer.from(output), true).settled}`).toBe(stored);
});

test.for([
  "setup.sh: 4: nvidia-smi\r: not found\n",
  "loading /data\r/train.csv\r\n",
  "42\r is not a number",
  "mv: cannot move 'a\r' to ‘b\r’: lr=1\r, seed=2\r, done\n",
  "找不到\r文件\n",
])("the message %j is stored whole", (output) => {
  expect(`${collapseRedraws(Buffer.from(output), true).settled}`).toBe(output);
});

test("a live reader sees a bar's latest frame, and the bar's earlier frames are not read again", () => {
  const output = Array.from({ length: 100 }, (_, percent) => `${percent}%`).join("\r");
  const { settled, unfinished, pendingBytes } = collapseRedraws(Buffer.from(output), false);
  expect([`${settled}`, `${unfinished}`, output.slice(-pendingBytes)]).toEqual(["", "99%", "\r98%\r99%"]);
});

const piece = fc
  .constantFrom("\r", "\r", "\r", "\n", "\r\n", "loss", "█", " ", ":", "7", "’", "\x1b[K", "\x1b[A", [0xff], [0xe2])
  .map((each) => Buffer.from(each));

test("collapsing gives the same wherever a read ends", () => {
  const property = fc.property(fc.array(piece, { maxLength: 25, size: "max" }), (pieces) => {
    const output = Buffer.concat(pieces);
    const whole = collapseRedraws(output, true).settled.toString("latin1");
    for (let end = 0; end < output.length; end++) {
      const { settled, pendingBytes } = collapseRedraws(output.subarray(0, end), false);
      const rest = collapseRedraws(output.subarray(end - pendingBytes), true).settled;
      expect(Buffer.concat([settled, rest]).toString("latin1")).toBe(whole);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("the stored log does not depend on how the output was written, or on restarts between writes", async (context) => {
  const scratch = scratchFor(context);
  const property = fc.property(
    fc.array(piece, { maxLength: 40 }),
    fc.integer({ min: 1, max: 9 }),
    async (pieces, writeBytes) => {
      const dir = fs.mkdtempSync(scratch.path("log"));
      const output = Buffer.concat(pieces);
      let log = new AttemptLog(dir);
      for (let offset = 0; offset < output.length; offset += writeBytes) {
        fs.appendFileSync(`${dir}/output`, output.subarray(offset, offset + writeBytes));
        if (offset % 2) log = new AttemptLog(dir);
        await log.catchUp();
      }
      await log.finish();
      expect(`${await log.read(0, 1000)}`).toBe(`${collapseRedraws(output, true).settled}`);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("past its cap a log keeps its start and its end, says what was dropped, and still shows the latest line", async (context) => {
  const scratch = scratchFor(context);
  const output = Array.from({ length: 300_000 }, (_, index) => `line ${index}\n`).join("");
  scratch.write("output", output);
  const log = new AttemptLog(scratch.dir, { headBytes: 100_000, tailBytes: 50_000 });
  await log.catchUp();
  expect(`${log.unfinished}`).toMatch(/log is full.*line 299999$/);
  await log.finish();
  const [head, dropped, tail] = `${await log.read(0, 1e7)}`.split(/\n\[labq: (\d+) bytes of output were dropped.*\]\n/);
  expect([output.startsWith(head), output.endsWith(tail), tail.slice(0, 5)]).toEqual([true, true, "line "]);
  expect(head.length + Number(dropped) + tail.length).toBe(output.length);
  expect(head.length + tail.length).toBeLessThan(500_000);
});

test("segments keep a lost worker's log readable from any offset, and go when the whole arrives", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("gpu");
  const job = await lab.until(await lab.submit({ command: "true" }), "running");
  const log = new AttemptLog(lab.dir);
  const shipper = new LogShipper(worker.client, worker.orders[0].ref, log);
  for (const line of ["one\n", "two\n", "three\n"]) {
    fs.appendFileSync(lab.path("output"), line);
    await log.catchUp();
    // As after an upload whose answer was lost: the next segment overlaps it.
    if (line === "three\n") lab.write("log.shipped", "4");
    await shipper.shipSegments();
  }
  await lab.call("loseWorker", { params: { name: "gpu" } });
  expect((await lab.job(job)).logState).toBe("partial");
  for (const offset of [0, 2, 4, 9, 14, 99]) {
    expect((await lab.request("GET", `/v1/jobs/${job.id}/logs?offset=${offset}`)).body).toBe(
      "one\ntwo\nthree\n".slice(offset),
    );
  }
  await log.finish();
  await shipper.shipWhole();
  const bucket = await lab.miniflare.getR2Bucket("FILES");
  await expect
    .poll(async () => (await bucket.list({ prefix: "default/logs/" })).objects.map(({ key }) => key.split("/").at(-1)))
    .toEqual(["whole"]);
});
