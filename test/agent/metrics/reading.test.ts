import { execFileSync } from "node:child_process";
import fs from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { saveSecrets } from "../../../agent/logs/masker.ts";
import { AttemptMetrics } from "../../../agent/metrics/attempt-metrics.ts";
import { saveLaunchContext } from "../../../agent/prepare/launch-context.ts";
import { continuing, LastValues, metricsSummary } from "../../../src/protocol/metrics.ts";
import { scratchFor } from "../../support/scratch.ts";

function attemptIn(dir, bytesMax) {
  fs.mkdirSync(dir, { recursive: true });
  const source = `${dir}/source`;
  const open = () => new AttemptMetrics(dir, source, bytesMax);
  const finish = async (metrics = open()) => {
    await metrics.finish();
    return { ...metrics.summary(), series: `${await metrics.read(0, metrics.size)}` };
  };
  return { dir, source, open, finish, append: (text) => fs.appendFileSync(source, text) };
}

test.for(
  [
    ['{"a": NaN, "b": -Infinity, "c": 1.0, "d": "NaN"}\n', { a: null, b: null, c: 1, d: "NaN" }, 0],
    ['{"a": -nan, "info": inf, "big": 1e999}\n', { a: null, info: null, big: null }, 0],
    ['\ufeff{"train/loss": 1}\r\n\r\n{"ok": true, "损失": "\\u00e9"}', { "train/loss": 1, ok: true, 损失: "é" }, 0],
    ['{"a": 1}\n{"a": 2, "b', { a: 1 }, 1],
    ['{"a": 1}{"b": 2}\n\n{"c": "}{\\""}\n', { a: 1, b: 2, c: '}{"' }, 0],
    ["not json\n[1]\n3\nnull\n{'a': 1}\n{\"a\": 1}\n", { a: 1 }, 5],
    [`{"a": "${"x".repeat(400_000)}"}\n{"constructor": 1}\n`, { constructor: 1 }, 1],
  ].map(([text, values, skippedLines]) => ({ title: JSON.stringify(text.slice(0, 60)), text, values, skippedLines })),
)("$title is read", async ({ text, values, skippedLines }, context) => {
  const attempt = attemptIn(scratchFor(context).dir);
  attempt.append(text);
  const { series, ...summary } = await attempt.finish();
  expect(summary).toEqual({ values, skippedLines, warnings: [] });
  const lines = series.trimEnd().split("\n");
  expect(Object.keys(Object.assign({}, ...lines.map((line) => JSON.parse(line))))).toEqual(Object.keys(values));
});

test("the result is the same wherever the agent reads or restarts", async (context) => {
  const scratch = scratchFor(context);
  const piece = fc.constantFrom(
    '{"a": 1}',
    '{"b": NaN}',
    '{"é": "é"}',
    '{"a": [1]}',
    "\n",
    "\n",
    "{",
    "x".repeat(70_000),
  );
  let runs = 0;
  const property = fc.asyncProperty(fc.array(piece), fc.array(fc.nat(), { maxLength: 4 }), async (pieces, cuts) => {
    const bytes = Buffer.from(pieces.join(""));
    const [whole, parts] = [attemptIn(scratch.path(`${runs++}`)), attemptIn(scratch.path(`${runs++}`))];
    whole.append(bytes);
    let from = 0;
    for (const to of cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b)) {
      parts.append(bytes.subarray(from, to));
      await parts.open().catchUp();
      from = to;
    }
    parts.append(bytes.subarray(from));
    await parts.finish();
    expect(await parts.finish()).toEqual(await whole.finish());
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("last values always fit a report, whatever the job writes and however many attempts it has", () => {
  const text = fc.oneof(fc.string({ unit: "binary", maxLength: 220, size: "max" }), fc.constantFrom("a", "__proto__"));
  const entries = fc.array(fc.tuple(text, fc.oneof(fc.double(), text, fc.jsonValue())), { maxLength: 60, size: "max" });
  const property = fc.property(fc.array(entries, { maxLength: 3 }), (attempts) => {
    let merged: object | undefined;
    for (const written of attempts) {
      const last = new LastValues();
      for (const [name, value] of written) last.set(name, value);
      const summary = continuing(merged, { values: last.toJSON(), skippedLines: 0, warnings: [] });
      expect(metricsSummary.safeParse(summary).error).toBeUndefined();
      expect(summary.values).toMatchObject(last.toJSON());
      merged = summary.values;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test("past the limits the known names go on, and the log says so once", async (context) => {
  const attempt = attemptIn(scratchFor(context).dir, 200_000);
  for (let name = 0; name < 300; name++) attempt.append(`{"m${name}": 0}\n`);
  attempt.append('{"m0": 1}\n'.repeat(30_000));
  // A terabyte, which would take hours to read.
  fs.truncateSync(attempt.source, 2 ** 40);
  attempt.append('\n{"m0": 2}\n');
  const { values, warnings, series } = await attempt.finish();
  expect([Object.keys(values).length, values.m0]).toEqual([200, 2]);
  expect(series).toContain('{"m299": 0}');
  expect(series).not.toContain('{"m0": 2}');
  expect(warnings).toEqual([expect.stringContaining("200 names"), expect.stringContaining("series of metrics ends")]);
  expect(fs.readFileSync(`${attempt.dir}/output`, "utf8")).toBe(warnings.map((each) => `\n[labq: ${each}]\n`).join(""));
});

test("a file that is written anew is read from its start", async (context) => {
  const attempt = attemptIn(scratchFor(context).dir);
  const metrics = attempt.open();
  attempt.append('{"step": 1}\n');
  await metrics.catchUp();
  fs.writeFileSync(attempt.source, '{"step": 2}\n');
  expect(await attempt.finish(metrics)).toMatchObject({ values: { step: 2 }, series: '{"step": 1}\n{"step": 2}\n' });
});

test("secrets are hidden in names, texts and numbers, escaped or not", async (context) => {
  const attempt = attemptIn(scratchFor(context).dir);
  saveSecrets(attempt.dir, ['pä"ss', "12345678901234567890", '{"key": "k"}']);
  attempt.append(
    '{"p\\u00e4\\"ss": 1, "url": "x:pä\\"ss@y", "pin": 12345678901234567890}\n{"key": "k"}\n{"key": "k"}{"a": 1}\n',
  );
  expect(await attempt.finish()).toEqual({
    values: { "******": 1, url: "x:******@y", pin: null },
    series: '{"******": 1, "url": "x:******@y", "pin": null}\n',
    skippedLines: 2,
    warnings: [],
  });
});

test.for([
  ["a link", ({ dir, source }) => fs.symlinkSync(`${dir}/other`, source)],
  ["a FIFO", ({ source }) => execFileSync("mkfifo", [source])],
  ["a folder", ({ source }) => fs.mkdirSync(source)],
  [
    "another user's file",
    ({ dir, source }) => {
      fs.linkSync(`${dir}/other`, source);
      saveLaunchContext(dir, { account: { uid: process.getuid() + 1 } });
    },
  ],
])("%s in the file's place is not read", async ([, replace], context) => {
  const attempt = attemptIn(scratchFor(context).dir);
  fs.writeFileSync(`${attempt.dir}/other`, '{"private": 1}\n');
  replace(attempt);
  const warnings = [expect.stringContaining("no longer a regular file")];
  expect(await attempt.finish()).toEqual({ values: {}, series: "", skippedLines: 0, warnings });
});
