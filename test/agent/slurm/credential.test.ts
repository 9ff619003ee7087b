import fs from "node:fs";
import { expect, test } from "vitest";
import { endpoints, splitRoute } from "../../../src/protocol/endpoints.ts";
import { startLab } from "../../support/lab.ts";
import { slurmSpec, submitSlurm } from "../../support/slurm-jobs.ts";

const statusOf = (call) =>
  call.then(
    () => 200,
    (error) => error.status,
  );

test("a bundle is stored once, sealed, for its owner's jobs alone", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = await Promise.all([lab.person("ana"), lab.person("ben")]);
  const env = { KEY: "hunter2", ...Object.fromEntries([..."abcdefgh"].map((name) => [name, "x".repeat(100_000)])) };
  const spec = await slurmSpec(lab, "#!/bin/sh\necho script $KEY", { client: ana.client, env });
  expect(await slurmSpec(lab, "#!/bin/sh\necho script $KEY", { client: ana.client, env })).toEqual(spec);
  const bens = await slurmSpec(lab, "#!/bin/sh\necho script $KEY", { client: ben.client, env });
  expect(bens.slurm.bundle).not.toBe(spec.slurm.bundle);
  await expect(ben.client.submit(spec)).rejects.toThrow("ben has no such environment");
  const stored = fs.globSync(lab.path("scheduler/**"), { withFileTypes: true }).filter((each) => each.isFile());
  expect(stored.filter((each) => fs.readFileSync(`${each.parentPath}/${each.name}`).includes("hunter2"))).toEqual([]);

  for (const [body, message] of [
    [{ env: { "A=B": "" } }, "a name must not"],
    [{ env: { A: "x".repeat(131_072) } }, "a variable may have at most"],
    [{ env: { ...env, x: env.a, y: env.a, z: env.a } }, "the environment may have at most"],
    [{ env: {}, script: "#!" }, "must be base64"],
  ])
    await expect(ana.client.call("createBundle", { body })).rejects.toThrow(message);

  await lab.addAgent("cpu");
  const job = await ana.client.submit(spec);
  const params = { id: job.id };
  const again = await ana.client.call("rerunJob", { params, body: {} });
  const other = await ana.client.call("rerunJob", { params, body: { command: "echo command $KEY" } });
  expect(await Promise.all([job, again, other].map((each) => lab.log(each)))).toEqual([
    "script hunter2\n",
    "script hunter2\n",
    "command hunter2\n",
  ]);
  await expect(lab.call("rerunJob", { params, body: { command: "env" } })).rejects.toThrow("only they can rerun it");
  expect((await lab.request("GET", `/v1/jobs/${job.id}/code`)).status).toBe(404);
});

test("a job's credential reaches its owner's Slurm jobs and nothing else, while the attempt lives", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = await Promise.all([lab.person("ana", "admin"), lab.person("ben")]);
  await lab.addAgent("cpu");
  const start = async (name, { client }) => {
    const text = `trap '${lab.gate()}; exit' TERM; echo $LABQ_JOB_TOKEN >${name}; ${lab.gate()}`;
    const job = await submitSlurm(lab, text, { client });
    await expect.poll(() => lab.lines(name)).toHaveLength(1);
    return { job, token: lab.lines(name)[0], client: lab.client.with({ token: lab.lines(name)[0], patienceMs: 0 }) };
  };
  const [own, bens] = await Promise.all([start("ana", ana), start("ben", ben)]);
  const { client } = own;
  expect(await client.call("getCaller")).toMatchObject({ name: "ana", role: "user" });

  const plain = await ana.client.submit({ command: "true", held: true, jobSet: "sweep" });
  const spec = await slurmSpec(lab, "true", { client, held: true });
  const child = await client.submit({ ...spec, jobSet: "array" });
  const on = (name, { id }) => statusOf(client.call(name, { params: { id } }));
  const onSet = (name, set) => statusOf(client.call(name, { params: { queue: "ana", set } }));
  expect(await Promise.all([child, plain, bens.job, { id: 999 }].map((job) => on("getJob", job)))).toEqual([
    200, 403, 403, 404,
  ]);
  expect([await on("cancelJob", plain), await onSet("cancelJobSet", "sweep")]).toEqual([403, 403]);
  expect(await onSet("cancelJobSet", "array")).toBe(200);
  const { workdir, ...elsewhere } = spec;
  for (const refused of [
    { command: "true" },
    { ...spec, secrets: ["KEY"] },
    { ...spec, resume: plain.id },
    { ...spec, jobSet: "sweep" },
    { ...spec, queue: "ben" },
    { ...elsewhere, code: "0".repeat(64) },
    { ...elsewhere, inputs: { data: "data:private" } },
  ])
    expect(await statusOf(client.submit(refused)), JSON.stringify(refused)).toBe(403);
  expect(await statusOf(client.call("submitJobs", { body: { jobs: [spec, { command: "true" }] } }))).toBe(403);
  for (const name of ["listSecrets", "listJobs", "listUsers", "readLog", "readCode", "createSignInCode"]) {
    const { method, path } = splitRoute(endpoints[name]);
    const { status } = await lab.request(method, path.replace("{id}", own.job.id), { token: own.token });
    expect(status, name).toBe(403);
  }
  const enter = (id) => lab.run(["exec", `${id}`, "--", "echo", "in"], { env: { LABQ_TOKEN: own.token } });
  const sibling = await start("sibling", ana);
  await Promise.all([own, sibling].map(({ job }) => lab.until(job, "running")));
  expect([(await enter(own.job.id)).stdout, (await enter(sibling.job.id)).stderr]).toEqual([
    "in\n",
    expect.stringContaining("enters only its own job"),
  ]);

  await lab.call("removeUser", { params: { name: "ben" }, query: { jobs: "keep" } });
  expect(await statusOf(bens.client.call("getCaller"))).toBe(401);
  await on("cancelJob", own.job);
  expect(await client.call("getJob", { params: { id: own.job.id } })).toMatchObject({ state: "stopping" });

  await lab.configure({ maxRequestsPerSecond: 1 });
  while ((await statusOf(client.call("getCaller"))) === 200);
  const ofSibling = await Promise.all([1, 2, 3, 4, 5].map(() => statusOf(sibling.client.call("getCaller"))));
  expect(ofSibling).toContain(429);
  await lab.configure({ maxRequestsPerSecond: null });

  lab.open();
  await lab.until(own.job, "cancelled");
  expect(await statusOf(client.call("getCaller"))).toBe(401);
});
