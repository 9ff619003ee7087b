import fs from "node:fs";
import net from "node:net";
import { expect, test } from "vitest";
import { Channel } from "../../src/client/channel.ts";
import { readProc } from "../../src/node/processes.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { RELAYED_PER_TOKEN_MAX } from "../../src/protocol/limits.ts";
import { VISITS_PER_ATTEMPT_MAX } from "../../src/protocol/visit.ts";
import { startWaitingJob } from "../support/entering.ts";
import { startLab } from "../support/lab.ts";
import { forwardTo } from "../support/tunnel.ts";

const peakMiBOf = (pid) => /VmHWM:\s+(\d+)/.exec(readProc(pid, "status"))?.[1] / 1024;

test("a log of 1 GB keeps its start and its end, and the agent never holds it in memory", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  await lab.log(await lab.submit({ command: "seq 1 2000" }));
  const smallPeakMiB = peakMiBOf(agent.pid);
  const log = await lab.log(
    await lab.submit({ command: "echo first; yes 'a line of a very chatty job' | head -c 1000000000; echo last" }),
  );
  expect([log.slice(0, 6), log.slice(-5), Math.round(log.length / 2 ** 20)]).toEqual(["first\n", "last\n", 80]);
  expect(log.match(/^\[labq: \d+ bytes of output were dropped.*/gm)).toHaveLength(1);

  // Less than the stored log's size. What it does grow by is garbage that has not been collected yet.
  expect(peakMiBOf(agent.pid) - smallPeakMiB).toBeLessThan(64);
});

test("an output of 2 GB goes up and comes down in constant memory", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const job = await lab.submit({
    command: "echo start > model; truncate -s 2G model; echo end >> model",
    outputs: ["model"],
  });
  const get = lab.labq(["get", `${job.id}`]);
  let getPeakMiB = 0;
  const sampler = setInterval(() => (getPeakMiB = peakMiBOf(get.pid) || getPeakMiB), 200);
  const { code, stderr } = await get.done.finally(() => clearInterval(sampler));
  expect(code, stderr + agent.stderr).toBe(0);
  expect(fs.statSync(lab.path("model")).size).toBe(2 ** 31 + 4);
  expect(Math.max(peakMiBOf(agent.pid), getPeakMiB)).toBeLessThan(400);
});

test("a reader that stalls on 1 GB holds back its sender, fills nobody's memory, and delays no log", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const firehose = `async (socket) => { for (let sent = 1; sent <= 1024; sent++) {
    await new Promise((resolve) => socket.write(Buffer.alloc(2 ** 20), resolve)); fs.appendFileSync("${lab.path("sent")}", "x\\n"); } socket.end(); }`;
  const { port, forward } = await forwardTo(lab, firehose);
  const reader = net.connect(port, "127.0.0.1");
  await expect.poll(() => lab.lines("sent").length).toBeGreaterThan(0);
  const run = lab.labq(["run", "--no-code", "--", "sh", "-c", `sleep 3; echo alive; ${lab.gate()}`]);
  await expect.poll(() => run.stdout).toBe("alive\n");
  // The window, and what the kernel buffers at both ends.
  expect(lab.lines("sent").length).toBeLessThan(100);
  let received = 0;
  for await (const bytes of reader) received += bytes.length;
  expect([received, Math.max(peakMiBOf(agent.pid), peakMiBOf(forward.pid)) < 300]).toEqual([2 ** 30, true]);
});

test("one token cannot take all of the Relay's sockets", async (context) => {
  const lab = await startLab(context);
  await lab.addProtocolWorker("w", { slots: { service: 2 } });
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const connect = async ({ client }, params) => {
    const channel = await Channel.open((listener) => client.connect("forwardJob", { params, query: {} }, listener));
    lab.closeWith(() => channel.close());
  };
  const jobs = [];
  for (const { client } of [ana, ben])
    jobs.push(await lab.until(await client.submit({ command: "wait", type: "service" }), "running"));
  for (let count = 0; count < RELAYED_PER_TOKEN_MAX; count++) await connect(ana, jobs[0]);
  await expect(connect(ana, jobs[0])).rejects.toMatchObject({ status: 429 });
  await connect(ben, jobs[1]);
});

test("commands whose clients have died make room for new ones", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const job = await startWaitingJob(lab);
  for (let count = 0; count < VISITS_PER_ATTEMPT_MAX; count++) {
    const channel = await Channel.open((listener) =>
      lab.client.connect("enterJob", { params: job, query: {} }, listener),
    );
    await channel.next();
    channel.send(JSON.stringify({ type: "open", id: crypto.randomUUID(), command: ["true"] }));
    expect([await channel.next(), await channel.next()].map((text) => JSON.parse(text).type)).toEqual([
      "opened",
      "exit",
    ]);
    channel.close(CLOSE.retry);
  }
  expect(await job.exec("echo in").done).toMatchObject({ code: 0, stdout: "in\n" });
});
