import os from "node:os";
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";
import { cardId, fakeNvidiaSmi } from "../support/nvidia.ts";
import { eventually, isAlive } from "../support/scratch.ts";

const LAPTOP = { model: "NVIDIA GeForce RTX 3050 Laptop GPU", totalMiB: 4096, reservedMiB: 200 };

/** A job whose grandchild, in a session of its own, stands for the process on the GPU. */
async function startModel(lab, name, needs) {
  const job = await lab.submit({
    command: `setsid sh -c 'echo $$ > ${lab.path(name)}; ${lab.gate()}' & wait`,
    graceSeconds: 1,
    ...needs,
  });
  return { ...job, pid: await eventually(name, () => lab.lines(name)[0]) };
}

test("four models share a 4 GB card, and the one that outgrows its share is stopped alone", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [LAPTOP]);
  await lab.addAgent("laptop", { ...smi.agentOptions, args: ["--no-cgroup"] });
  const models = await Promise.all(
    [0.1, 0.3, 0.8, 1].map((vramGb, index) => startModel(lab, `model${index}`, { vramGb })),
  );
  const [whole, tooLarge] = [
    await lab.submit({ command: "true", gpus: 1 }),
    await lab.submit({ command: "true", vramGb: 1.7 }),
  ];
  expect([whole.reason.code, tooLarge.reason.code]).toEqual(["resources_busy", "resources_busy"]);
  smi.report([
    { ...LAPTOP, processes: [100, 300, 1500, 1000].map((usedMiB, index) => ({ pid: models[index].pid, usedMiB })) },
  ]);

  const stopped = await lab.until(models[2], "failed");
  expect(stopped.reason).toEqual({
    code: "vram_exceeded",
    message: expect.stringContaining("used 1500 MiB of GPU memory, and its share is 820 MiB"),
  });
  expect(stopped.usage).toMatchObject({ peakVramMiB: 1500, peakUtilizationPercent: 80 });
  await lab.until(models[3], ({ state, usage }) => state === "running" && usage.peakVramMiB === 1000);
  lab.open();
  await lab.until(models[0], "succeeded");
  expect((await lab.job(whole)).state).toBe("queued");
  smi.report([LAPTOP]);
  for (const job of [whole, tooLarge]) await lab.until(job, "succeeded");
});

test("a card in use by hand is named with its user, and sampling leaves the scheduler asleep", async (context) => {
  const lab = await startLab(context);
  const byHand = lab.start("sleep", ["999"]);
  const inUse = { processes: [{ pid: byHand.pid, usedMiB: 20_000 }] };
  const smi = fakeNvidiaSmi(lab, [inUse, {}]);
  await lab.addAgent("gpu", smi.agentOptions);
  const small = await startModel(lab, "small", { gpus: 1 });
  smi.report([inUse, { processes: [{ pid: small.pid, usedMiB: 1500 }] }]);
  const user = os.userInfo().username;
  expect((await lab.submit({ command: "true", vramGb: 4 })).reason.message).toContain(
    `${cardId(0)} on gpu is in use by hand, by ${user}`,
  );
  await lab.until(small, ({ usage }) => usage.peakVramMiB === 1500);

  const [, first, second] = (await lab.run(["gpus"])).stdout.split("\n");
  expect(first).toMatch(new RegExp(`NVIDIA A10 +19.53 GB / 22.49 GB +80% +51°C +120 W +${user} by hand`));
  expect(second).toContain(`job ${small.id} (admin)`);
  expect((await lab.run(["show", `${small.id}`])).stdout).toContain("with --vram 2GB it could share");

  const { rowsWritten } = await lab.inspect();
  lab.write("report", (await lab.start(lab.path("bin/nvidia-smi"), []).done).stdout);
  smi.behave(`echo x >> ${lab.path("samples")}; cat ${lab.path("report")}`);
  await expect.poll(() => lab.lines("samples").length).toBeGreaterThan(1);
  expect([(await lab.inspect()).rowsWritten, isAlive(byHand.pid)]).toEqual([rowsWritten, true]);
});

