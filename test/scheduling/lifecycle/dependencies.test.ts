import { expect, test } from "vitest";
import { COHORTS_PER_SET_MAX } from "../../../src/protocol/limits.ts";
import { VirtualLab } from "../../simulation/virtual-lab.ts";

const MEMBER = { jobSet: "s", outputs: ["out"] };
const OF_SET = { inputs: { runs: "set:s" } };

function startLab() {
  const lab = new VirtualLab();
  const machine = lab.addWorker("m", { cpus: 16, features: ["inputs"] });
  const why = (id) => lab.job(id).reason?.message;
  const retry = (id) => lab.call("retryJob", { params: { id } });
  /** The ids that the job's worker is given for its first input, and in how many pages. */
  const listed = (jobId) => {
    const { ref } = lab.spawned.findLast(({ order }) => order.ref.jobId === jobId).order;
    const pages = [];
    for (let after = 0; after !== null; after = pages.at(-1).nextAfter) {
      const query = { ...ref, input: 0, after, limit: 100 };
      pages.push(lab.call("listInput", { query }, { kind: "worker", id: machine.id }));
    }
    return pages.map(({ jobs }) => jobs.map(({ id }) => id));
  };
  return { lab, machine, why, retry, listed };
}

async function expireOutputs(lab) {
  lab.call("changeSettings", { body: { outputRetentionSeconds: 3600 } });
  lab.pass(3 * 3600);
  for (let turn = 0; turn < 5; turn++) {
    lab.call("getStats");
    await new Promise(setImmediate);
  }
}

test("a set means its jobs at the submit, and each condition says what it waits for", () => {
  const { lab, why, listed } = startLab();
  const [good, bad, dropped] = lab.submitMany(3, MEMBER);
  const strict = lab.submit({ afterSets: ["s"] });
  const any = lab.submit({ afterAnySets: ["admin/s"], afterAny: [bad] });
  const report = lab.submit({ ...OF_SET, jobSet: "s" });
  lab.submit(MEMBER);
  expect([strict, any, report].map(why)).toEqual([
    "waits for 3 of the 3 jobs of job set s to succeed",
    `waits for 3 of the 3 jobs of job set s to end, and for job ${bad} to end`,
    "waits for 3 of the 3 jobs of job set s to end",
  ]);
  lab.finish(bad, 1);
  expect([why(strict), why(any)]).toEqual([
    "job set s, which had to succeed first, has 1 failed job",
    "waits for 2 of the 3 jobs of job set s to end",
  ]);
  lab.call("cancelJob", { params: { id: dropped } });
  lab.pass(40);
  lab.scheduler.hibernate();
  lab.finish(good);
  expect(lab.states([strict, any])).toEqual(["cancelled", "running"]);
  expect(why(report)).toBe("waits for the outputs of 1 job of job set s to be stored");
  lab.pass(2);
  expect(listed(report)).toEqual([[good]]);
});

test("a retried member is waited for again, and joins an input only when its reader is retried", () => {
  const { lab, why, retry, listed } = startLab();
  const [first, second] = lab.submitMany(2, MEMBER);
  const report = lab.submit(OF_SET);
  const strict = lab.submit({ afterSets: ["s"], jobSet: "s" });
  lab.finish(first, 1);
  expect(() => retry(strict)).toThrow("has 1 failed job; retry the set first");
  lab.call("retryJobSet", { params: { queue: "admin", set: "s" }, body: { states: ["failed", "cancelled"] } });
  lab.finish(second);
  expect([why(report), why(strict)].join()).toMatch(/1 of the 2 jobs of job set s to end,.*1 of the 2 .* succeed/);
  lab.finish(first, 1);
  lab.pass(2);
  retry(first);
  lab.finish(first);
  lab.pass(2);
  expect(listed(report)).toEqual([[second]]);
  lab.finish(report, 1);
  for (const id of [report, strict]) retry(id);
  expect([listed(report), lab.job(strict).state]).toEqual([[[first, second]], "running"]);
});

test("a dependency on a set writes the same at any size, and its outputs are listed in pages", () => {
  const costs = [2, 250].map((size) => {
    const { lab, listed } = startLab();
    const members = lab.submitMany(size, { ...MEMBER, command: "sleep 1" });
    const changes = () => lab.scheduler.database.prepare("SELECT total_changes() AS count").get().count;
    const before = changes();
    const report = lab.enqueue(OF_SET);
    const cost = changes() - before;
    lab.pass(60);
    expect(listed(report).flat()).toEqual(members);
    return { cost, pages: listed(report).length };
  });
  expect(costs).toEqual([1, 3].map((pages) => ({ cost: costs[0].cost, pages })));
});

