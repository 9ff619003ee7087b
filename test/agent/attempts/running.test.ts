import fs from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { followLog } from "../../../src/client/logs.ts";
import { startLab } from "../../support/lab.ts";

test("a Python script submitted by REST runs on an agent, and its log and exit code come back", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("gpu", {
    gpus: "nvidia:2x24GB",
    args: ["--env", "SITE=lab", "--env", "EPOCHS=1"],
    env: { CF_ACCESS_CLIENT_SECRET: "x" },
  });
  const script = lab.write(
    "train.py",
    `import json, os, sys\nprint(json.dumps(dict(os.environ)))\nprint("careful", file=sys.stderr)\nsys.exit(3)\n`,
  );
  const { body: job } = await lab.request("POST", "/v1/jobs", {
    body: { command: ["python3", script], gpus: 2, env: { EPOCHS: 10 } },
  });
  expect(await lab.until(job, "failed")).toMatchObject({ exitCode: 3, reason: { code: "exit_code" } });
  const [printed, warning] = (await lab.log(job)).split("\n");
  const env = JSON.parse(printed);
  expect(warning).toBe("careful");
  expect(env).toMatchObject({
    LABQ_JOB_ID: `${job.id}`,
    LABQ_ATTEMPT: "1",
    LABQ_WORKER: "gpu",
    CUDA_VISIBLE_DEVICES: "0,1",
    PYTHONUNBUFFERED: "1",
    SITE: "lab",
    EPOCHS: "10",
  });
  expect(Object.keys(env).filter((name) => /^LABQ.*TOKEN|^CF_ACCESS/.test(name))).toEqual([]);
  expect(fs.readFileSync(lab.path("agent-gpu/identity.json"), "utf8")).not.toContain("test-admin-token");

  const missing = await lab.until(await lab.submit({ command: ["pyhton", "train.py"] }), "failed");
  expect(missing.reason).toEqual({ code: "start_failed", message: 'the program "pyhton" was not found on gpu' });
  expect((await lab.until(await lab.submit({ command: "kill -SEGV $$" }), "failed")).exitCode).toBe(139);
  expect(
    (await lab.until(await lab.submit({ command: "trap 'exit 5' TERM; kill 0; sleep 5" }), "failed")).exitCode,
  ).toBe(5);
});

test("arguments and variables arrive byte for byte", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const random = (await fc.sample(fc.string({ unit: "binary" }), { seed: 1, numRuns: 60 })).filter(
    (text) => !text.includes("\0"),
  );
  const texts = ["", " ", "*", "$HOME", "`id`", "'", '"', "\\", "a\nb\n", "-n", "';exit;'", "\u0081\u0088", ...random];
  const env = { dir: "shadowed", run: "too", ...Object.fromEntries(texts.map((text, index) => [`V${index}`, text])) };
  const report = "require('fs').writeFileSync(process.env.OUT, JSON.stringify([process.argv.slice(1), process.env]))";
  await lab.until(
    await lab.submit({
      command: [process.execPath, "-e", report, "--", ...texts],
      env: { ...env, OUT: lab.path("seen") },
    }),
    "succeeded",
  );
  const [args, seen] = JSON.parse(fs.readFileSync(lab.path("seen"), "utf8"));
  expect(args).toEqual(texts);
  expect(seen).toMatchObject(env);
});

test("a log is bytes, is fresh while the job runs, and is the same once it is in R2", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const bytes = Buffer.concat(Array(9000).fill(Buffer.from([...Array.from({ length: 256 }, (_, byte) => byte), 10])));
  const job = await lab.submit({ command: `cat ${lab.write("bytes", bytes)}; ${lab.gate()}; printf 'no newline'` });
  await expect.poll(async () => (await lab.logSoFar(job)).equals(bytes)).toBe(true);
  const following = Array.fromAsync(followLog(lab.client, { id: job.id, attempt: 1, rank: 0 }));
  lab.open();
  await lab.log(job);
  const whole = Buffer.concat([bytes, Buffer.from("no newline")]);
  expect((await lab.logSoFar(job)).equals(whole)).toBe(true);
  expect(Buffer.concat((await following).map(({ settled }) => settled)).equals(whole)).toBe(true);
  const { headers } = await lab.request("GET", `/v1/jobs/${job.id}/logs`);
  expect([headers.get("x-content-type-options"), headers.get("content-security-policy")]).toEqual([
    "nosniff",
    "sandbox",
  ]);
  await expect.poll(() => fs.readdirSync(lab.path("agent-cpu/attempts"))).toEqual([]);
});

