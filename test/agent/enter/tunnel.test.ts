import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import os from "node:os";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { shows, startWaitingJob } from "../../support/entering.ts";
import { startLab } from "../../support/lab.ts";
import { freePort } from "../../support/processes.ts";
import { forwardTo } from "../../support/tunnel.ts";

/** Echoes all that it gets, and after the end says its hash. */
const ECHO = `socket => { const hash = crypto.createHash("sha256"); socket.on("data", (bytes) => hash.update(bytes)).pipe(socket, { end: false });
  socket.on("end", () => socket.end(hash.digest())); }`;

async function echo(port, bytes) {
  const socket = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true }).end(bytes);
  return (await buffer(socket)).equals(Buffer.concat([bytes, createHash("sha256").update(bytes).digest()]));
}

test("many connections go through at once, half-closed too, and the port stays open across a deploy and an agent's restart", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const { port } = await forwardTo(lab, ECHO);
  const sizes = [0, 1, 5_000_000, ...Array(20).fill(70_000)];
  expect(await Promise.all(sizes.map((size) => echo(port, randomBytes(size))))).toEqual(sizes.map(() => true));

  const open = net.connect(port, "127.0.0.1");
  await once(
    open.on("connect", () => open.write("x")),
    "data",
  );
  const cutShort = text(open).catch((error) => error.code);
  await lab.stopScheduler();
  const madeMeanwhile = echo(port, randomBytes(10));
  await agent.kill();
  await lab.startScheduler();
  await lab.addAgent("cpu");
  expect([await cutShort, await madeMeanwhile]).toEqual(["ECONNRESET", true]);
});

test("only the owner reaches a service, not even an admin", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const { client } = await lab.person("ana");
  const [service, batch] = await Promise.all(
    ["service", "batch"].map((type) => client.submit({ command: lab.gate(), type })),
  );
  await lab.until(service, "running");
  await expect(lab.client.connect("forwardJob", { params: service }, {})).rejects.toMatchObject({ status: 403 });
  await expect(client.connect("forwardJob", { params: batch }, {})).rejects.toThrow("only a service gets one");
});

test("any port of a batch job can be reached, on either loopback address, and one that is closed is named", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const job = await startWaitingJob(lab);
  const port = await freePort();
  const forward = lab.labq(["forward", "last", "--port", `${port}`]);
  const [url] = await shows(forward, /http\S+/);
  await expect(fetch(url)).rejects.toThrow();
  await shows(forward, new RegExp(`nothing listens on the worker's port ${port}`), "stderr");
  const hasIpv6 = Object.values(os.networkInterfaces()).some((each) => each.some(({ address }) => address === "::1"));
  const server = `http.createServer((_, answer) => answer.end("served")).listen(${port}, "${hasIpv6 ? "::1" : "127.0.0.1"}", () => console.log("up"))`;
  await shows(lab.labq(["exec", "last", "--", process.execPath, "-e", server]), /up/);
  expect(await (await fetch(url)).text()).toBe("served");
  expect((await lab.job(job)).history.map(({ message }) => message)).toEqual([
    `admin forwarded port ${port}`,
    "admin ran a command with exec",
  ]);
});

test("a running job's time limit can be extended", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const [extended, other] = await lab.submitMany(2, { command: lab.gate(), type: "service", timeLimitSeconds: 8 });
  await lab.until(extended, "running");
  await lab.call("changeJob", { params: extended, body: { timeLimitSeconds: 3600 } });
  expect((await lab.until(other, "failed")).reason.code).toBe("time_limit");
  expect((await lab.run(["extend", `${extended.id}`, "1h"])).stderr).toContain("its time limit is now 2h");
  lab.open();
  expect(await lab.until(extended, "succeeded")).toMatchObject({ attempt: 1 });
});