test("a job that asked for no GPU and works on one is told so, and the card is kept from other jobs", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}]);
  await lab.addAgent("gpu", smi.agentOptions);
  const stray = await startModel(lab, "stray", {});
  smi.report([{ processes: [{ pid: stray.pid, usedMiB: 1024 }] }]);
  await lab.until(stray, ({ usage }) => usage.warnings?.length > 0);
  const warning = `used 1 GB of card ${cardId(0)} (NVIDIA A10), which it does not hold; it asked for no GPU`;
  expect((await lab.run(["show", `${stray.id}`])).stdout).toContain(warning);
  expect((await lab.run(["logs", `${stray.id}`])).stdout).toContain(`[labq: the job ${warning}`);
  const whole = await lab.submit({ command: "true", gpus: 1 });
  expect(whole.reason.message).toContain(`is in use by job ${stray.id}, which does not hold it`);
  expect((await lab.run(["gpus"])).stdout).not.toContain("by hand");

  smi.report([{}]);
  lab.open();
  expect((await lab.until(stray, "succeeded")).usage.warnings).toMatchObject([{ code: "gpu_not_held" }]);
  await lab.until(whole, "succeeded");
});

test("while nvidia-smi fails, jobs run on and only new GPU work waits", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}, {}]);
  await lab.addAgent("gpu", smi.agentOptions);
  const running = await startModel(lab, "running", { gpus: 1 });
  smi.behave("echo 'GPU is lost'; exit 15");
  await expect.poll(async () => (await lab.worker("gpu")).reason).toBe("nvidia-smi failed: GPU is lost");
  const waiting = await lab.submit({ command: "true", gpus: 1 });
  expect(waiting.reason.message).toBe("gpu could run it, but takes no GPU jobs: nvidia-smi failed: GPU is lost");
  await lab.until(await lab.submit({ command: "true" }), "succeeded");
  smi.report([{}, {}]);
  await lab.until(waiting, "succeeded");
  expect((await lab.job(running)).state).toBe("running");
});

test("a vendor's tool that finds no card, fails or hangs costs only that vendor's cards", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}]);
  const rocmSmi = (script) => lab.write("bin/rocm-smi", `#!/bin/sh\n${script}\n`, 0o755);
  rocmSmi("echo 'ERROR:root:Driver not initialized (amdgpu not found in modules)' >&2");
  await lab.addAgent("gpu", smi.agentOptions);
  await lab.until(await lab.submit({ command: "true", gpus: 1 }), "succeeded");
  expect((await lab.worker("gpu")).reason).toBeNull();
  const doctor = await lab.run(["doctor", "--json", "--state", "state"], { env: smi.agentOptions.env });
  expect([doctor.code, JSON.parse(doctor.stdout).checks.find(({ name }) => name === "GPU tools")]).toMatchObject([
    0,
    { state: "warning", finding: expect.stringMatching(/NVIDIA A10.*rocm-smi failed: .*Driver not initialized/) },
  ]);

  rocmSmi(`echo '{"card0": {"VRAM Total Memory (B)": "${2 ** 34}", "VRAM Total Used Memory (B)": "0"}}'`);
  smi.behave("echo 'No devices were found'; exit 6");
  const fault = "is out of service: nvidia-smi failed: No devices were found";
  await expect.poll(async () => (await lab.worker("gpu")).gpus.map(({ reason }) => reason)).toEqual([fault, null]);
  expect((await lab.submit({ command: "true", gpus: 1, gpuBackend: "nvidia" })).reason.message).toContain(fault);

  smi.behave(`echo hung >> ${lab.path("hung")}; ${lab.gate()}`);
  await eventually("a hung nvidia-smi", () => lab.lines("hung").length > 0);
  for (const job of await lab.submitMany(2, () => ({ command: "true", gpus: 1 }))) await lab.until(job, "succeeded");
  expect((await lab.worker("gpu")).gpus.map(({ reason }) => reason)).toEqual([fault, null]);
  lab.open();
});

test("100 jobs on one card leave the books at zero", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("laptop", fakeNvidiaSmi(lab, [LAPTOP]).agentOptions);
  await lab.submitMany(100, (index) => ({ command: "true", vramGb: [0.1, 0.3, 0.8, 1][index % 4] }));
  await expect.poll(() => lab.call("getStats")).toMatchObject({ jobs: { succeeded: 100 }, gpus: { allocated: 0 } });
  await lab.until(await lab.submit({ command: "true", vramGb: 3896 / 1024 }), "succeeded");
});
