import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";
import { eventually } from "../support/scratch.ts";

test("a drain and a boost are typed and echoed in the caller's time zone", async (context) => {
  const lab = await startLab(context);
  await lab.addProtocolWorker("m");
  const ana = await lab.person("ana");
  const run = async (line, { env } = {}) => {
    const { stdout, stderr } = await lab.run(line.split("|"), { env: { TZ: "Asia/Kolkata", ...env } });
    return stdout + stderr;
  };
  expect(await run("worker|set|m|--owners|ana")).toBe("m belongs to ana\n");
  const drain = "worker|drain|m|--at|friday 9:00|--for|4h|--reason|new \x1b[31mdriver";
  expect(await run(drain, ana)).toMatch(
    /drain from Fri \S+ 09:00 GMT\+5:30 \(in .*\) until Fri \S+ 13:00 GMT\+5:30: new/,
  );
  expect((await lab.worker("m")).plannedDrain.at).toMatch(/T03:30:00.000Z$/);
  const listed = await run("workers");
  expect(listed).toMatch(/owned by ana; drain from Fri/);
  expect(listed).not.toContain("\x1b");
  expect(await run("worker|drain|m|--for|1h")).toMatch(/m is draining.*this replaces the drain from Fri/s);
  expect(await run("worker|set|m|--owners|None")).toBe("m belongs to everybody\n");

  expect(await run("queue|set|ana|--weight|10|--for|3d")).toMatch(
    /Queue ana goes back to weight 1 on .* GMT\+5:30, in /,
  );
  expect(await run("queue|set|ana|--share-logs|--for|3d")).toContain("--for needs --weight or --max-gpus");
});

test("a queue shares the logs and outputs of later jobs with its members, and nothing else", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("m");
  const [ana, ben, eve] = await Promise.all(["ana", "ben", "eve"].map((name) => lab.person(name)));
  const spec = { command: "echo hello | tee out", outputs: ["out"], queue: "vision", env: { A: "b" } };
  await lab.run(["queue", "set", "vision", "--members", "ana,ben"]);
  const earlier = await ana.client.submit({ ...spec, jobSet: "old" });
  await lab.run(["queue", "set", "vision", "--share-logs"]);
  const later = await ana.client.submit({ ...spec, jobSet: "new" });
  await lab.until(later, ({ outputsState }) => outputsState === "complete");
  const statusOf = async ({ token }, { id }, path, method = "GET") =>
    (await lab.request(method, `/v1/jobs/${id}/${path}`, { token })).status;
  for (const path of ["logs", "outputs", "metrics"]) {
    const statuses = [statusOf(ben, later, path), statusOf(ben, earlier, path), statusOf(eve, later, path)];
    expect(await Promise.all(statuses), path).toEqual([200, 403, 403]);
  }
  expect([await statusOf(ben, later, "code"), await statusOf(ben, later, "cancel", "POST")]).toEqual([403, 403]);
  expect(await ben.client.call("getJob", { params: later })).toMatchObject({
    shareLogs: true,
    spec: { env: { A: "(hidden)" } },
  });
  const reader = (source) => ben.client.submit({ command: "cat in/*/out", inputs: { in: source } });
  expect(await lab.log(await reader("set:vision/new"))).toBe("hello\n");
  await expect(reader("set:vision/old")).rejects.toThrow("has jobs of ana");
  await lab.run(["queue", "set", "vision", "--no-share-logs"]);
  expect(await statusOf(ben, later, "logs")).toBe(403);
});

test("of three jobs with idle cards, only the one that is measured and unattended is stopped", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}, {}]);
  await lab.addAgent("measured", smi.agentOptions);
  await lab.addAgent("declared", { gpus: "nvidia:1x24GB" });
  const hold = async (worker) =>
    lab.until(await lab.submit({ command: "sleep 600", gpus: 1, workers: [worker] }), "running");
  const attended = await hold("measured");
  const shell = lab.labq(["exec", `${attended.id}`, "--", "sh", "-c", "echo in; sleep 600"]);
  await eventually("the visit", () => shell.stdout.includes("in"));
  const [unmeasured, forgotten] = [await hold("declared"), await hold("measured")];
  await lab.run(["queue", "set", "admin", "--idle-limit", "6s"]);
  await lab.submitMany(3, { command: "sleep 600", gpus: 1, queue: "other" });
  expect(await lab.until(forgotten, "cancelled")).toMatchObject({
    reason: { code: "idle_limit" },
    history: [{ code: "gpu_idle" }],
  });
  expect(await lab.job(attended)).toMatchObject({ state: "running", history: [{ code: "entered" }] });
  expect((await lab.job(unmeasured)).history).toBeUndefined();
});

test("a job that ends while no agent runs is shown for the time that it ran", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("m");
  const job = await lab.until(await lab.submit({ command: `${lab.gate()}; date +%s%3N` }), "running");
  await agent.kill();
  lab.open();
  const openedAtMs = Date.now();
  await eventually("some seconds to pass", () => Date.now() > openedAtMs + 6000);
  const restartedAtMs = Date.now();
  await lab.addAgent("m");
  const endedAtMs = Number(await lab.log(job));
  const finishedAtMs = Date.parse((await lab.job(job)).finishedAt);
  expect(finishedAtMs).toBeGreaterThanOrEqual(endedAtMs);
  expect(finishedAtMs).toBeLessThan(restartedAtMs);
});
