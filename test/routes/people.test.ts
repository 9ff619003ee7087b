import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Channel } from "../../src/client/channel.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { startLab } from "../support/lab.ts";
import { freePort } from "../support/processes.ts";

const watch = (client, { id }) => Channel.open((listener) => client.connect("watchJob", { params: { id } }, listener));

test("a person is added with one line, and removed with all that was theirs, on the record", async (context) => {
  const lab = await startLab(context);
  const { stdout } = await lab.run(["user", "add", "ana", "--unix-user", "ana1"]);
  const [, token] = new RegExp(`^npm install -g ${lab.url}/install/labq.tgz && labq login ${lab.url} (\\S+)\n$`).exec(
    stdout,
  );
  const ana = lab.client.with({ token });
  await lab.call("putQueue", {
    params: { queue: "vision" },
    body: { members: ["ana", "ben"], webhookUrl: "https://hooks.example/placeholder" },
  });
  await ana.call("putSecret", { params: { name: "KEY" }, body: { value: "x" } });
  await Array.fromAsync(ana.submitAll(Array(600).fill({ command: "true" })));
  const bystander = await lab.submit({ command: "true" });
  const channel = await watch(ana, bystander);
  expect((await lab.run(["user", "list"])).stdout).toMatch(/ana +ana1 +user/);

  expect((await lab.run(["user", "remove", "ana"])).code).toBe(0);
  await expect.poll(() => channel.closing?.code).toBe(CLOSE.revoked);
  await expect(ana.call("getCaller")).rejects.toMatchObject({ status: 401 });
  await expect.poll(async () => (await lab.call("getStats")).jobs).toMatchObject({ cancelled: 600, queued: 1 });
  expect((await lab.inspect()).rows).toMatchObject({ secrets: 0, tokens: 0, people: 0 });
  const { entries } = await lab.call("listAudit", { query: {} });
  expect(entries.map(({ who, action }) => `${who} ${action}`)).toEqual(
    ["removeUser", "putQueue", "putUser", "createToken"].map((action) => `admin ${action}`),
  );
  const queue = await lab.call("getQueue", { params: { queue: "vision" } });
  expect([queue.members, JSON.stringify([entries, queue]).includes("placeholder")]).toEqual([["ben"], false]);
});

test("a token expires, and its socket carries nothing after that", async (context) => {
  const lab = await startLab(context);
  const job = await lab.submit({ command: "true" });
  const { token } = await lab.call("createToken", { body: { name: "guest", role: "viewer", expiresInSeconds: 5 } });
  const guest = lab.client.with({ token });
  const channel = await watch(guest, job);
  await channel.next();
  await expect.poll(() => guest.call("getCaller").catch((error) => error.message)).toContain("the token expired at");
  await lab.cancel(job);
  expect([await channel.next(), channel.closing.code]).toEqual([null, CLOSE.revoked]);
});

test("notices reach a webhook that hangs and fails at first, escaped and gathered, and hold nothing up", async (context) => {
  const lab = await startLab(context);
  const [taken, held] = [[], []];
  const hook = http.createServer(async (request, response) => {
    const { text } = await json(request);
    if (held.length === 0) held.push(response);
    else response.end(`${taken.push(text)}`);
  });
  await once(hook.listen(0, "127.0.0.1"), "listening");
  lab.closeWith(() => hook.close().closeAllConnections());
  await lab.run(["queue", "set", "admin", "--webhook", `http://127.0.0.1:${hook.address().port}/hook`]);
  const worker = await lab.addProtocolWorker("a", { cpus: 64 });
  const [first] = await lab.submitMany(30, { command: "false", name: "<!channel>", jobSet: "grid" });
  await expect.poll(() => worker.orders).toHaveLength(30);
  worker.exit(worker.orders[0].ref, 1);
  await expect.poll(() => held).toHaveLength(1);
  for (const { ref } of worker.orders.slice(1)) worker.exit(ref, 1);
  await expect.poll(async () => (await lab.call("getStats")).jobs.failed).toBe(30);
  held[0].writeHead(503).end();

  await expect.poll(() => taken).toHaveLength(1);
  const lines = taken[0].split("\n");
  expect([lines[0], ...lines.slice(20)]).toEqual([
    `Job ${first.id} (&lt;!channel&gt;) of admin failed: exited with code 1`,
    "Job set admin/grid has finished: 30 failed",
    "And 10 more.",
  ]);

  await lab.evict();
  const shown = /webhook of queue admin last failed at 20\S+Z: the answer had status 503/;
  expect((await lab.run(["queue", "list"])).stdout).toMatch(shown);
  const failureFor = async (client) => (await client.call("listQueues")).queues[0].lastWebhookFailure;
  expect(await failureFor((await lab.person("ana")).client)).toBeUndefined();
  await lab.run(["queue", "set", "admin", "--webhook", `http://127.0.0.1:${await freePort()}/password`]);
  expect(await failureFor(lab.client)).toBeUndefined();
  await lab.until(await lab.submit({ command: "false" }), "running");
  worker.exit(worker.orders.at(-1).ref, 1);
  await expect.poll(() => failureFor(lab.client)).toEqual({ at: expect.any(String), message: "the connection failed" });
  await lab.run(["queue", "set", "admin", "--webhook", "none"]);
  await expect.poll(async () => (await lab.inspect()).rows.notices).toBe(0);
});
