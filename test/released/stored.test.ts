import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../support/lab.ts";
import { prepareCheckOfAdditions } from "./additions-0.2.0.ts";
import { unpackLab } from "./archive.ts";

const RELEASES = fs.globSync("stored-*.tgz", { cwd: import.meta.dirname });

test.for(RELEASES)("%s opens whole, and its jobs carry on", async (release, { onTestFinished }) => {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  const fillPlaceholders = await unpackLab(path.join(import.meta.dirname, release), lab);
  const { ids, scripted, additions, physicsToken } = JSON.parse(fs.readFileSync(lab.path("known.json"), "utf8"));
  const checkAdditions = additions && (await prepareCheckOfAdditions(lab, additions, expect));
  await lab.startScheduler();
  fillPlaceholders();
  const job = (name) => ({ id: ids[name] });
  const asAna = (...args) => lab.run(args, { env: { LABQ_URL: "", LABQ_TOKEN: "" } });

  // No worker is connected yet, so what was starting or running is out of reach.
  const records = (await lab.run(["export"])).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const stateOf = (name) => records.find(({ id }) => id === ids[name]).state;
  expect(Object.fromEntries(Object.keys(ids).map((name) => [name, stateOf(name)]))).toEqual({
    ...Object.fromEntries(
      ["starting", "running", "unreachable", "unreported", "interrupted"].map((name) => [name, "unreachable"]),
    ),
    ...Object.fromEntries(["stopping", "succeeded", "failed", "cancelled"].map((name) => [name, name])),
    archived: "cancelled",
    held: "queued",
    dependent: "queued",
  });
  expect(await lab.log(job("succeeded"))).toMatch(/^1\n2\n.*\n3000\n$/s);
  expect(await lab.log(job("failed"), { attempt: 1 })).toBe("try 1\n");
  expect(await lab.call("getQueue", { params: { queue: "vision" } })).toMatchObject({ weight: 2, members: ["ana"] });
  expect((await lab.call("getUsage", { query: { since: "2020-01-01T00:00:00Z" } })).usage).not.toEqual([]);
  expect((await lab.call("listClusters")).clusters.map(({ name }) => name)).toEqual(["default", "physics"]);
  const physics = lab.client.with({ token: physicsToken });
  expect((await physics.call("listJobs", { query: {} })).jobs).toMatchObject([{ spec: { name: "theirs" } }]);
  expect((await asAna("submit", "--no-code", "--key", "cancelled", "--", "true")).stderr).toContain(
    `job ${ids.cancelled} `,
  );

  for (const [state, ref] of Object.entries(scripted)) {
    const options = { labels: { state }, dedicatedTo: "state", gpus: 1, mode: "manual" };
    const worker = await lab.addProtocolWorker(state, options, {
      attempts: state === "starting" ? [] : [{ ref, hasExited: false }],
    });
    if (state === "starting") expect((await worker.take("start")).order.ref).toEqual(ref);
    if (state === "stopping") expect((await worker.take("stop")).ref).toEqual(ref);
    worker.exit(ref);
    await lab.until(job(state), state === "stopping" ? "cancelled" : "succeeded");
  }

  await lab.addAgent("real", { args: ["--label", "room=new"], env: { LABQ_TOKEN: "" } });
  expect(await lab.log(job("unreported"))).toMatch(/\n3000\n$/);
  expect([await lab.log(job("interrupted")), (await lab.job(job("interrupted"))).attempt]).toEqual(["7\n", 2]);
  await asAna("release", `${ids.held}`);
  await asAna("retry", `${ids.failed}`);
  for (const name of ["unreported", "dependent", "held", "failed"]) await lab.until(job(name), "succeeded");
  for (const name of ["succeeded", "held"]) {
    await asAna("get", `${ids[name]}`, "--to", name);
    expect(lab.lines(`${name}/model`)).toEqual(["swordfish"]);
  }
  const sweep = () => lab.call("listEvents", { params: { queue: "admin", set: "sweep" }, query: {} });
  await expect.poll(async () => (await sweep()).counts.succeeded).toBe(60);
  expect((await sweep()).events.map(({ seq }) => seq)).toEqual(Array.from({ length: 240 }, (_, index) => index + 1));
  await checkAdditions?.();
  expect((await lab.submit({ command: "true" })).id).toBeGreaterThan(Math.max(...records.map(({ id }) => id)));
});
