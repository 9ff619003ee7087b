import { expect, test } from "vitest";
import { TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { startLab } from "../support/lab.ts";
import { ProtocolWorker } from "../support/protocol-worker.ts";

async function addCluster(lab, name) {
  const { token } = await lab.call("createCluster", { body: { name } });
  return { token, client: lab.client.with({ token }) };
}

test("a removed cluster leaves no file or socket, and nothing of it works in a later one of its name", async (context) => {
  const lab = await startLab(context);
  const [physics, neighbour] = [await addCluster(lab, "physics"), await addCluster(lab, "physics-2")];
  const kept = await neighbour.client.submit({ command: "true" });
  const worker = new ProtocolWorker("gpu");
  lab.closeWith(() => worker.close());
  await worker.join(
    physics.client.with(await physics.client.call("createToken", { body: { name: "a", role: "agent" } })),
  );
  await worker.connect();
  const job = await physics.client.submit({ command: "true" });
  const { ref } = (await worker.take("start")).order;
  const { ticket } = await worker.client.call("createTicket", { body: { ref, use: "log" } });
  const relayed = Promise.withResolvers();
  const listener = { onOpen() {}, onMessage() {}, onClose: relayed.resolve };
  await physics.client.connect("streamLog", { params: { id: job.id }, query: {} }, listener);
  await fetch(`${lab.url}/test/fill?prefix=physics/logs/&count=2010`);
  await fetch(`${lab.url}/test/fill?prefix=physics-2/logs/&count=1`);

  const remove = (name, confirm, token) => lab.request("DELETE", `/v1/clusters/${name}?confirm=${confirm}`, { token });
  const refusals = [
    remove("physics", "physics", physics.token),
    remove("physics", "physics-2"),
    remove("default", "default"),
    remove("nowhere", "nowhere"),
  ];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([403, 400, 409, 404]);
  expect((await lab.run(["cluster", "remove", "physics"])).stderr).toContain("add --confirm physics");

  expect((await remove("physics", "physics")).body).toEqual({ isDone: false, deletedFiles: 2000 });
  expect((await worker.take("stop")).ref).toEqual(ref);
  for (const closed of [worker.closed, relayed.promise]) expect((await closed).code).toBe(CLOSE.revoked);
  await expect(addCluster(lab, "physics")).rejects.toThrow("still being removed");
  for (let repeats = 0; repeats < 2; repeats++)
    expect((await lab.run(["cluster", "remove", "physics", "--confirm", "physics"])).stdout).toContain("is gone");
  expect(await lab.files()).toEqual(["physics-2/logs/0"]);

  await lab.stopScheduler();
  await lab.startScheduler();
  const later = await addCluster(lab, "physics");
  expect((await later.client.submit({ command: "true" })).id).toBe(1);
  for (const client of [physics.client, worker.client])
    await expect(client.call("getCaller")).rejects.toThrow("this cluster has been removed");
  // A late upload lands in the old folder, which the removed cluster's alarm sweeps.
  await lab.request("PUT", TICKET_PATHS.log, { token: ticket, body: "late" });
  expect((await lab.files()).filter((key) => key.startsWith("physics.2/"))).toEqual([]);
  await fetch(`${lab.url}/test/ring?cluster=physics`);
  expect(await lab.files()).toEqual(["physics-2/logs/0"]);
  expect((await neighbour.client.call("listJobs", { query: {} })).jobs).toMatchObject([{ id: kept.id }]);
});
