import fs from "node:fs";
import { describe, test } from "vitest";
import { addAgentWithMounts, CAN_MOUNT } from "../../support/dead-mount.ts";
import { startLab } from "../../support/lab.ts";
import { fakeNvidiaSmi } from "../../support/nvidia.ts";
import { eventually, isAlive } from "../../support/scratch.ts";

describe.skipIf(!CAN_MOUNT).concurrent("a worker with a dead mount (so these need root and FUSE)", () => {
  const storedOutputs = ({ outputsState }) => outputsState !== "pending";

  test("runs other jobs, with few processes, however many name the mount and in whatever way", async (context) => {
    const { expect } = context;
    const lab = await startLab(context);
    const { hang, children } = await addAgentWithMounts(lab);
    const dead = lab.path("nfs");
    lab.write("nfs/data");
    const cure = hang("nfs");
    fs.symlinkSync(dead, lab.path("link"));
    const script = lab.write("healthy/script", `#!${dead}/python\n`, 0o755);

    const programs = await lab.submitMany(24, (index) =>
      [
        { command: [`${dead}/${index}/train`] },
        { command: [lab.path(`link/${index}`)] },
        { command: ["train"], env: { PATH: `${dead}/${index}:/usr/bin` } },
        { command: [script] },
      ].at(index % 4),
    );
    await lab.until(programs[0], ({ state }) => state !== "queued");
    await lab.cancel(programs[0]);
    await lab.until(programs[0], "cancelled");
    for (const job of programs.slice(1))
      expect((await lab.until(job, "failed")).reason.message).toContain(`the file system at ${dead} does not answer`);

    const reader = await lab.until(await lab.submit({ command: `cat ${dead}/data` }), "running");
    await lab.cancel(reader);
    await lab.until(reader, "cancelled");

    const lacking = await lab.submitMany(60, (index) => ({
      command: "true",
      ...[
        { requirePaths: [index ? `${dead}/${index}` : `${dead}/data`] },
        { workdir: lab.path(`link/${index}`) },
        { conda: `${dead}/envs/${index}` },
      ].at(index % 3),
    }));
    for (const job of lacking) await lab.until(job, ({ reason }) => reason?.message.includes("is missing on cpu"));
    expect(children().length).toBeLessThan(4);

    await lab.stopScheduler();
    await lab.startScheduler();
    const healthy = await lab.submit({ command: "echo 1 >result", workdir: lab.path("healthy"), outputs: ["result"] });
    expect(await lab.until(healthy, storedOutputs)).toMatchObject({ state: "succeeded", outputsState: "complete" });
    cure();
    await lab.until(lacking[0], "succeeded");
  });

  test("stores outputs when their mount is back, and those beside a dead mount at once", async (context) => {
    const { expect } = context;
    const lab = await startLab(context);
    fs.chmodSync(lab.dir, 0o755);
    const { agent, hang } = await addAgentWithMounts(lab, ["--run-as", "nobody"]);
    for (const name of ["nfs", "project"]) {
      lab.write(`${name}/roots`);
      fs.chmodSync(lab.path(name), 0o777);
    }
    hang("project/data");
    const spec = { command: `echo 1 >result; ${lab.gate()}`, outputs: ["**"] };
    const beside = await lab.submit({ ...spec, workdir: lab.path("project") });
    const inside = await lab.submitMany(6, { ...spec, workdir: lab.path("nfs") });
    for (const job of inside) await lab.until(job, "running");
    const cure = hang("nfs");
    lab.open();
    await expect
      .poll(() => agent.stderr)
      .toContain(`cannot store its outputs yet: the file system at ${lab.path("nfs")}`);
    await lab.until(await lab.submit({ command: "true" }), "succeeded");
    expect((await lab.until(beside, storedOutputs)).outputsState).toBe("partial");
    cure();
    for (const job of inside) expect((await lab.until(job, storedOutputs)).outputsState).toBe("complete");
    for (const { id } of [beside, ...inside])
      expect((await lab.request("GET", `/v1/jobs/${id}/outputs`)).body.files).toMatchObject([{ path: "result" }]);
  });

  test("measures its cards and stops jobs, with the mount on its PATH and a stranger stuck in it", async (context) => {
    const { expect } = context;
    const lab = await startLab(context);
    const card = { model: "NVIDIA A100", totalMiB: 40960, reservedMiB: 200 };
    const smi = fakeNvidiaSmi(lab, [card]);
    // The stand-in for nvidia-smi runs `cat`.
    fs.symlinkSync("/bin/cat", lab.path("bin/cat"));
    const PATH = `${lab.path("bin")}:${lab.path("nfs")}:${process.env.PATH}`;
    const { hang, hangEnvironmentOf } = await addAgentWithMounts(lab, ["--no-cgroup"], {
      gpus: [],
      variables: { PATH },
    });
    const stranger = lab.start("sleep", ["999"]);
    const command = `(setsid sh -c 'echo $$ > ${lab.path("escaped")}; exec sleep 999' &); exec sleep 999`;
    const job = await lab.submit({ command, vramGb: 1, env: { PATH: "/usr/bin:/bin" } });
    const escaped = await eventually("the job", () => lab.lines("escaped")[0]);
    hang("nfs");
    hangEnvironmentOf(stranger.pid);
    smi.report([{ ...card, processes: [stranger.pid, escaped].map((pid) => ({ pid, usedMiB: 900 })) }]);
    await lab.until(job, ({ usage }) => usage?.peakVramMiB === 900);
    await expect.poll(async () => (await lab.worker("cpu")).gpus[0].reason).toContain("by root");
    await lab.cancel(job);
    await lab.until(job, "cancelled");
    expect([isAlive(escaped), isAlive(stranger.pid)]).toEqual([false, true]);
  });

  test("takes no jobs while its --shared-dir is dead, and fails none", async (context) => {
    const { expect } = context;
    const lab = await startLab(context);
    fs.mkdirSync(lab.path("nfs"));
    const { hang } = await addAgentWithMounts(lab, ["--shared-dir", lab.path("nfs")]);
    const cure = hang("nfs");
    const [cancelled, ...others] = await lab.submitMany(6, { command: 'touch "$LABQ_CHECKPOINT_DIR/saved"' });
    await expect
      .poll(async () => JSON.stringify(await lab.worker("cpu")))
      .toContain("its --shared-dir does not answer");
    await lab.cancel(cancelled);
    await lab.until(cancelled, "cancelled");
    cure();
    for (const job of [...others, await lab.submit({ command: "true" })]) await lab.until(job, "succeeded");
    await expect.poll(() => fs.readdirSync(lab.path("nfs/checkpoints"))).toHaveLength(others.length);
  });
});
