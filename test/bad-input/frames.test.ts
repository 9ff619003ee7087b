import * as fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { joinWorker } from "../../src/durable/operations/agents.ts";
import { endpoints } from "../../src/protocol/endpoints.ts";
import { outcomeOf } from "../../src/protocol/errors.ts";
import { agentFrame, BadMessage, CLOSE, decodeAgentFrames, encodeFrames } from "../../src/protocol/frames.ts";
import { USAGE_POINTS_MAX } from "../../src/protocol/job.ts";
import { parseJobSpec } from "../../src/protocol/job-spec.ts";
import * as limits from "../../src/protocol/limits.ts";
import { validate } from "../../src/protocol/validate.ts";
import { Timeline } from "../simulation/timeline.ts";
import { VirtualScheduler } from "../simulation/virtual-scheduler.ts";
import { startLab } from "../support/lab.ts";
import { runs, withOneOddPart } from "./odd-values.ts";
import { exitOf, framesOf, helloOf, isTaken, largest, USAGE } from "./sample-frames.ts";

const ROW_BYTES_MAX = 2_000_000;

/** A worker that says only what the test has it say. */
function join(scheduler, name, hello = helloOf(name)) {
  const { workerId } = scheduler.engine.step((cluster) => joinWorker(cluster, {}, { body: { name, journalId: name } }));
  const heard = [];
  const far = {
    send: (message) => heard.push(...JSON.parse(message).frames),
    close: () => heard.push({ type: "close" }),
  };
  const connect = () =>
    scheduler.accept("connectWorker", { publicAddress: "127.0.0.1" }, { kind: "worker", id: workerId }, far);
  let socket = connect();
  const send = (...frames) => {
    if (frames[0].type === "hello") socket = connect();
    socket.receive(encodeFrames(frames));
  };
  send(hello);
  const last = (type) => heard.findLast((frame) => frame.type === type);
  const accept = () => send({ type: "accept", nonce: last("offer").nonce, masterPort: 1 });
  return { heard, send, last, accept };
}

const submit = (scheduler, spec) =>
  scheduler.call("submitJob", { body: parseJobSpec({ command: "true", ...spec }) }).job;

/** Two workers, each with a job that it has been told to start and an offer that it has not answered. */
function twoBusyWorkers() {
  const scheduler = new VirtualScheduler(new Timeline(1));
  const [steady, faulty] = ["steady", "faulty"].map((name) => {
    const worker = join(scheduler, name);
    const spec = { vramGb: 1, jobSet: "s", outputs: ["*"], workerLabels: { name } };
    const jobs = [submit(scheduler, spec)];
    worker.accept();
    jobs.push(submit(scheduler, spec));
    return { ...worker, jobs, ref: worker.last("start").order.ref, nonce: worker.last("offer").nonce };
  });
  return { scheduler, steady, faulty };
}

test("the Worker's compiled parser reads a frame exactly as the plain one does", async () => {
  const { ref, nonce } = twoBusyWorkers().faulty;
  const compiled = z.compile(agentFrame, { strict: true });
  const readBy = (schema, frame) => outcomeOf(() => validate(schema, frame));
  const frames = fc.oneof(...framesOf("faulty", ref, nonce).map(withOneOddPart));
  const property = fc.property(
    frames,
    (frame) => void expect(readBy(compiled, frame)).toEqual(readBy(agentFrame, frame)),
  );
  await fc.assert(property, runs(1500));
});

test("nothing that one worker says touches another's jobs, or leaves the cluster unreadable", async () => {
  // The timeline is seeded, so every cluster has these same nonces.
  const sample = twoBusyWorkers();
  const good = [sample.steady, sample.faulty].flatMap(({ ref, nonce }) => framesOf("faulty", ref, nonce));
  const frame = fc.oneof(fc.constantFrom(...good), fc.oneof(...good.map(withOneOddPart)));
  const property = fc.property(fc.array(frame, { minLength: 5, maxLength: 15 }), (frames) => {
    const { scheduler, steady, faulty } = twoBusyWorkers();
    const stateOfSteady = () => ({
      jobs: steady.jobs.map(({ id }) => scheduler.call("getJob", { params: { id } })),
      worker: scheduler.call("listWorkers").workers.find(({ name }) => name === "steady"),
      heard: [...steady.heard],
    });
    const before = stateOfSteady();
    for (const each of frames) {
      try {
        faulty.send(each);
      } catch (error) {
        if (!(error instanceof BadMessage)) throw error;
      }
    }
    expect(stateOfSteady()).toEqual(before);

    scheduler.hibernate();
    for (const name of ["listWorkers", "listQueues", "getStats", "listJobs"]) {
      const answer = JSON.parse(JSON.stringify(scheduler.call(name, { query: { limit: 10 } })));
      expect(endpoints[name].answer.safeParse(answer).error).toBeUndefined();
    }
    expect(scheduler.call("getMetrics")).not.toContain("NaN");
  });
  await fc.assert(property, runs(80));
});

