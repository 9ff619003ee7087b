// One seed's story with no faults: jobs that may preempt each other contend for a small lab, and must not do so in a loop.
import assert from "node:assert/strict";
import { VirtualLab } from "./virtual-lab.ts";

const JOBS = 12;
const SETTLE_SECONDS = 120;
/** For one start of another job. A victim may be let back in once, while that job still waits for something else. */
const REPEATED_PREEMPTIONS_MAX = 2;

export function runContention(seed, trace) {
  const lab = new VirtualLab(seed);
  lab.time.trace = trace;
  try {
    contend(lab);
    for (const id of lab.specs.keys()) checkPreemptions(lab, id);
  } finally {
    lab.scheduler.database.close();
  }
}

function contend(lab) {
  const { pick, chance, between } = lab.time;
  for (let index = 0, count = pick([2, 3]); index < count; index++)
    lab.addWorker(`m${index}`, { gpus: pick([2, 4]), cpus: 4, features: ["exclusive"] });
  lab.putQueue("a", { weight: pick([1, 3]), maxGpus: pick([null, 4]) });
  const people = [lab.caller("ana", "admin"), lab.caller("ben", "admin")];
  if (chance(0.5)) lab.setOwners("m0", ["ana"]);
  const maxParallel = pick([1, 2, 2, 3]);
  for (let count = 0; count < JOBS; count++) {
    const spec = {
      command: `sleep ${between(1, pick([15, 90]))}`,
      queue: pick(["a", "b"]),
      ...(chance(0.6) && { jobSet: "s", maxParallel: pick([maxParallel, undefined]) }),
      ...pick([
        { gpus: 1 },
        { gpus: 2 },
        { vramGb: 10 },
        { exclusive: true },
        { nodes: 2, gpus: 1 },
        { nodes: 2, gpus: 2 },
      ]),
      preemptible: chance(0.7),
      timeLimitSeconds: pick([undefined, undefined, 100]),
      graceSeconds: pick([0, 60]),
      cpus: pick([0.5, 1, 3]),
      priority: pick([0, 1, 2]),
    };
    const id = lab.enqueue(spec, pick(people));
    lab.time.note(`job ${id} is ${JSON.stringify(spec)}`);
    lab.pass(pick([0, 0.1, 5]));
  }
  lab.pass(SETTLE_SECONDS);
}

function checkPreemptions(lab, id) {
  const attemptsOf = (each) => lab.scheduler.call("listAttempts", { params: { id: each } }).attempts;
  const causes = attemptsOf(id).flatMap(({ reason, finishedAt }) => {
    if (reason?.code !== "preempted") return [];
    const forId = Number(/\d+$/.exec(reason.message));
    const earlier = attemptsOf(forId).filter(({ startedAt }) => startedAt < finishedAt);
    return `attempt ${earlier.length + 1} of job ${forId}`;
  });
  for (const [cause, { length }] of Map.groupBy(causes, (each) => each))
    assert.ok(length <= REPEATED_PREEMPTIONS_MAX, `job ${id} was preempted ${length} times for ${cause}`);
}
