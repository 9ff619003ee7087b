import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";

const urlOf = (name) => `https://hooks.example/${name}`;

function startLab() {
  const lab = new VirtualLab();
  const machine = lab.addWorker("a", { slots: 50, cpus: 50 });
  const person = (name, hasWebhook = true) => {
    const caller = lab.caller(name);
    const setWebhook = (sealedUrl = urlOf(name)) => lab.call("putWebhook", { sealedUrl, format: "json" }, caller);
    if (hasWebhook) setWebhook();
    return {
      caller,
      setWebhook,
      submit: (fields) => lab.enqueue({ command: "sleep 1", notify: true, ...fields }, caller),
      messages: () => lab.scheduler.posted.filter(({ url }) => url === urlOf(name)),
      lines: () =>
        lab.scheduler.posted
          .filter(({ url }) => url === urlOf(name))
          .flatMap(({ notices }) => notices.map(({ text }) => text)),
      webhook: () => lab.call("getWebhook", {}, caller),
    };
  };
  /** Deliveries are promises, which settle only between ticks. */
  const wait = async (seconds, tickSeconds = 1) => {
    for (let passed = 0; passed < seconds; passed += tickSeconds) {
      lab.pass(tickSeconds);
      await setImmediate();
    }
  };
  return { lab, machine, person, wait, ana: person("ana") };
}

test("a job posts once, after its last retry, with the end of its log, and then the cluster sleeps", async () => {
  const { lab, machine, ana, wait } = startLab();
  machine.inlineLog = btoa(`${"old\n".repeat(50)}\x1b[31mValueError\x1b[0m\x07\r\n`);
  const id = ana.submit({ command: "sleep 5 3", name: "train\nnow", retries: 2 });
  ana.submit({ notify: undefined });
  await wait(200);
  expect(ana.messages()).toMatchObject([
    {
      notices: [
        {
          kind: "failure",
          jobId: id,
          state: "failed",
          text: expect.stringMatching(/\(train now\) failed on a after 5s: exited with code 3$/),
        },
      ],
      log: { jobId: id, text: `${"old\n".repeat(19)}ValueError` },
    },
  ]);
  expect([lab.job(id).attempt, lab.scheduler.alarmAtMs]).toEqual([3, null]);
});

test("a log that never arrives holds its message for a minute, and then its last segment stands in", async () => {
  const { lab, machine, ana, wait } = startLab();
  machine.inlineLog = undefined;
  const id = ana.submit({ command: "sleep 1 1" });
  await wait(30);
  lab.scheduler.hibernate();
  const folder = `logs/${id}/1-${lab.spawned[0].order.ref.nonce}/0/segments`;
  lab.scheduler.files.set(`${folder}/0000000000000006`, "first\n").set(`${folder}/0000000000000011`, "last\n");
  expect(ana.messages()).toEqual([]);
  await wait(35);
  expect(ana.messages()).toMatchObject([{ log: { text: "last" } }]);
});

test("a set that is submitted one job at a time, each ending before the next, is one message", async () => {
  const { lab, ana, wait } = startLab();
  const ids = [];
  for (let index = 0; index < 60; index++) {
    ids.push(ana.submit({ jobSet: "grid", command: `sleep 1 ${Number(index % 20 === 7)}` }));
    await wait(index === 30 ? 6 : 3);
    if (index % 7 === 0) lab.scheduler.hibernate();
  }
  await wait(200);
  expect(ana.lines()).toEqual([
    `Job set ana/grid has finished: 57 succeeded, 3 failed. The first failure: job ${ids[7]} failed on a after 1s: exited with code 1`,
  ]);
  ana.submit({ jobSet: "grid", notify: undefined });
  await wait(200);
  expect([ana.messages().length, lab.scheduler.alarmAtMs]).toEqual([1, null]);
});

