import { expect, test } from "vitest";
import { readNodes, readPods } from "../../bench/traces/openb.ts";
import { readJobs } from "../../bench/traces/philly.ts";
import { writeTrace } from "./trace-files.ts";

test("a BOM, mixed line endings, blank lines, quotes and capitals are all read", () => {
  const text =
    '\uFEFFName, CPU_Milli,Num_GPU,GPU_Milli,GPU_Spec\r\n\r\n"a,b",500,1,250,T4|P100\n,,,,\r\nc,100,0,0,\r\n';
  expect(readPods(writeTrace("pods.csv", text))).toEqual([
    { name: "a,b", milliCpus: 500, memoryMiB: 0, gpus: 1, milliPerGpu: 250, models: ["T4", "P100"] },
    { name: "c", milliCpus: 100, memoryMiB: 0, gpus: 0, milliPerGpu: 0, models: [] },
  ]);
});

test("without gpu_milli and gpu_spec, a pod wants whole cards of any model", () => {
  const pods = readPods(writeTrace("pods.csv", "cpu_milli,num_gpu\n1000,2\n"));
  expect(pods).toMatchObject([{ gpus: 2, milliPerGpu: 1000, models: [] }]);
});

test("nodes without GPUs are left out", () => {
  const nodes = readNodes(writeTrace("nodes.csv", "cpu_milli,memory_mib,gpu,model\n1,1,0,\n2,2,4,T4\n"));
  expect(nodes).toEqual([{ milliCpus: 2, memoryMiB: 2, gpus: 4, model: "T4" }]);
});

test.each([
  ["", "pods.csv: is empty"],
  ["cpu_milli,num_gpu\n", "pods.csv: has no rows"],
  ["cpu_milli\n1\n", "pods.csv, line 1, column num_gpu: is missing"],
  ["cpu_milli,num_gpu,NUM_GPU\n1,1,1\n", "pods.csv, line 1, column num_gpu: is in the header twice"],
  ["cpu_milli,num_gpu\r\n\r\n1,1\r\nlots,1\r\n", "pods.csv, line 4, column cpu_milli: expected a whole number"],
  ["cpu_milli,num_gpu\n1,-1\n", "pods.csv, line 2, column num_gpu"],
  ["cpu_milli,num_gpu\n1,0.5\n", "pods.csv, line 2, column num_gpu"],
  ["cpu_milli,num_gpu\n,1\n", "pods.csv, line 2, column cpu_milli"],
  ["cpu_milli,num_gpu\n1\n", "pods.csv, line 2, column num_gpu: expected 2 cells, found 1"],
  ['cpu_milli,num_gpu\n1,"1', "pods.csv, line 2, column 2"],
  ["cpu_milli,num_gpu,gpu_milli\n1,1,1500\n", "line 2, column gpu_milli: expected a whole number from 1 to 1000"],
  ["cpu_milli,num_gpu\n1,0\n", "pods.csv: no pod asks for a GPU"],
])("the pod list %j is refused", (text, message) => {
  expect(() => readPods(writeTrace("pods.csv", text))).toThrow(message);
});

test("jobs are put in order of submission, and time starts at the first", () => {
  const text = "timestamp,duration,num_gpus,cluster\n2020-01-01 00:01:00,1.5,2,b\n2020-01-01 00:00:00,60.0,1,a\n";
  expect(readJobs(writeTrace("jobs.csv", text))).toEqual([
    { id: 1, queue: "a", submittedAtMs: 0, durationMs: 60_000, gpus: 1 },
    { id: 2, queue: "b", submittedAtMs: 60_000, durationMs: 1500, gpus: 2 },
  ]);
});

test.each(["yesterday", "2020-02-30 00:00:00"])("%s is not a time", (timestamp) => {
  const file = writeTrace("jobs.csv", `timestamp,duration,num_gpus\n${timestamp},1,1\n`);
  expect(() => readJobs(file)).toThrow("jobs.csv, line 2, column timestamp");
});
