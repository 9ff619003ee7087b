import { expect, test } from "vitest";
import { slurmClientsEnvironment } from "../support/conda.ts";
import { startProgram } from "../support/processes.ts";

test("the benchmark, shrunk, gives a figure for every work and a ratio beside every peer", async () => {
  const env = { LABQ_BENCH_PYTHON: `${slurmClientsEnvironment()}/bin/python` };
  const run = await startProgram(process.execPath, ["bench/speed.ts", "--scale", "0.005", "--json"], { env }).done;
  expect(run.code, run.stderr).toBe(0);
  const { results } = JSON.parse(run.stdout);
  expect(new Set(results.map(({ work }) => work)).size).toBe(19);
  expect(results.filter(({ value, peer, ratio }) => !Number.isFinite(value) || (peer && !(ratio > 0)))).toEqual([]);
});
