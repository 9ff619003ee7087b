import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseMebibytes, parseSeconds } from "../../cli/parsing/units.ts";
import { combine } from "../../cli/specs/layers.ts";
import { readSpecFile } from "../../cli/specs/spec-file.ts";
import { table } from "../../cli/terminal/table.ts";
import { formatDuration } from "../../src/protocol/format.ts";
import { scratchFor } from "../support/scratch.ts";

const specsIn = (context, text) =>
  readSpecFile(scratchFor(context).write("job.yaml", text)).map((job) => combine([job], job));
const CLEAN =
  "command: [python, train.py, 1e-3]\ngpus: 1\nminVramGb: 16\ngpuBackend: nvidia\nenv: {EPOCHS: 10, DEBUG: true, PY: 3.10, ID: 007}\n";

test("values in a spec file mean what they say", (context) => {
  expect(specsIn(context, CLEAN)).toMatchObject([
    { command: ["python", "train.py", "1e-3"], gpus: 1, env: { EPOCHS: "10", DEBUG: "true", PY: "3.10", ID: "007" } },
  ]);
});

test.for([
  ["a BOM and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["blank lines and comments", `\n# a job\n---\n${CLEAN.replaceAll("\n", "  \n\n")}\n---\n`],
  ["other letter case", CLEAN.replace("gpus", "GPUs").replace("minVramGb", "min_vram_gb").replace("nvidia", "NVIDIA")],
  [
    "JSON with tabs",
    JSON.stringify(
      {
        command: ["python", "train.py", "1e-3"],
        gpus: 1,
        minVramGb: 16,
        gpuBackend: "nvidia",
        env: { EPOCHS: 10, DEBUG: true, PY: "3.10", ID: "007" },
      },
      null,
      "\t",
    ),
  ],
  ["a list of one", `- ${CLEAN.trim().replaceAll("\n", "\n  ")}`],
  ["a batch's body", `jobs:\n- ${CLEAN.trim().replaceAll("\n", "\n  ")}`],
])("a file with %s reads as a clean one", ([, text], context) => {
  expect(specsIn(context, text)).toEqual(specsIn(context, CLEAN));
});

test.for([
  ["- command: a\n- command: b\n  gpu: 1\n", 'job.yaml:3: gpu: is not a known field; did you mean "gpus"?'],
  ["command: a\nenv:\n  OK: 1\n  BAD: [1]\n", "job.yaml:4: env.BAD: must be text"],
  ["\nname: x\n", "job.yaml:2: command: must be given"],
  ["command: a\ngpus: 1\nGPUS: 2\n", "job.yaml:3: gpus: is given twice"],
  ["command: a\n\tgpus: 1\n", "job.yaml:2: "],
  ["just words", "job.yaml:1: a job must be a set of fields"],
  [Buffer.from("\ufeffcommand: a", "utf16le"), "job.yaml is not UTF-8 text"],
])("%j is refused by file, line and field", ([text, message], context) => {
  expect(() => specsIn(context, text)).toThrow(message);
});

test("quoted numbers and booleans are read as such, but only in fields that hold them", (context) => {
  const text = `{command: a, gpus: "1", cpus: '.5', priority: "-2", graceSeconds: "1e2", held: "True", preemptible: "false", after: ["7", 8], name: "1"}`;
  expect(specsIn(context, text)).toMatchObject([
    { gpus: 1, cpus: 0.5, priority: -2, graceSeconds: 100, held: true, preemptible: false, after: [7, 8], name: "1" },
  ]);
  for (const bad of ['gpus: ""', 'gpus: "1.5"', 'gpus: "0x1"', 'gpus: "true"', 'memoryGb: "16GB"', 'held: "1"'])
    expect(() => specsIn(context, `command: a\n${bad}`)).toThrow(`job.yaml:2: ${bad.split(":")[0]}: `);
});

test("a later layer's environment replaces an earlier one's, and one layer cannot give two", (context) => {
  const layers = readSpecFile(scratchFor(context).write("job.yaml", "deps: uv.lock\n---\n{command: a, conda: torch}"));
  const { deps, conda } = combine(layers, layers[1]);
  expect([deps, conda]).toEqual([undefined, "torch"]);
  expect(() => specsIn(context, "{command: a, conda: torch, image: ubuntu}")).toThrow("cannot be given with image");
});

test("a null entry is no entry, and removes a default", (context) => {
  const defaults = "env: {A: a, KEPT: k}";
  const job = 'command: [echo, null]\nlabels: {x: null}\nenv:\n  A: null\n  B: ~\n  TEXT: "null"\n  EMPTY:\n';
  const layers = readSpecFile(scratchFor(context).write("job.yaml", `${defaults}\n---\n${job}`));
  const { command, labels, env } = combine(layers, layers[1]);
  expect([command, labels, env]).toEqual([["echo", "null"], {}, { KEPT: "k", TEXT: "null", EMPTY: "" }]);
});

test("only one CPU that a person asked for is marked as requested", (context) => {
  const layers = readSpecFile(scratchFor(context).write("job.yaml", "[{command: a}, {cpus: 1}, {cpus: 4}]"));
  const marks = [1, 2, 3].map((count) => combine(layers.slice(0, count), layers[0]).cpusRequested);
  expect(marks).toEqual([undefined, true, undefined]);
});

test("sizes and times are read as typed, and never guessed", async () => {
  expect(["16GB", "16g", "16 GiB", "800MB", ".5TB"].map(parseMebibytes)).toEqual([
    16_384, 16_384, 16_384, 800, 524_288,
  ]);
  expect(["90s", "1h30m", "1.5H", "3d", "10min"].map(parseSeconds)).toEqual([90, 5400, 5400, 259_200, 600]);
  for (const bad of ["16", "", "-1GB", "1,5GB", "GB"]) expect(() => parseMebibytes(bad)).toThrow("with its unit");
  for (const bad of ["90", "", "1h30", "1:30:00", "h"]) expect(() => parseSeconds(bad)).toThrow("with its unit");
  await fc.assert(
    fc.property(fc.nat(3599), (seconds) => parseSeconds(formatDuration(seconds)) === seconds),
    { seed: 1 },
  );
});

test("people's text stays text in a table", () => {
  expect(
    table([
      ["\x1b[2Ja\nb", "x"],
      ["日本", "y"],
    ]),
  ).toBe("\\u001b[2Ja\\nb  x\n日本           y");
});
