import * as fc from "fast-check";
import { expect, test } from "vitest";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const GUEST = { gpus: 1, preemptible: true, graceSeconds: 10 };

function labWithOwner(gpus = 4) {
  const lab = new VirtualLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  lab.addWorker("hers", { gpus });
  lab.setOwners("hers", ["ana"]);
  const many = (count, spec, person) => Array.from({ length: count }, () => lab.submit(spec, person));
  return { lab, ana, ben, many };
}

test("only a preemptible job may be a guest, and the others are told so", () => {
  const { lab, ben } = labWithOwner();
  const firm = lab.submit({ gpus: 1 }, ben);
  expect(lab.job(firm).reason).toEqual({
    code: "no_matching_worker",
    message: "hers belongs to ana, and --preemptible would let this job in as a guest",
  });
  expect(lab.job(lab.submit({ gpus: 8 }, ben)).reason.message).not.toContain("preemptible");
  lab.addWorker("shared", { gpus: 1 });
  expect(lab.workerOf(firm)).toBe("shared");
  const second = lab.submit({ gpus: 1 }, ben);
  expect(lab.job(second).reason.message).toMatch(/the most free is 0.*--preemptible would let/);
  lab.setOwners("hers", []);
  expect(lab.workerOf(second)).toBe("hers");
});

test("as many guests as are needed give way together, whatever their priority, and use no retry", () => {
  const { lab, ana, ben, many } = labWithOwner();
  lab.putQueue("ben", { weight: 1000 });
  const guests = many(4, { ...GUEST, priority: 100 }, ben);
  const hers = many(3, { gpus: 1, priority: -5 }, ana);
  expect(lab.states(guests)).toEqual(["running", "stopping", "stopping", "stopping"]);
  lab.pass(11);
  expect(lab.states([...hers, ...guests])).toEqual([...Array(4).fill("running"), ...Array(3).fill("queued")]);
  lab.finish(hers[0]);
  expect(lab.job(guests[1])).toMatchObject({ state: "running", attempt: 2 });
});

test("a guest takes nothing back: not the room that is being cleared, nor an owner's preemptible job", () => {
  const { lab, ana, ben, many } = labWithOwner();
  lab.putQueue("ben", { weight: 1000 });
  const guests = many(8, GUEST, ben);
  const wide = lab.submit({ gpus: 4, preemptible: true }, ana);
  lab.finish(guests[0], 1);
  expect(lab.job(guests[4]).reason.message).toContain(`kept for job ${wide}, since its owners come first`);
  lab.pass(600);
  expect(lab.job(wide)).toMatchObject({ state: "running", attempt: 1 });
  expect(lab.spawned).toHaveLength(5);
});

test("guests run on while the owner's job waits for the owner's own, and leave when that ends", () => {
  const { lab, ana, ben, many } = labWithOwner();
  const first = lab.submit({ gpus: 2 }, ana);
  const wide = lab.submit({ gpus: 4 }, ana);
  const guests = many(2, GUEST, ben);
  lab.pass(60);
  expect(lab.states(guests)).toEqual(["running", "running"]);
  lab.finish(first);
  lab.pass(11);
  expect(lab.states([wide, ...guests])).toEqual(["running", "queued", "queued"]);
});

test("the room that guests leave goes to the job that they left for, whatever else is reserved", () => {
  const { lab, ana, ben } = labWithOwner();
  const guest = lab.submit({ ...GUEST, graceSeconds: 600 }, ben);
  lab.addWorker("shared", { gpus: 4 });
  for (const _ of [1, 2]) lab.submit({ gpus: 2, workers: ["shared"] }, ana);
  // It holds the one reservation that this kind of machine gets.
  lab.submit({ gpus: 4, preemptible: true }, ben);
  const [wide, narrow] = [lab.submit({ gpus: 4 }, ana), lab.submit({ gpus: 1 }, ana)];
  lab.pass(601);
  expect(lab.states([wide, narrow, guest])).toEqual(["running", "queued", "queued"]);
});

test("an owner's job prefers the owner's worker, and a guest prefers any other", () => {
  const lab = new VirtualLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  lab.addWorker("a100", { gpus: 1, cardGb: 80, model: "A100" });
  for (const name of ["a", "b"]) lab.addWorker(name, { gpus: 1 });
  for (const name of ["a100", "a"]) lab.setOwners(name, ["ana"]);
  expect(lab.workerOf(lab.submit(GUEST, ben))).toBe("b");
  lab.setOwners("a", []);
  expect(lab.workerOf(lab.submit({ gpus: 1 }, ana))).toBe("a100");
});

test("what an owner runs on their own worker leaves their share of the rest whole, now and later", () => {
  const { lab, ana, ben, many } = labWithOwner();
  const atHome = many(4, { gpus: 1 }, ana);
  lab.pass(3600);
  for (const person of [ana, ben]) many(4, { gpus: 1, excludeWorkers: ["hers"] }, person);
  lab.addWorker("shared", { gpus: 4 });
  expect([lab.running("ana"), lab.running("ben")]).toEqual([6, 2]);
  expect(lab.call("getQueue", { params: { queue: "ana" } })).toMatchObject({ gpus: 6, share: 0.5 });
  for (const id of atHome) lab.finish(id);
  expect(lab.scheduler.engine.step(({ stores }) => stores.queues.find("ana").recentUsage.seconds)).toBe(0);
});