test("a set that nobody waits for lists few uploads, and a later reader waits only for those under way", () => {
  const { lab, why } = startLab();
  for (let count = 0; count < 20; count++) {
    lab.finish(lab.submit(MEMBER));
    lab.pass(count < 19 ? 2 : 0);
  }
  const { record } = lab.scheduler.database.prepare("SELECT record FROM job_sets").get();
  expect(JSON.parse(record).uploadingIds).toHaveLength(1);
  const early = lab.submit(OF_SET);
  expect(why(early)).toBe("waits for the outputs of 1 job of job set s to be stored");
  lab.finish(lab.submit(MEMBER));
  lab.pass(2);
  expect(lab.states([early, lab.submit(OF_SET)])).toEqual(["running", "running"]);
});

test("many jobs wait for one set, and for a bounded number of its sizes", () => {
  const { lab, retry } = startLab();
  const member = lab.submit(MEMBER);
  const readers = lab.submitMany(300, { ...OF_SET, command: "sleep 0" });
  const link = { jobSet: "s", afterAnySets: ["s"], command: "sleep 0 1" };
  const chain = lab.submitMany(COHORTS_PER_SET_MAX, link);
  expect(() => lab.submit(link)).toThrow(`at ${COHORTS_PER_SET_MAX} different sizes`);
  lab.finish(member);
  lab.pass(60);
  expect([new Set(lab.states(readers)), new Set(lab.states(chain))]).toEqual([
    new Set(["succeeded"]),
    new Set(["failed"]),
  ]);
  lab.submit(link);
  expect(() => retry(chain[0])).toThrow("has changed too much; submit it anew");
});

const loseOutputs = (lab, machine, id) => {
  lab.finish(id);
  machine.powerOff();
  lab.pass(600);
};

test.for([
  ["fails", (lab, _, id) => lab.finish(id, 1), /job \d+ failed|has 1 failed job, and none that succeeded/],
  ["is cancelled", (lab, _, id) => lab.call("cancelJob", { params: { id } }), /job \d+ was cancelled|1 cancelled job/],
  [
    "leaves files out",
    (lab, _, id) => Object.assign(lab, { isPartial: () => true }).finish(id),
    /outputs of job \d+ are partial/,
  ],
  ...["loseWorker", "removeWorker"].map((operation) => [
    `meets ${operation}`,
    (lab, machine, id) => {
      loseOutputs(lab, machine, id);
      expect(lab.states([id + 1, id + 2])).toEqual(["queued", "queued"]);
      lab.call(operation, { params: { name: "m" } });
    },
    /the outputs of job \d+ were lost with m/,
  ]),
  [
    "never stores its outputs",
    (lab, machine, id) => loseOutputs(lab, machine, id) ?? expireOutputs(lab),
    /the outputs of job \d+ have expired/,
  ],
])("when an input's job %s, its readers end and new ones are refused", async ([, harm, cause]) => {
  const { lab, machine, why } = startLab();
  const parent = lab.submit({ ...MEMBER, graceSeconds: 0 });
  const specs = [{ inputs: { in: `job:${parent}` } }, OF_SET];
  const readers = specs.map((spec) => lab.submit(spec));
  await harm(lab, machine, parent);
  lab.pass(2);
  expect(lab.states(readers)).toEqual(["cancelled", "cancelled"]);
  for (const [index, id] of readers.entries()) {
    expect(why(id)).toMatch(/^the input (in=job:\d+|runs=set:admin\/s) cannot arrive: /);
    expect(why(id)).toMatch(cause);
    expect(() => lab.submit(specs[index])).toThrow(why(id));
  }
});

test("a submit is refused for what is absent, keeps no files, or is another person's", () => {
  const { lab } = startLab();
  const [ana, ben] = [lab.caller("ana"), lab.caller("ben")];
  const [bare, anas] = [lab.submit({ jobSet: "bare" }), lab.submit(MEMBER, ana)];
  for (const [fields, caller, message] of [
    [{ afterSets: ["none"] }, ana, "there is no job set none"],
    [{ afterAny: [99] }, ana, "afterAny: there is no job 99"],
    [{ inputs: { in: "job:99" } }, ana, "inputs: there is no job 99"],
    [{ inputs: { in: `job:${bare}` } }, undefined, "was submitted with no outputs"],
    [{ inputs: { in: "set:bare" } }, undefined, "no job of job set bare was submitted with outputs"],
    [{ inputs: { in: `job:${anas}` } }, ben, `job ${anas} belongs to ana`],
    [OF_SET, ben, "job set s has jobs of ana"],
  ])
    expect(() => lab.submit(fields, caller)).toThrow(message);
  lab.submit(OF_SET);
  lab.submit({ afterSets: ["s"] }, ben);
  lab.submit(MEMBER, ben);
  expect(lab.job(lab.submit(OF_SET, ben)).inputs).toEqual({ runs: "set:ben/s" });
  expect(() => lab.submit(OF_SET)).toThrow("several queues have a job set s; say which: ana/s");
});

test("a worker is refused outputs that expired while their reader waited for room", async () => {
  const { lab, listed } = startLab();
  lab.finish(lab.submit(MEMBER));
  const report = lab.submit({ ...OF_SET, held: true });
  await expireOutputs(lab);
  lab.call("releaseJob", { params: { id: report } });
  expect(() => listed(report)).toThrow(/the outputs of job \d+ have expired/);
});
