// What release 0.2.0 was the first to store, and the check that it opens. Nothing here may depend on the day of opening.
import { eventually } from "../support/scratch.ts";
import { slurmSpec } from "../support/slurm-jobs.ts";
import { startReceiver } from "../support/webhooks.ts";

/** The webhook's URL is stored sealed, so its port cannot change. Systems give out no port this low by themselves. */
const WEBHOOK_PORT = 28_417;
const PLAN_SECONDS = 300 * 86_400;
const LOSSES = `for step in 1 2; do echo "{\\"step\\": $step, \\"loss\\": 0.$step}"; done >>"$LABQ_METRICS"`;
const SERIES = [1, 2].map((step) => ({ step, loss: step / 10 }));
const GATE = "until [ -e ../go ]; do sleep 0.1; done";

async function outputOf(running) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(`labq exited with ${code}: ${stderr}`);
  return stdout;
}

/** Call while the agent "real" runs. One job is left running there until its `work/go` exists. */
export async function storeAdditions(lab, ana) {
  const labq = (...args) => outputOf(lab.run(args, ana));
  const ids = {};
  const submit = async (name, spec) => {
    const job = await ana.client.submit({ name, command: "true", ...spec });
    ids[name] = job.id;
    return job;
  };
  const finish = async (name, spec) =>
    lab.until(
      await submit(name, spec),
      ({ state, outputsState }) => state === "succeeded" && outputsState !== "pending",
    );

  // The second version shares a pack with the first, which only a waiting job still holds.
  lab.write("project/corpus/same", "in both\n");
  lab.write("project/corpus/sub/changed", "first\n");
  await labq("data", "push", "corpus", "project/corpus");
  const cached = await finish("cached", {
    command: `cp in/sub/changed out; ${LOSSES}`,
    inputs: { in: "data:corpus" },
    outputs: ["out"],
    jobSet: "grid",
  });
  const parent = await submit("parent", { command: "echo second >out", outputs: ["out"], jobSet: "grid", held: true });
  await submit("reader", {
    command: "cat data/same data/sub/changed job/out set/*/out",
    inputs: { data: "data:corpus", job: `job:${cached.id}`, set: "set:grid" },
  });
  lab.write("project/corpus/sub/changed", "second\n");
  await labq("data", "push", "--shared", "corpus", "project/corpus");
  await labq("data", "rm", "corpus@1");

  const waits = {
    afterAny: [parent.id],
    afterStart: [parent.id],
    afterFailure: [parent.id],
    afterSets: ["grid"],
    afterAnySets: ["grid"],
  };
  for (const [kind, parents] of Object.entries(waits)) await submit(kind, { [kind]: parents });
  await submit("anyDependency", { after: [parent.id, ids.afterFailure], anyDependency: true });
  await submit("singleton", { name: "parent", singleton: true });
  await submit("startAt", { startAt: new Date(Date.now() + PLAN_SECONDS * 1000).toISOString() });

  const batch = (name, fields) =>
    slurmSpec(lab, '#!/bin/sh\nsrun --label echo "$GREETING"\n', {
      ...{ client: ana.client, env: { GREETING: "hello" }, name, workdir: "/", slurm: { stdout: "/dev/null" } },
      ...fields,
    });
  await finish("batchEnded", await batch("batchEnded"));
  await submit("batchHeld", await batch("batchHeld", { held: true }));
  await lab.configure({ slurmPartitions: { new: { room: "new" } } });

  const saving = `echo saved >"$LABQ_CHECKPOINT_DIR/state"`;
  const saver = await finish("saver", { command: saving });
  await submit("resumer", { command: 'cat "$LABQ_CHECKPOINT_DIR/state"', resume: saver.id, held: true });

  const unsent = await submit("unsent", { command: `${GATE}; ${LOSSES}; echo kept >out`, outputs: ["out"] });
  await lab.until(unsent, "running");
  await labq("requeue", `${unsent.id}`, "--reason", "for the demo");
  await lab.until(unsent, ({ state, attempt }) => state === "running" && attempt === 2);
  await labq("exec", `${unsent.id}`, "--", "true");

  await lab.addProtocolWorker("lent", { labels: { state: "lent" }, dedicatedTo: "state" });
  await lab.call("changeWorker", { params: { name: "lent" }, body: { owners: ["ana"] } });
  const drain = { at: new Date(Date.now() + PLAN_SECONDS * 1000).toISOString(), reason: "a new driver" };
  await lab.call("planDrain", { params: { name: "lent" }, body: drain });
  const thesis = { queue: "thesis" };
  await lab.call("putQueue", { params: thesis, body: { weight: 3, idleLimitSeconds: 3600, shareLogs: true } });
  const { boost } = await lab.call("boostQueue", { params: thesis, body: { weight: 10, forSeconds: PLAN_SECONDS } });

  // A message is left waiting for its next try.
  const receiver = await startReceiver(lab, "json", WEBHOOK_PORT);
  receiver.refusals = Array(100).fill([503]);
  await labq("notify", "set", receiver.url);
  await finish("notified", { notify: true });
  await eventually("a failed delivery", async () => (await ana.client.call("getWebhook")).lastFailure);

  // No private key belongs in a repository, and labq never reads this one.
  await labq("ssh-config");
  lab.write("config/labq/ssh/key", "stands for the private key\n");
  return { ids, drainAt: drain.at, boostUntil: boost.until };
}