test("on a real socket, an odd frame is applied or closes that socket with the field's name", async (context) => {
  const lab = await startLab(context);
  const steady = await lab.addProtocolWorker("steady");
  const job = await lab.until(await lab.submit({ command: "true" }), "running");
  const faulty = await lab.addProtocolWorker("faulty");
  const frames = fc.oneof(...framesOf("faulty", steady.orders[0].ref, "nonce").map(withOneOddPart));
  for (const frame of await fc.sample(frames, runs(20))) {
    faulty.send(frame);
    if (isTaken(frame)) continue;
    expect(await faulty.closed).toEqual({ code: CLOSE.badMessage, reason: expect.stringMatching(/^\w.*: \w/) });
    await faulty.connect();
  }
  expect([await lab.job(job), (await lab.worker("steady")).state]).toEqual([job, "online"]);
});

test("a huge list is refused by its length, before its items can fill the scheduler's memory with complaints", () => {
  const zeros = Array(500_000).fill(0);
  const hello = helloOf("a");
  const slots = Object.fromEntries(zeros.slice(0, 100_000).map((_, index) => [index, ""]));
  for (const frames of [
    zeros,
    [{ ...hello, attempts: zeros }],
    [{ ...hello, inventory: { ...hello.inventory, slots } }],
  ])
    expect(() => decodeAgentFrames(encodeFrames(frames))).toThrow(/at most|<=/);
});

function largestRowBytes({ database }) {
  const tables = database.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").all();
  const rows = tables.flatMap(({ name }) => database.prepare(`SELECT * FROM ${name}`).all());
  return Math.max(...rows.map((row) => Buffer.byteLength(Object.values(row).join(""))));
}

/** Local workerd takes larger rows than Cloudflare does. Stored, these are 1, 3 and 6 bytes each. */
const FILLERS = ["x", "日", "\u0001"];

test.for(FILLERS)("the largest hello of %j makes a row that Cloudflare takes", (filler) => {
  const text = (length) => filler.repeat(length);
  const { inventory, condition, ...rest } = helloOf("a");
  const card = { ...condition.cards[0], model: text(100), occupied: text(500), withheld: text(500) };
  const hello = largest((count) => ({
    ...rest,
    inventory: {
      ...inventory,
      labels: Object.fromEntries(Array.from({ length: 32 }, (_, n) => [n + text(126), text(256)])),
    },
    condition: {
      ...condition,
      cards: Array.from({ length: limits.CARDS_PER_WORKER_MAX }, (_, id) => ({ ...card, id: `${id}` })),
      lacks: Array(count).fill(text(limits.PATH_LENGTH_MAX + 16)),
    },
  }));
  const scheduler = new VirtualScheduler(new Timeline(1));
  join(scheduler, "a", hello);
  expect(largestRowBytes(scheduler)).toBeGreaterThan(ROW_BYTES_MAX / 4);
  expect(largestRowBytes(scheduler)).toBeLessThan(ROW_BYTES_MAX);
});

test("the largest reports from the largest gang make a row that Cloudflare takes", () => {
  const filler = FILLERS.at(-1);
  const scheduler = new VirtualScheduler(new Timeline(1));
  const { condition } = largest((length) => {
    const { condition, ...hello } = helloOf("a");
    const cardOf = (_, index) => ({ ...condition.cards[0], id: `${100 + index}${filler.repeat(length)}` });
    return {
      ...hello,
      condition: { ...condition, cards: Array.from({ length: limits.CARDS_PER_WORKER_MAX }, cardOf) },
    };
  });
  const names = Array.from({ length: limits.NODES_MAX }, (_, rank) => `${rank}`.padEnd(64, "x"));
  const workers = names.map((name) => join(scheduler, name, { ...helloOf(name), condition }));
  const paths = Array(16).fill(`/${"日".repeat(limits.PATH_LENGTH_MAX - 1)}`);
  const gang = { nodes: limits.NODES_MAX, gpus: limits.CARDS_PER_WORKER_MAX, retries: 1, requirePaths: paths };
  const { id } = submit(scheduler, { ...gang, command: "x".repeat(limits.SPEC_BYTES_MAX - 26_000) });
  for (const worker of workers) worker.accept();

  const reason = (length) => ({ code: filler.repeat(64), message: filler.repeat(length) });
  const series = Array(USAGE_POINTS_MAX).fill(Array(3).fill(0.0000012345678901234567));
  const log = btoa("x".repeat(limits.INLINE_LOG_BYTES_MAX));
  const exited = largest((length) =>
    exitOf(workers[0].last("start").order.ref, {
      failure: reason(1000),
      log,
      usage: { ...USAGE, series, warnings: Array(4).fill({ ...reason(length), code: "" }) },
    }),
  );
  for (const worker of workers) worker.send(exited);
  expect(scheduler.call("getJob", { params: { id } })).toMatchObject({ state: "queued", attempt: 1 });
  expect(largestRowBytes(scheduler)).toBeLessThan(ROW_BYTES_MAX);
});

test("a worker can report all the paths that jobs can make it lack", () => {
  for (const filler of ["日", '"']) {
    const [path] = parseJobSpec({ command: "true", requirePaths: [`/${filler.repeat(511)}`] }).requirePaths;
    const { condition, ...hello } = helloOf("a");
    const lacks = Array(limits.LACKS_MAX).fill(`path:${path}`);
    expect(isTaken({ ...hello, condition: { ...condition, lacks } })).toBe(true);
  }
});
