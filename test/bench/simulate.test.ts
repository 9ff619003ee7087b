import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseSeeds } from "../../bench/traces/options.ts";
import { writeTrace } from "./trace-files.ts";

const NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,64000,1000,8,T4\n";

function simulate(...parameters: string[]) {
  const program = join(import.meta.dirname, "../../bench/simulate.ts");
  return spawnSync(process.execPath, [program, ...parameters], { encoding: "utf8" });
}

test("packing prints its two figures as JSON", () => {
  const nodes = writeTrace("nodes.csv", NODES);
  const pods = writeTrace("pods.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np0,1,1,1,400\n");
  const { stdout } = simulate("packing", "--nodes", nodes, "--pods", pods, "--seed", "7", "--json");
  expect(JSON.parse(stdout)).toEqual({ allocationAt100: 80, allocationAt130: 80 });
});

test("replay reports three policies, and counts the jobs that could never fit", () => {
  const jobs = writeTrace("jobs.csv", "timestamp,duration,num_gpus\n2020-01-01 00:00:00,9,4\n2020-01-01 00:00:01,9,16");
  const report = JSON.parse(simulate("replay", "--jobs", jobs, "--node-count", "1", "--json").stdout);
  const half = { utilizationPercent: 50 };
  expect(report).toMatchObject({ jobsTooLarge: 1, policies: { labq: half, fifo: half, greedy: half } });
});

test("a file that is not there is named, with no stack trace", () => {
  const nodes = writeTrace("nodes.csv", NODES);
  const { status, stdout, stderr } = simulate("packing", "--nodes", nodes, "--pods", `${nodes}.gone`);
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain("nodes.csv.gone: cannot be read");
  expect(stderr).not.toContain("    at ");
});

test("seeds come singly or in ranges", () => {
  expect(parseSeeds("0,42-44")).toEqual([0, 42, 43, 44]);
  for (const text of ["", "x", "5-4", "-1", "1.5", "0-99999999"]) expect(() => parseSeeds(text)).toThrow("Expected");
});