test("a progress bar shows live, and is collapsed in the stored log", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const script = `printf 'start\\n 10%%'; ${lab.gate("half")}; printf '\\r 50%%'; ${lab.gate()}; printf '\\r100%%\\ndone\\r\\n'`;
  const run = lab.labq(["run", "--no-code", "--", "sh", "-c", script]);
  await expect.poll(() => run.stdout).toBe("start\n 10%");
  lab.open("half");
  await expect.poll(() => run.stdout).toBe("start\n 10%\r 50%");
  lab.open();
  expect((await run.done).stdout).toBe("start\n 10%\r 50%\r100%\ndone\r\n");
  expect((await lab.run(["logs", "last"])).stdout).toBe("start\n100%\ndone\r\n");
});

test("each attempt has its own log and the same checkpoint folder", async (context) => {
  const lab = await startLab(context);
  fs.mkdirSync(lab.path("nfs"));
  await lab.addAgent("local", { args: ["--label", "on=local"] });
  await lab.addAgent("shared", { args: ["--label", "on=shared", "--shared-dir", lab.path("nfs")] });
  const command =
    'echo $LABQ_ATTEMPT >> "$LABQ_CHECKPOINT_DIR/epochs"; cat "$LABQ_CHECKPOINT_DIR/epochs"; [ $LABQ_ATTEMPT = 2 ]';
  const jobs = await lab.submitMany(2, (index) => ({
    command,
    retries: 1,
    workerLabels: { on: index ? "shared" : "local" },
  }));
  for (const job of jobs) expect([await lab.log(job), await lab.log(job, { attempt: 1 })]).toEqual(["1\n2\n", "1\n"]);
  const [epochs] = fs.globSync(`nfs/checkpoints/*-${jobs[1].id}/epochs`, { cwd: lab.dir });
  expect(lab.lines(epochs)).toEqual(["1", "2"]);
});

test("finished work is cleaned away oldest first, and checkpoints that a retry needs are not", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu", { args: ["--keep", "2.5MB"] });
  const failed = await lab.until(
    await lab.submit({ command: 'head -c 4000000 /dev/zero > "$LABQ_CHECKPOINT_DIR/model"; false' }),
    "failed",
  );
  const ids = [];
  for (let count = 0; count < 4; count++)
    ids.push((await lab.until(await lab.submit({ command: "head -c 1000000 /dev/zero > data" }), "succeeded")).id);
  await expect
    .poll(() =>
      fs
        .readdirSync(lab.path("agent-cpu/work"))
        .map((name) => Number.parseInt(name, 10))
        .sort(),
    )
    .toEqual(ids.slice(2).sort());
  expect(lab.exists(`agent-cpu/checkpoints/${failed.id}/model`)).toBe(true);
});

test("a worker that is low on disk declines with a reason and stays up", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("full", { args: ["--min-free-disk", "900TB"] });
  expect((await lab.submit({ command: "true" })).reason.message).toMatch(
    /full could run it, but declines jobs: its disk has .* free/,
  );
  expect((await lab.worker("full")).state).toBe("online");
});

test("a second agent of the same name, folder, or copied folder is refused and disturbs nothing", async (context) => {
  const lab = await startLab(context);
  const original = await lab.addAgent("gpu");
  const job = await lab.until(await lab.submit({ command: lab.gate() }), "running");
  fs.cpSync(lab.path("agent-gpu"), lab.path("copy"), { recursive: true, verbatimSymlinks: true });
  for (const [state, words] of [
    ["new", "the name gpu belongs to another machine"],
    ["agent-gpu", `(pid ${original.pid}) is using`],
    ["copy", "is a copy of worker gpu's state folder"],
  ]) {
    expect(await lab.startAgent("gpu", { state: lab.path(state) }).done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(words),
    });
  }
  lab.open();
  await lab.until(job, "succeeded");
  expect((await lab.run(["worker", "remove", "gpu"])).code).toBe(0);
  expect(await original.done).toMatchObject({ code: 1, stderr: expect.stringContaining("has been removed") });
});