test("a shared set tells each person who asked once, and shows nobody another's log", async () => {
  const { lab, machine, ana, person, wait } = startLab();
  const [ben, cy] = [person("ben"), person("cy")];
  machine.inlineLog = btoa("private");
  lab.putQueue("team", { members: ["ana", "ben", "cy"] });
  const inSet = { queue: "team", jobSet: "grid" };
  ana.submit(inSet);
  const failed = ben.submit({ ...inSet, command: "sleep 1 1" });
  cy.submit({ ...inSet, command: "sleep 100", notify: undefined });
  await wait(90);
  expect(lab.scheduler.posted).toEqual([]);
  await wait(60);
  const counts = { succeeded: 2, failed: 1, cancelled: 0 };
  expect(ben.messages()).toMatchObject([{ notices: [{ counts }], log: { jobId: failed, text: "private" } }]);
  expect(ana.messages()).toMatchObject([{ notices: [{ counts }] }]);
  expect([ana.messages()[0].log, cy.messages()]).toEqual([undefined, []]);
});

test("a failure that was retried is not its set's first, and a retried set posts again", async () => {
  const { lab, ana, wait } = startLab();
  const [first, second, last] = [0, 1, 2].map(() => ana.submit({ jobSet: "grid", command: "wait" }));
  const retryAndFinish = async (id) => {
    lab.call("retryJob", { params: { id } }, ana.caller);
    await wait(2);
    lab.finish(id);
  };
  await wait(2);
  for (const id of [first, second]) lab.finish(id, 1);
  await retryAndFinish(first);
  lab.finish(last);
  await wait(30);
  await retryAndFinish(second);
  await wait(30);
  expect(ana.lines()).toEqual([
    expect.stringContaining(`2 succeeded, 1 failed. The first failure: job ${second} `),
    "Job set ana/grid has finished: 3 succeeded",
  ]);
});

test.for([
  ["separate jobs", () => undefined],
  ["sets of one job", (index) => `set${index}`],
])("a thousand %s are a few messages, which count them all", async ([, jobSetOf]) => {
  const { lab, ana, wait } = startLab();
  for (let index = 0; index < 1000; index++)
    ana.submit({ jobSet: jobSetOf(index), command: `sleep ${1 + (index % 7)} ${Number(index % 100 === 99)}` });
  await wait(400);
  const sum = (countOf) => ana.messages().reduce((total, message) => total + countOf(message), 0);
  expect(sum(({ notices, omitted }) => notices.length + omitted)).toBe(1000);
  expect(
    sum(({ notices, omittedFailures }) => notices.filter(({ kind }) => kind === "failure").length + omittedFailures),
  ).toBe(10);
  expect(ana.messages().length).toBeLessThan(10);
  expect(lab.scheduler.alarmAtMs).toBeNull();
});

test("notifyOn chooses the events, and a set posts only its first start", async () => {
  const { person, wait } = startLab();
  const kindsOf = { all: [], failure: [], set: [], off: [] };
  const people = Object.fromEntries(Object.keys(kindsOf).map((name) => [name, person(name)]));
  const notifyOn = ["start", "requeue", "end"];
  people.all.submit({ notifyOn, command: "sleep 30 1", retries: 1 });
  people.off.submit({ notifyOn, notify: false });
  for (let index = 0; index < 9; index++) people.set.submit({ notifyOn, jobSet: "grid", maxParallel: 1 });
  const onFailure = { notify: undefined, notifyOn: ["failure"] };
  for (const jobSet of [undefined, "fine"]) people.failure.submit({ ...onFailure, jobSet });
  people.failure.submit({ ...onFailure, after: [people.failure.submit({ command: "sleep 1 1", notify: false })] });
  await wait(200);
  for (const name in kindsOf)
    kindsOf[name] = people[name].messages().flatMap(({ notices }) => notices.map(({ kind }) => kind));
  expect(kindsOf).toEqual({
    all: ["start", "requeue", "start", "failure"],
    failure: ["failure"],
    set: ["start", "end"],
    off: [],
  });
});

test("webhooks that hang delay nobody else, are retried two at a time, and are given up", async () => {
  const { lab, ana, person, wait } = startLab();
  const others = Array.from({ length: 8 }, (_, index) => person(`hung${index}`));
  let [hanging, mostHanging] = [0, 0];
  lab.scheduler.answerPost = async (url) => {
    if (url === urlOf("ana")) return null;
    mostHanging = Math.max(mostHanging, ++hanging);
    await new Promise((resolve) => lab.time.after(10_000, resolve));
    hanging--;
    return { message: "no answer within 10 s" };
  };
  for (const other of others) other.submit();
  await wait(12);
  mostHanging = 0;
  await wait(20);
  ana.submit();
  await wait(3);
  expect([ana.messages().length, mostHanging]).toEqual([1, 2]);
  await wait(30 * 3600, 10);
  expect(others.map((other) => other.messages().length)).toEqual(Array(8).fill(35));
  expect(others[0].webhook()).toMatchObject({ waitingNotices: 0, lastFailure: { message: "no answer within 10 s" } });
  expect(lab.scheduler.alarmAtMs).toBeNull();
});

