import * as fc from "fast-check";
import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const YIELDING = { preemptible: true, graceSeconds: 5 };

function labWith(gpus) {
  const lab = new VirtualLab();
  lab.addWorker("gpu", { gpus, cpus: 64 });
  return lab;
}

test("the youngest job gives way, uses no retry, and runs again", () => {
  const lab = labWith(3);
  const greedy = [0, 1, 2].map(() => lab.submit({ gpus: 1, queue: "greedy", ...YIELDING }));
  const newcomer = lab.submit({ gpus: 1, queue: "newcomer" });
  expect(lab.states(greedy)).toEqual(["running", "running", "stopping"]);
  expect(lab.job(greedy[2]).reason).toEqual({
    code: "preempted",
    message: `preempted to make room for job ${newcomer}`,
  });
  lab.scheduler.hibernate();
  lab.pass(6);
  expect(lab.states([...greedy, newcomer])).toEqual(["running", "running", "queued", "running"]);
  lab.finish(newcomer);
  expect(lab.job(greedy[2])).toMatchObject({ state: "running", attempt: 2 });
});

test.for([
  { kind: "would end before the victim's time limit", fields: { timeLimitSeconds: 60 } },
  { kind: "is preemptible", fields: YIELDING },
])("a job that $kind cannot take the room that a preemption is freeing", ({ fields }) => {
  const lab = labWith(2);
  const victim = lab.submit({ gpus: 1, timeLimitSeconds: 3600, ...YIELDING });
  // The drain makes both have their first turn in the pass that preempts.
  lab.call("drainWorker", { params: { name: "gpu" } });
  const [wide, narrow] = [lab.submit({ gpus: 2, priority: 1 }), lab.submit({ gpus: 1, ...fields })];
  lab.call("resumeWorker", { params: { name: "gpu" } });
  lab.pass(6);
  expect(lab.states([victim, wide, narrow])).toEqual(["queued", "running", "queued"]);
  expect(lab.job(narrow).attempt).toBe(0);
});

/** The gang has reserved a card on each of two workers, and waits for a job on `a` that is slow to stop. */
function labWithPreemptingGang(fields) {
  const lab = new VirtualLab();
  for (const name of ["a", "b"]) lab.addWorker(name, { gpus: 2 });
  const slow = lab.submit({ gpus: 2, workers: ["a"], preemptible: true, graceSeconds: 3600 });
  const gang = lab.submit({ gpus: 1, nodes: 2, priority: 1, jobSet: "s", ...fields });
  return { lab, slow, gang };
}

test("a job with no cap of its own leaves its set's last place to a job that has preempted", () => {
  const { lab, slow, gang } = labWithPreemptingGang({ maxParallel: 1 });
  const uncapped = lab.submit({ gpus: 1, jobSet: "s" });
  expect(lab.job(uncapped).reason.message).toContain(`the next place is reserved for job ${gang}`);
  lab.finish(slow);
  expect(lab.states([gang, uncapped])).toEqual(["running", "running"]);
});

test("a job that has preempted, and then finds its set full, stops going first", () => {
  const { lab, slow, gang } = labWithPreemptingGang({ maxParallel: 2 });
  const beside = lab.submit({ gpus: 1, jobSet: "s", preemptible: true, graceSeconds: 0 });
  lab.call("changeJob", { params: { id: gang }, body: { maxParallel: 1 } });
  const whole = lab.submit({ gpus: 2, workers: ["b"], priority: 1 });
  lab.pass(1);
  expect(lab.job(beside).attempt).toBe(1);
  expect(lab.states([slow, gang, whole])).toEqual(["stopping", "queued", "running"]);
});

test("no job is let into the room that is being freed on the ground that another guest could leave", () => {
  const lab = labWith(5);
  const firm = [lab.submit({ gpus: 2 }), lab.submit({ cpus: 60 })];
  const waiting = lab.submit({ gpus: 3, cpus: 60, priority: 1 });
  const guests = [2, 1].map((gpus) => lab.submit({ gpus, preemptible: true, graceSeconds: 3600 }));
  for (const id of firm) lab.finish(id);
  const late = lab.submit({ gpus: 1, preemptible: true, graceSeconds: 0 });
  lab.pass(1);
  expect(lab.states([waiting, ...guests])).toEqual(["queued", "running", "stopping"]);
  expect(lab.job(late).attempt).toBe(0);
});

test("one large victim is taken before two small ones", () => {
  const lab = labWith(4);
  const ids = [2, 1, 1].map((gpus) => lab.submit({ gpus, queue: "greedy", ...YIELDING }));
  lab.submit({ gpus: 2, queue: "newcomer" });
  expect(lab.states(ids)).toEqual(["stopping", "running", "running"]);
});

test("nothing is preempted unless the job would then fit", () => {
  const lab = labWith(2);
  const ids = [lab.submit({ gpus: 1, queue: "greedy" }), lab.submit({ gpus: 1, queue: "greedy", ...YIELDING })];
  expect(lab.states([...ids, lab.submit({ gpus: 2, queue: "newcomer" })])).toEqual(["running", "running", "queued"]);
});

