import { expect, test } from "vitest";
import { parseJobSpec } from "../../../src/protocol/job-spec.ts";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

function startLab() {
  const lab = new VirtualLab();
  lab.addWorker("m", { cpus: 16 });
  const [cancel, release, retry] = ["cancelJob", "releaseJob", "retryJob"].map(
    (name) => (id) => lab.call(name, { params: { id } }),
  );
  const why = (id) => lab.job(id).reason?.message;
  const rows = () => lab.scheduler.database.prepare("SELECT * FROM dependencies").all().length;
  return { lab, cancel, release, retry, why, rows };
}

test("afterFailure is met by a failure or a cancel, and for a set once all have ended and one did not succeed", () => {
  const { lab, cancel, why } = startLab();
  const [good, bad, dropped] = lab.submitMany(3, { jobSet: "mixed" });
  const only = lab.submit({ jobSet: "fine" });
  const ofJobs = [good, bad, dropped].map((id) => lab.submit({ afterFailure: [id] }));
  const ofSets = ["mixed", "fine"].map((set) => lab.submit({ afterFailureSets: [set] }));
  lab.finish(bad, 1);
  cancel(dropped);
  lab.pass(31);
  expect(lab.states([...ofJobs, ...ofSets])).toEqual(["queued", "running", "running", "queued", "queued"]);
  lab.finish(good);
  lab.finish(only);
  expect(lab.states(ofSets)).toEqual(["running", "cancelled"]);
  expect([ofJobs[0], ofSets[1]].map(why)).toEqual([
    `job ${good}, which had to fail first, succeeded`,
    "job set fine, which had to fail first, has no job that did not succeed",
  ]);
  expect(() => lab.submit({ afterFailure: [999_999] })).toThrow(/^afterFailure: /);
});

test("afterStart is met by a first start or a cancel, and stays met while the parent waits for a retry", () => {
  const { lab, cancel, release, why } = startLab();
  const [first, second, third] = lab.submitMany(3, { jobSet: "s", held: true, retries: 1 });
  const [ofJob, early] = [lab.submit({ afterStart: [first] }), lab.submit({ afterStartSets: ["s"] })];
  release(first);
  lab.finish(first, 1);
  lab.call("holdJob", { params: { id: first } });
  const [again, late] = [lab.submit({ afterStart: [first] }), lab.submit({ afterStartSets: ["s"] })];
  lab.submit({ jobSet: "s", held: true });
  expect(lab.states([ofJob, again])).toEqual(["running", "running"]);
  expect([early, late].map(why)).toEqual(Array(2).fill("waits for 2 of the 3 jobs of job set s to start"));
  cancel(second);
  expect(lab.states([early, late])).toEqual(["queued", "queued"]);
  release(third);
  expect(lab.states([early, late])).toEqual(["running", "running"]);
});

test("with anyDependency one met is enough, and the job is cancelled only when all are broken", () => {
  const { lab, retry, why, rows } = startLab();
  const [a, b, c] = lab.submitMany(3, {});
  const either = lab.submit({ after: [a, b, c], anyDependency: true });
  const doomed = lab.submit({ after: [a], afterFailure: [b], anyDependency: true });
  expect(why(either)).toMatch(/one of those is enough$/);
  lab.finish(a, 1);
  const late = lab.submit({ after: [a, b], anyDependency: true });
  expect(lab.states([either, doomed, late])).toEqual(["queued", "queued", "queued"]);
  lab.finish(b);
  expect(lab.states([either, doomed, late])).toEqual(["running", "cancelled", "running"]);
  expect(why(doomed)).toBe(`no dependency can be met: job ${b}, which had to fail first, succeeded`);
  expect(() => retry(doomed)).toThrow("no dependency can be met");
  lab.finish(either, 1);
  retry(either);
  lab.finish(c, 1);
  expect([lab.job(either).state, rows()]).toEqual(["running", 0]);
});

