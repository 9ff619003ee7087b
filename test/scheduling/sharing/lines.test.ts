import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const countLines = (lab) => lab.scheduler.engine.step(({ scheduling }) => scheduling.backlog.groups.size);

/** Jobs that get past the cap on shapes by waiting for a parent, and then all become ready. */
function releaseTogether(lab, count, fieldsOf) {
  const parent = lab.submit({ cpus: 0 });
  const ids = lab.submitMany(count, (index) => ({ ...fieldsOf(index), after: [parent] }));
  lab.finish(parent);
  lab.pass(1);
  return ids;
}

test("jobs with their own time limits share few lines, and a short one is still backfilled", () => {
  const lab = new VirtualLab();
  lab.addWorker("gpu", { gpus: 2 });
  lab.submit({ gpus: 1, timeLimitSeconds: 3600 });
  const wide = lab.submit({ gpus: 2 });
  const ids = releaseTogether(lab, 1501, (index) => ({ gpus: 1, timeLimitSeconds: index < 1500 ? 5099 - index : 600 }));
  expect(lab.job(ids.at(-1)).state).toBe("running");
  lab.scheduler.hibernate();
  expect(countLines(lab)).toBeLessThan(40);

  // These two share a line. Only the first is short enough, and must not let the second in.
  lab.finish(ids.at(-1));
  const [fits, overruns] = [3560, 3610].map((timeLimitSeconds) => lab.submit({ gpus: 1, timeLimitSeconds }));
  lab.call("cancelJob", { params: { id: fits } });
  lab.pass(1);
  expect(lab.job(overruns).reason.message).toContain(`reserved for job ${wide}`);
});

test("past the cap, jobs wait for a line at no cost, and get one in their order", () => {
  const lab = new VirtualLab();
  lab.addWorker("one", { cpus: 1, slots: 2 });
  const blocker = lab.submit();
  const ids = releaseTogether(lab, 1150, (index) => ({
    command: "sleep 1",
    memoryGb: (index + 1) / 64,
    priority: index === 1149 ? 1 : 0,
  }));
  lab.scheduler.hibernate();
  expect(countLines(lab)).toBe(1100);
  expect(lab.job(ids.at(-1)).reason).toEqual({
    code: "queue_limit",
    message: expect.stringContaining("sets of needs"),
  });
  lab.finish(blocker);
  lab.pass(60);
  const order = lab.spawned.slice(2).map(({ order }) => order.ref.jobId);
  expect(order.slice(0, 55)).toEqual([ids[0], ids.at(-1), ...ids.slice(1, 54)]);
  expect(lab.job(ids.at(-2)).reason.code).toBe("resources_busy");
});

test("jobs that no worker could run do not shut out one that can, and cancelling them leaves nothing behind", () => {
  const lab = new VirtualLab();
  lab.addWorker("one");
  const ids = releaseTogether(lab, 1201, (index) =>
    index < 1200 ? { workerLabels: { host: `${index}` }, jobSet: "s" } : {},
  );
  expect([lab.job(ids.at(-1)).state, countLines(lab)]).toEqual(["running", 1000]);
  lab.call("cancelJobSet", { params: { queue: "admin", set: "s" } });
  lab.finish(ids.at(-1));
  lab.pass(200);
  expect([lab.call("getStats").jobs.cancelled, countLines(lab)]).toEqual([1200, 0]);
});

test("a job that waits for a line starts when a worker that it matches joins", () => {
  const lab = new VirtualLab();
  lab.addWorker("one");
  const late = [{ priority: 1 }, {}, { tier: "evaluation" }, { priority: -1 }];
  const ids = releaseTogether(lab, 1254, (index) =>
    index < 1250 ? { workerLabels: { host: `${index}` }, priority: index % 2 } : { gpus: 1, ...late[index - 1250] },
  ).slice(1250);
  expect(ids.map((id) => lab.job(id).reason.code)).toEqual(Array(4).fill("queue_limit"));
  lab.scheduler.hibernate();
  lab.addWorker("gpu", { gpus: 4 });
  lab.pass(1);
  expect([lab.states(ids), countLines(lab)]).toEqual([Array(4).fill("running"), 1000]);
});