/** Call before the stored scheduler starts, which posts what waits. Gives the check to run once the agent is back. */
export async function prepareCheckOfAdditions(lab, { ids, drainAt, boostUntil }, expect) {
  const receiver = await startReceiver(lab, "json", WEBHOOK_PORT);
  const job = (name) => ({ id: ids[name] });
  const labq = (...args) => outputOf(lab.run(args, { env: { LABQ_URL: "", LABQ_TOKEN: "" } }));
  const linesOf = async (...args) => (await labq(...args)).trim().split("\n");

  return async () => {
    await expect.poll(() => receiver.texts.join()).toContain(`Job ${ids.notified} (notified) succeeded`);
    expect(await lab.worker("lent")).toMatchObject({
      owners: ["ana"],
      plannedDrain: { at: drainAt, reason: "a new driver" },
      isDrained: Date.now() > Date.parse(drainAt),
    });
    expect(await lab.call("getQueue", { params: { queue: "thesis" } })).toMatchObject({
      ...{ idleLimitSeconds: 3600, shareLogs: true },
      ...(Date.now() > Date.parse(boostUntil) ? { weight: 3 } : { weight: 10, boost: { before: { weight: 3 } } }),
    });
    expect((await lab.call("getSettings")).slurmPartitions).toEqual({ new: { room: "new" } });

    const unsent = await lab.until(job("unsent"), ({ outputsState }) => outputsState === "complete");
    expect(unsent.history.map(({ code }) => code)).toEqual(["requeued", "entered"]);
    await labq("get", `${ids.unsent}`, "--to", "unsent");
    expect(lab.lines("unsent/out")).toEqual(["kept"]);
    for (const name of ["cached", "unsent"]) {
      expect((await lab.job(job(name))).metrics).toEqual(SERIES.at(-1));
      expect((await linesOf("metrics", `${ids[name]}`)).map((line) => JSON.parse(line))).toEqual(SERIES);
    }

    const waiters = ["reader", "afterAny", "afterStart", "afterSets", "afterAnySets", "anyDependency", "singleton"];
    for (const name of [...waiters, "afterFailure"]) expect((await lab.job(job(name))).state, name).toBe("queued");
    await labq("release", `${ids.parent}`, `${ids.batchHeld}`, `${ids.resumer}`);
    for (const name of waiters) await lab.until(job(name), "succeeded");
    await lab.until(job("afterFailure"), "cancelled");
    const { spec } = await lab.job(job("startAt"));
    await lab.until(job("startAt"), Date.now() > Date.parse(spec.startAt) ? "succeeded" : "queued");
    expect(await lab.log(job("reader"))).toBe("in both\nfirst\nfirst\nfirst\nsecond\n");
    expect(await lab.log(job("resumer"))).toMatch(/^saved$/m);

    await labq("data", "pull", "corpus", "--to", "corpus");
    expect([...lab.lines("corpus/same"), ...lab.lines("corpus/sub/changed")]).toEqual(["in both", "second"]);
    lab.write("corpus/more", "third\n");
    const pushed = JSON.parse(await labq("data", "push", "--json", "corpus", "corpus"));
    expect(pushed).toMatchObject({ version: 3, files: 3, uploadedBytes: "third\n".length });

    for (const name of ["batchEnded", "batchHeld"]) {
      expect(await lab.log(job(name))).toBe("0: hello\n");
      expect(await linesOf("slurm", "sacct", "-nP", "-j", `${ids[name]}`, "-o", "JobID,State")).toEqual(
        ["", ".batch", ".0"].map((step) => `${ids[name]}${step}|COMPLETED`),
      );
    }

    expect(await labq("ssh-config")).toContain(`IdentityFile "${lab.path("config/labq/ssh/key")}"`);
    expect(lab.lines("config/labq/ssh/key")).toEqual(["stands for the private key"]);
  };
}
