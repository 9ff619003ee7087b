import { expect, test } from "vitest";
import { startProgram } from "../support/processes.ts";

test("the benchmark, shrunk, gives a figure for every work and a ratio beside every peer", async () => {
  const run = await startProgram(process.execPath, ["bench/speed.ts", "--scale", "0.005", "--json"]).done;
  expect(run.code, run.stderr).toBe(0);
  const { results } = JSON.parse(run.stdout);
  expect(new Set(results.map(({ work }) => work)).size).toBe(15);
  expect(results.filter(({ value, peer, ratio }) => !Number.isFinite(value) || (peer && !(ratio > 0)))).toEqual([]);
});
