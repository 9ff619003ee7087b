import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { Miniflare } from "miniflare";
import { expect, test } from "vitest";
import { COMPATIBILITY_DATE } from "../../cli/machine/local-cluster.ts";
import { createClient } from "../../src/node/network.ts";
import { ADMIN_TOKEN, Lab } from "../support/lab.ts";
import { buildRelease } from "../support/releases.ts";
import { TEST_WORKER } from "../support/setup.ts";

const objectsOf = (worker, ...names) =>
  names.map((exportName) => [exportName.toUpperCase(), { type: "durable-object", worker, exportName }]);

function workerOf(name, file, ...classes) {
  const env = Object.fromEntries([
    ...objectsOf("old", "Scheduler", "Relay", "Directory"),
    ...objectsOf("new", "Offloader"),
    ...["LABQ_ADMIN_TOKEN", "LABQ_SIGNING_KEY"].map((secret) => [secret, { type: "text", value: ADMIN_TOKEN }]),
    ["FILES", { type: "r2", name: "files" }],
  ]);
  const modules = { "worker.js": { type: "esm", contents: fs.readFileSync(file, "utf8") } };
  const exports = Object.fromEntries(classes.map((each) => [each, { type: "durable-object", storage: "sqlite" }]));
  return {
    config: {
      name,
      compatibilityDate: COMPATIBILITY_DATE,
      manifest: { mainModule: "worker.js", modules },
      env,
      exports,
    },
  };
}

test("today's Worker serves from a 0.1.0 Scheduler, as it must for minutes after a deploy", async (context) => {
  const released = path.join(buildRelease("0.1.0").bin, "../../dist/worker.js");
  const workers = [
    workerOf("new", TEST_WORKER, "Offloader"),
    workerOf("old", released, "Scheduler", "Relay", "Directory"),
  ];
  const miniflare = new Miniflare({ cf: false, host: "127.0.0.1", port: 0, workers });
  context.onTestFinished(() => miniflare.dispose());
  const client = createClient((await miniflare.ready).origin, ADMIN_TOKEN);

  const job = await client.submit({ command: "x".repeat(100_000) });
  const { results } = await client.call("submitJobs", { body: { jobs: [{ command: "true" }, {}] } });
  expect(results).toMatchObject([{ id: job.id + 1 }, { error: { code: "invalid_request" } }]);
  expect((await client.call("listJobs", { query: {} })).jobs[1]).toEqual(job);
  expect((await client.call("readHistory", { query: {} })).jobs).toHaveLength(2);
  expect(await client.call("listOutputs", { params: { id: job.id }, query: {} })).toMatchObject({ files: [] });
  expect(await client.call("listGpus")).toEqual({ gpus: [] });
  expect(`${Buffer.concat(await Array.fromAsync(client.download("/metrics")))}`).toMatch(/^# HELP/);
  await expect(client.call("getJob", { params: { id: job.id + 100 } })).rejects.toMatchObject({ status: 404 });
});

test("a commit is left out for a 0.1.0 Worker, and does not spoil the key of a job that 0.1.0 stored", async (context) => {
  const lab = new Lab();
  context.onTestFinished(() => lab.close());
  const { bin } = buildRelease("0.1.0");
  const cwd = lab.path("work");
  lab.write("work/train.py");
  for (const args of ["init -q", "-c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"])
    execFileSync("git", args.split(" "), { cwd });
  const submit = async (args, options) => {
    const { code, stdout, stderr } = await lab.run(["submit", ...args, "--", "true"], { cwd, ...options });
    expect(code, stderr).toBe(0);
    return stdout.trim().split("\n");
  };

  const released = await lab.startDev({ bin });
  const keyed = await submit(["--key", "k"], { bin });
  expect(await submit([])).toHaveLength(1);
  expect(await submit(["--array", "0-1"])).toHaveLength(2);
  const script = "import labq; c = labq.Client(); c.submit('true', code='.'); c.sweep('true', {'n': [1]}, code='.')";
  const python = await lab.start("python3", ["-Bc", script], { cwd, env: { PYTHONPATH: path.resolve("python") } }).done;
  expect(python.code, python.stderr).toBe(0);
  await released.kill();

  await lab.startDev();
  expect(await submit(["--key", "k"])).toEqual(keyed);
});