test("within a queue only a higher priority preempts", () => {
  const lab = labWith(1);
  const low = lab.submit({ gpus: 1, ...YIELDING });
  lab.submit({ gpus: 1, tier: "interactive" });
  expect(lab.job(low).state).toBe("running");
  const high = lab.submit({ gpus: 1, priority: 1 });
  lab.pass(6);
  expect(lab.states([low, high])).toEqual(["queued", "running"]);
});

test("a job that keeps being preempted as it starts is started less often, and says so", () => {
  const lab = labWith(1);
  const low = lab.submit({ gpus: 1, preemptible: true, graceSeconds: 0 });
  const interrupt = () => {
    const high = lab.submit({ gpus: 1, priority: 1 });
    while (lab.job(high).state !== "running") lab.deliverFrames();
    lab.finish(high);
    return lab.job(low);
  };
  for (const attempt of [2, 3, 4]) expect(interrupt()).toMatchObject({ state: "running", attempt });
  expect(interrupt().reason).toEqual({ code: "backoff", message: expect.stringMatching(/^restarts in .*preempted/) });
  for (let count = 0; count < 200; count++) interrupt();
  expect(lab.job(low).attempt).toBeLessThan(12);

  // After a minute of work it no longer has to wait.
  lab.pass(120);
  expect(interrupt().state).toBe("running");
});

test("a queue takes its share and no more", () => {
  const lab = labWith(8);
  lab.submitMany(8, { gpus: 1, queue: "greedy", ...YIELDING });
  lab.submitMany(8, { gpus: 1, queue: "newcomer" });
  lab.pass(60);
  expect([lab.running("greedy"), lab.running("newcomer"), lab.spawned.length]).toEqual([4, 4, 12]);
});

test("whatever is submitted, preemption comes to rest", async () => {
  const job = fc.record({
    gpus: fc.constantFrom(1, 1, 2, 4),
    queue: fc.constantFrom("a", "b", "c"),
    priority: fc.nat(1),
    preemptible: fc.constantFrom(true, true, false),
  });
  const property = fc.property(
    fc.array(job, { minLength: 4, maxLength: 14 }),
    fc.integer({ min: 1, max: 3 }),
    (jobs, weight) => {
      const lab = labWith(4);
      lab.addWorker("other", { gpus: 4, cpus: 64 });
      lab.putQueue("a", { weight });
      for (const spec of jobs) lab.submit({ ...spec, graceSeconds: 1 });
      lab.pass(30);
      const starts = lab.spawned.length;
      lab.scheduler.hibernate();
      lab.submit({ gpus: 9 });
      lab.pass(30);
      expect(lab.spawned.length).toBe(starts);
      expect(Math.max(...lab.spawned.map(({ order }) => order.ref.attempt))).toBeLessThanOrEqual(3);
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

test.for([
  { name: "that no queue may preempt for", isVictim: false },
  { name: "that take several passes to weigh", isVictim: true },
])("preemption is not switched off by 120 waiting shapes $name", ({ isVictim }) => {
  const lab = labWith(1);
  const low = lab.submit({ gpus: 1, queue: "ana", ...YIELDING });
  for (let index = 0; index < 40; index++) lab.addWorker(`cpu${index}`, { cpus: 2, labels: { kind: "cpu" } });
  const workerLabels = { kind: "cpu" };
  lab.putQueue("ben", { weight: 100 });
  // Every CPU worker has one job that ben's waiting jobs may preempt, if `isVictim`, and one that they may not.
  for (const priority of [isVictim ? -1 : 0, 0])
    lab.submitMany(40, { queue: "ben", workerLabels, priority, memoryGb: priority === 0 ? 1 : 40, ...YIELDING });
  lab.submitMany(120, (index) => ({ queue: "ben", workerLabels, cpus: 2, memoryGb: 1 + index / 100 }));
  const urgent = lab.submit({ gpus: 1, queue: "ana", priority: 10 });
  lab.pass(6);
  expect(lab.states([low, urgent])).toEqual(["queued", "running"]);
  const { steps } = lab.scheduler;
  lab.pass(5);
  expect(lab.scheduler.steps - steps).toBeLessThan(3);
});

test("a job that has preempted waits for its own room, and leaves another job's reserved worker alone", () => {
  const lab = labWith(2);
  const blockers = lab.submitMany(2, { gpus: 1, queue: "big" });
  const wide = lab.submit({ gpus: 2, queue: "big" });
  // A later job that wants room makes the pass plan the reservation.
  lab.submit({ queue: "big" });
  lab.addWorker("small", { gpus: 1 });
  lab.submit({ gpus: 1, preemptible: true, graceSeconds: 3600 });
  const urgent = lab.submit({ gpus: 1, priority: 1 });
  for (const id of blockers) lab.finish(id);
  expect(lab.states([wide, urgent])).toEqual(["running", "queued"]);
});