test("Retry-After is kept, a refused body is not sent again, and a new URL gets what waits", async () => {
  const { lab, ana, wait } = startLab();
  const answers = [{ message: "429", retryAfterMs: 100_000 }, { message: "400", isFinal: true }, { message: "404" }];
  lab.scheduler.answerPost = () => answers.shift() ?? null;
  ana.submit();
  await wait(99);
  expect(ana.messages()).toHaveLength(1);
  await wait(200);
  expect([ana.messages().length, ana.webhook().waitingNotices]).toEqual([2, 0]);
  const id = ana.submit();
  await wait(2);
  expect(ana.setWebhook(urlOf("new")).lastFailure).toBeUndefined();
  await wait(60);
  expect(lab.scheduler.posted.slice(3)).toMatchObject([{ url: urlOf("new"), notices: [{ jobId: id }] }]);
});

test("a warning reaches a person who has a webhook, until the person is removed", async () => {
  const { lab, ana, wait } = startLab();
  const warn = (name) => lab.scheduler.engine.step(({ notices }) => notices.tellPerson(name, "A drain is planned"));
  for (const name of ["ana", "nobody"]) warn(name);
  await wait(1);
  warn("ana");
  lab.call("removeUser", { params: { name: "ana" }, query: { jobs: "cancel" } });
  warn("ana");
  await wait(100);
  expect([lab.scheduler.posted.length, ana.lines()]).toEqual([1, ["A drain is planned"]]);
  expect(lab.scheduler.database.prepare("SELECT * FROM notices").all()).toEqual([]);
});

test("a set's notification adds a few rows in all, a lone job's a few each, and both are charged to their owner", async () => {
  const cost = async (fields, count) => {
    const { lab, ana, wait } = startLab();
    lab.call("changeSettings", { body: { maxRowsWrittenPerDay: 100_000 } });
    for (let index = 0; index < count; index++) ana.submit({ command: `sleep ${1 + index}`, ...fields });
    await wait(300);
    return lab.scheduler.engine.step(({ stores, step }) => stores.meter.chargedTo("ana", step.nowMs));
  };
  for (const [jobSet, count] of [
    ["grid", 40],
    [undefined, 1],
  ]) {
    const added = (await cost({ jobSet }, count)) - (await cost({ jobSet, notify: undefined }, count));
    expect(added).toBeGreaterThan(0);
    expect(added).toBeLessThan(10);
  }
});

test("a queue's notices, as 0.1.0 stored them, are sent as they were", async () => {
  const { lab, wait } = startLab();
  lab.putQueue("vision", { webhookUrl: urlOf("vision") });
  const record = { queue: "vision", lines: ["Job 1 (&lt;a&gt; &amp;lt;) failed"], omitted: 2, tries: 3, dueMs: 0 };
  lab.scheduler.database.prepare("INSERT INTO notices VALUES ('vision', ?)").run(JSON.stringify(record));
  lab.scheduler.hibernate();
  lab.call("getStats");
  await wait(10);
  expect(lab.scheduler.posted).toEqual([{ url: urlOf("vision"), text: `${record.lines[0]}\nAnd 2 more.` }]);
});

test("a queue's webhook at Discord gets Discord's body, and never a log", async () => {
  const { lab, machine, ana, wait } = startLab();
  machine.inlineLog = btoa("private");
  lab.putQueue("ana", { webhookUrl: "https://chat.example/api/webhooks/1/token" });
  const id = ana.submit({ command: "sleep 1 1", notify: undefined });
  await wait(5);
  expect(lab.scheduler.posted).toMatchObject([
    { content: `Job ${id} of ana failed: exited with code 1`, allowed_mentions: { parse: [] } },
  ]);
});
