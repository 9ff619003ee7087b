import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { expect, test } from "vitest";
import { pidIn, shows, startWaitingJob } from "../../support/entering.ts";
import { startLab } from "../../support/lab.ts";
import { fakeNvidiaSmi } from "../../support/nvidia.ts";
import { eventually, isAlive } from "../../support/scratch.ts";

test("a command's streams, signals and exit code are its own, and the job notices nothing", async (context) => {
  const lab = await startLab(context);
  await Promise.all(["a", "b"].map((name) => lab.addAgent(name)));
  const job = await startWaitingJob(lab, { nodes: 2, env: { NOTE: "$(mine) 'x'" } });
  const input = randomBytes(5_000_000);
  const [echoed, killed, absent, background, ranked] = await Promise.all(
    [
      job.exec('cat /dev/stdin; printf %s "$NOTE" > /dev/stderr; exit 3', { input }),
      job.exec("kill -USR1 $$"),
      lab.labq(["exec", "last", "--", "no-such-program"]),
      job.exec("sleep 999 & echo left"),
      lab.labq(["exec", "last", "--rank", "1", "--", "printenv", "LABQ_NODE_RANK"]),
    ].map(({ done }) => done),
  );
  expect([echoed.code, echoed.bytes.equals(input), echoed.stderr]).toEqual([3, true, "$(mine) 'x'"]);
  expect([killed.code, killed.stderr, absent.code]).toEqual([138, "", 127]);
  expect([background.stdout, ranked.stdout]).toEqual(["left\n", "1\n"]);

  const interrupted = job.exec("trap 'echo caught; exit 7' INT; echo ready; sleep 999");
  await shows(interrupted, /ready/);
  interrupted.signal("SIGINT");
  expect(await interrupted.done).toMatchObject({ code: 7, stdout: "ready\ncaught\n" });
  const unread = job.exec(`echo $$ > ${lab.path("pid")}; exec yes`);
  const pid = await pidIn(lab, "pid");
  unread.child.stdout.destroy();
  expect((await unread.done).code).toBe(141);
  await eventually("the hang-up", () => !isAlive(pid));

  expect((await lab.run(["show", "last"])).stdout).toMatch(/admin ran a command with exec, on rank 1/);
  lab.open();
  expect((await lab.until(job, "succeeded")).history).toHaveLength(7);
  expect(await lab.log(job)).toBe("");
});

test("a slow reader holds the command back, and a deploy in the middle loses nothing", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const job = await startWaitingJob(lab);
  const input = randomBytes(20_000_000);
  const copy = job.exec(`tee ${lab.path("seen")}`, { input });
  copy.child.stdout.pause();
  await eventually("a full window", () => lab.exists("seen") && fs.statSync(lab.path("seen")).size > 2_000_000);
  await lab.stopScheduler();
  await shows(copy, /trying again/, "stderr");
  await lab.startScheduler();
  await shows(copy, /connected again/, "stderr");
  expect(fs.statSync(lab.path("seen")).size).toBeLessThan(4_000_000);
  copy.child.stdout.resume();
  expect([(await copy.done).code, copy.bytes.equals(input)]).toEqual([0, true]);
  expect((await lab.job(job)).history).toHaveLength(1);
});

test.for([[[]], [["--no-cgroup"]]])(
  "what was started inside ends with the job, with no agent too: %j",
  async ([args], context) => {
    const lab = await startLab(context);
    const first = await lab.addAgent("cpu", { args });
    const job = await startWaitingJob(lab, { graceSeconds: 3600 });
    const stubborn = (name) => `trap "" TERM HUP; echo $$ > ${lab.path(name)}; exec sleep 999`;
    await job.exec(`setsid sh -c '${stubborn("daemon")}' > /dev/null 2>&1 &`).done;
    const cutOff = job.exec("echo ready; cat", { typed: true });
    await shows(cutOff, /ready/);
    await first.kill();
    const second = await lab.addAgent("cpu", { args });
    expect(await cutOff.done).toMatchObject({ code: 255, stderr: expect.stringContaining("agent has restarted") });

    job.exec(stubborn("attached"));
    const pids = [await pidIn(lab, "daemon"), await pidIn(lab, "attached")];
    expect(pids.map(isAlive)).toEqual([true, true]);
    await second.kill();
    lab.open();
    await eventually("the visitors to end", () => !pids.some(isAlive));
    await lab.addAgent("cpu", { args });
    await lab.until(job, "succeeded");
  },
);

test("each refusal says why, and revoking a token ends what it started", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const ana = await lab.person("ana");
  const refusalOf = async ({ id }, options, ...flags) => {
    const { code, stderr } = await lab.run(["exec", `${id}`, ...flags, "--", "true"], options);
    return `${code} ${stderr}`;
  };
  const job = await startWaitingJob(lab, {}, ana.client);
  const [waiting, ended] = [await lab.submit({ command: "true", gpus: 1 }), await lab.submit({ command: "true" })];
  await lab.until(ended, "succeeded");
  expect(
    await Promise.all([refusalOf(job), refusalOf(job, ana, "--rank", "1"), refusalOf(waiting), refusalOf(ended)]),
  ).toEqual([
    `255 labq: only its owner, ana, may enter job ${job.id}\n`,
    `255 labq: job ${job.id} has no rank 1; its last is 0\n`,
    `255 labq: job ${waiting.id} has not started; "labq why ${waiting.id}" says why\n`,
    `255 labq: job ${ended.id} has ended: its state is succeeded\n`,
  ]);

  const revoked = job.exec(`echo $$ > ${lab.path("pid")}; exec sleep 999`, ana);
  const pid = await pidIn(lab, "pid");
  await lab.call("revokeToken", { params: { id: ana.id } });
  expect(await revoked.done).toMatchObject({ code: 255, stderr: "labq: the token has been revoked\n" });
  await eventually("the hang-up", () => !isAlive(pid));

  const own = await startWaitingJob(lab);
  const outlived = own.exec("echo ready; exec sleep 999");
  await shows(outlived, /ready/);
  await lab.cancel(own);
  expect(await outlived.done).toMatchObject({ code: 255, stderr: `labq: left job ${own.id}: the job has ended\n` });
});

test("a command that takes the job past its share of a card is stopped in the job's place", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}]);
  await lab.addAgent("gpu", { ...smi.agentOptions, args: ["--no-cgroup"] });
  const job = await startWaitingJob(lab, { vramGb: 1 });
  const greedy = job.exec(`echo $$ > ${lab.path("pid")}; exec sleep 999`);
  smi.report([{ processes: [{ pid: await pidIn(lab, "pid"), usedMiB: 3000 }] }]);
  expect((await greedy.done).stderr).toContain("the job and what had entered it used 3000 MiB");
  smi.report([{}]);
  lab.open();
  await lab.until(job, "succeeded");
});