test("a job that waited before its owner got the worker leaves the line that it shared with others", () => {
  const lab = new VirtualLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  lab.putQueue("vision", { members: ["ana", "ben"] });
  const [his, hers] = [ben, ana].map((person) => lab.submit({ gpus: 1, queue: "vision" }, person));
  lab.addWorker("new", { gpus: 1 }).declining = "not yet";
  lab.call("cancelJob", { params: { id: his } });
  lab.pass(31);
  lab.call("retryJob", { params: { id: his } });
  lab.setOwners("new", ["ana"]);
  lab.scheduler.hibernate();
  lab.machines.get("new").declining = null;
  lab.pass(2);
  expect(lab.states([his, hers])).toEqual(["queued", "running"]);
});

test("owners may drain and resume, are audited, and lose the worker when they are removed", () => {
  const { lab, ana, ben } = labWithOwner();
  const params = { name: "hers" };
  expect(() => lab.call("drainWorker", { params }, ben)).toThrow("only an admin or its owners (ana)");
  expect(() => lab.call("changeWorker", { params, body: { owners: ["ben"] } }, ana)).toThrow("role admin");
  expect(() => lab.setOwners("hers", ["anna"])).toThrow("there is no person anna");
  expect(lab.call("drainWorker", { params }, ana).state).toBe("draining");
  expect(lab.call("listAudit", { query: { limit: 1 } }).entries).toMatchObject([{ who: "ana", action: "drainWorker" }]);
  lab.call("removeUser", { params: { name: "ana" }, query: { jobs: "keep" } });
  expect(lab.worker("hers").owners).toEqual([]);
});

test("whatever is submitted, no owner's job waits for guests alone, no card is left idle, and it all comes to rest", () => {
  const step = fc.record({
    person: fc.constantFrom("ana", "ben", "eve", "eve"),
    gpus: fc.constantFrom(1, 1, 2, 4),
    preemptible: fc.boolean(),
    priority: fc.constantFrom(0, 5),
    finishes: fc.option(fc.nat()),
  });
  const property = fc.property(fc.array(step, { minLength: 4, maxLength: 14 }), (steps) => {
    const { lab, ...people } = labWithOwner();
    people.eve = lab.caller("eve");
    const ids = [];
    for (const { person, finishes, ...spec } of steps) {
      ids.push(lab.submit({ ...spec, graceSeconds: 1 }, people[person]));
      lab.pass(6);
      const running = ids.filter((id) => lab.job(id).state === "running");
      if (finishes !== null && running.length > 0) lab.finish(running[finishes % running.length]);
      lab.pass(6);
      const jobs = ids.map(lab.job);
      expect(jobs.filter(({ state }) => state === "stopping" || state === "starting")).toEqual([]);
      const held = (some) => some.reduce((sum, job) => sum + (job.state === "running" ? job.spec.gpus : 0), 0);
      const hers = jobs.filter(({ owner }) => owner === "ana");
      const [next] = hers.filter(({ state }) => state === "queued").sort((a, b) => b.spec.priority - a.spec.priority);
      if (next) expect(next.spec.gpus).toBeGreaterThan(4 - held(hers));
      if (jobs.some(({ state, spec }) => state === "queued" && spec.preemptible)) expect(held(jobs)).toBeGreaterThan(0);
    }
  });
  fc.assert(property, { seed: 22, numRuns: 25 });
});

// These seeds lead to gangs whose victims own one of the gang's workers, and to circles of preemption.
test.for([86, 147, 471, 585, 831])("with several owners and queues, preemption comes to rest: seed %i", (seed) => {
  const lab = new VirtualLab(seed);
  const { pick, chance } = lab.time;
  const people = Object.fromEntries(["ana", "ben", "eve"].map((name) => [name, lab.caller(name)]));
  for (const [name, gpus] of Object.entries({ a: 4, b: 2, c: 2 }))
    lab.addWorker(name, { gpus, features: ["exclusive"] });
  const owners = { a: pick([["ana"], ["ana", "ben"]]), b: pick([[], ["ben"]]), c: [] };
  lab.putQueue("q", { members: Object.keys(people), maxGpus: pick([null, null, 4]) });
  for (const [name, names] of Object.entries(owners)) lab.setOwners(name, names);
  const needs = [1, 1, 2, 4].map((gpus) => ({ gpus }));
  needs.push({ vramGb: 10 }, { gpus: 1, nodes: 2 }, { cpus: 6 }, { exclusive: true });
  const ids = [];
  while (ids.length < 25) {
    const person = pick(["ana", "ben", "eve", "eve"]);
    const spec = { ...pick(needs), preemptible: chance(0.6), priority: pick([0, 0, 3]), queue: pick([person, "q"]) };
    ids.push(lab.submit({ ...spec, graceSeconds: 1, type: chance(0.1) ? "service" : "batch" }, people[person]));
    if (chance(0.5)) continue;
    lab.pass(20);
    const running = ids.filter((id) => lab.job(id).state === "running");
    if (running.length > 0 && chance(0.6)) lab.finish(pick(running));
    if (chance(0.2)) lab.scheduler.hibernate();
    lab.pass(20);
    const starts = lab.spawned.length;
    lab.pass(20);
    expect(lab.spawned).toHaveLength(starts);
  }
});
