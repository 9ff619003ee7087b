import { expect, test } from "vitest";
import { parseJobSpec } from "../../../src/protocol/job-spec.ts";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

test("a job runs only on the workers that it names, and says when one has not joined", () => {
  const lab = new VirtualLab();
  lab.addWorker("ada", { gpus: 4 });
  lab.addWorker("bob", { gpus: 1 });
  expect(lab.workerOf(lab.submit({ gpus: 1, excludeWorkers: ["bob"] }))).toBe("ada");
  expect(lab.workerOf(lab.submit({ gpus: 1, workers: ["bob", "cyd"] }))).toBe("bob");

  const reasonOf = (spec) => lab.job(lab.submit(spec)).reason.message;
  expect(reasonOf({ gpus: 1, workers: ["bob", "dan"] })).toContain(
    "needs 1 GPU; the most free is 0, on bob; no worker named dan has joined",
  );
  expect(reasonOf({ gpus: 2, workers: ["bob"] })).toBe(
    "needs 2 GPUs; the largest worker has 1; it may run only on bob",
  );
  expect(reasonOf({ excludeWorkers: ["ada", "bob"] })).toBe("excludes ada, bob, and no other worker has joined");

  const early = lab.submit({ workers: ["cyd"] });
  expect(lab.job(early).reason).toEqual({ code: "no_matching_worker", message: "no worker named cyd has joined" });
  lab.scheduler.hibernate();
  lab.addWorker("cyd");
  expect(lab.workerOf(early)).toBe("cyd");
});

test("names that leave too few workers are refused", () => {
  expect(() => parseJobSpec({ command: "true", workers: ["a"], nodes: 2 })).toThrow("leaves 1 worker to choose from");
  expect(() => parseJobSpec({ command: "true", workers: ["a"], excludeWorkers: ["a"] })).toThrow("leaves 0 workers");
});