test("a met alternative does not stand in for an input", () => {
  const { lab, why } = startLab();
  lab.addWorker("n", { features: ["inputs"] });
  const [a, b, source] = lab.submitMany(3, { outputs: ["out"] });
  const id = lab.submit({ after: [a, b], anyDependency: true, inputs: { in: `job:${source}` } });
  lab.finish(a);
  lab.finish(b, 1);
  expect(why(id)).toBe(`waits for job ${source} to succeed`);
  lab.call("changeJob", { params: { id }, body: { dependencies: {} } });
  expect(why(id)).toBe(`waits for job ${source} to succeed`);
  lab.finish(source);
  lab.pass(2);
  expect(lab.job(id).state).toBe("running");
});

test("singletons run in order after all their owner's namesakes, with one dependency each", () => {
  const { lab, cancel, retry, why, rows } = startLab();
  const plain = lab.submitMany(2, { name: "x" });
  lab.submit({ name: "x" }, lab.caller("ben"));
  lab.submit({ name: "y" });
  const chain = lab.submitMany(4, { name: "x", singleton: true });
  expect([rows(), why(chain[1])]).toEqual([4, `waits for job ${chain[0]} to end, as a singleton`]);
  cancel(chain[0]);
  cancel(chain[2]);
  lab.finish(plain[1]);
  expect(lab.states([chain[1], chain[3]])).toEqual(["queued", "queued"]);
  lab.scheduler.hibernate();
  lab.finish(plain[0], 1);
  retry(chain[2]);
  expect(lab.states(chain)).toEqual(["cancelled", "running", "queued", "queued"]);
  lab.finish(chain[1]);
  expect(lab.states(chain.slice(2))).toEqual(["running", "queued"]);
  lab.call("changeJob", { params: { id: chain[3] }, body: { name: "z" } });
  expect([lab.job(chain[3]).state, rows()]).toEqual(["running", 0]);
});

test("singletons of one set wait for an earlier set as a whole, and not for each other", () => {
  const { lab, why } = startLab();
  const spec = { name: "x", singleton: true };
  const [first, second] = ["a", "b"].map((jobSet) => lab.submitMany(3, { ...spec, jobSet }));
  lab.submit({ ...spec, jobSet: "a" });
  expect(why(second[2])).toBe("waits for 3 of the 3 jobs of job set a to end, as a singleton");
  for (const id of first) lab.finish(id);
  expect(lab.states(second)).toEqual(["running", "running", "running"]);
});

test("a singleton leaps over large sets, and finds a namesake among or within them", () => {
  const { lab, why, cancel } = startLab();
  const specs = Array(500).fill({ value: parseJobSpec({ command: "true", name: "other", jobSet: "s", held: true }) });
  const fill = () => lab.call("submitJobs", { specs }).results;
  const [{ id: member }] = fill();
  const between = lab.submit({ name: "x", held: true });
  fill();
  const { dependencies } = lab.scheduler.engine.step(({ stores }) => stores);
  const waitingBefore = dependencies.waitingBefore.bind(dependencies);
  let reads = 0;
  dependencies.waitingBefore = (id) => ++reads && waitingBefore(id);
  const id = lab.submit({ name: "x", singleton: true });
  expect([why(id), reads]).toEqual([`waits for job ${between} to end, as a singleton`, 2]);
  lab.call("changeJob", { params: { id: member }, body: { name: "x" } });
  cancel(between);
  expect(why(id)).toBe(`waits for job ${member} to end, as a singleton`);
});

test.for([
  [{ singleton: true }, "singleton: needs a name"],
  [{ singleton: true, name: "x", anyDependency: true }, "singleton: cannot be given with anyDependency"],
  [{ warnBeforeSeconds: 5 }, "warnBeforeSeconds: needs a warnSignal"],
  [{ exclusive: true, vramGb: 1 }, "vramGb: cannot be given with exclusive"],
  [{ startAt: "soon" }, "startAt: must be a time"],
])("%j is refused", ([fields, message]) => {
  expect(() => parseJobSpec({ command: "true", ...fields })).toThrow(message);
});
