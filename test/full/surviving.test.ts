import fs from "node:fs";
import { expect, test } from "vitest";
import { Lab, startLab } from "../support/lab.ts";
import { eventually, isAlive } from "../support/scratch.ts";

const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => `${from + index}\n`).join("");

test("a job and its follower outlast kill -9 of the scheduler and of the agent, with every byte once", async ({
  onTestFinished,
}) => {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  const dev = await lab.startDev();
  const agent = await lab.addAgent("cpu");
  const script = `echo ran >> ${lab.path("runs")}; seq 1 3000; ${lab.gate("a")}; seq 3001 6000; ${lab.gate("b")}; seq 6001 9000; touch ${lab.path("ended")}; exit 4`;
  const run = lab.labq(["run", "--no-code", "--", "sh", "-c", script]);
  await expect.poll(() => run.stdout).toBe(numbers(1, 3000));
  await dev.kill();
  lab.open("a");
  await lab.startDev();
  await expect.poll(() => run.stdout).toBe(numbers(1, 6000));
  await agent.kill();
  lab.open("b");
  await eventually("the job's end", () => lab.exists("ended"));
  await lab.addAgent("cpu");
  expect(await run.done).toMatchObject({ code: 4, stdout: numbers(1, 9000) });
  expect(lab.lines("runs")).toEqual(["ran"]);
});

test("while R2 is down an exit frees its room at once, and the log arrives later", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu", { args: ["--slots", "batch=1"] });
  await lab.setR2("down");
  const job = await lab.submit({ command: "seq 1 5000" });
  await lab.until(await lab.submit({ command: "true" }), "succeeded");
  await expect.poll(() => agent.stderr).toContain("cannot store its log yet");
  expect([(await lab.job(job)).logState, `${await lab.logSoFar(job)}`]).toEqual(["pending", numbers(1, 5000)]);
  await agent.kill();
  await lab.setR2("up");
  await lab.addAgent("cpu");
  expect(await lab.log(job)).toBe(numbers(1, 5000));
});

test("the agent notices a silently dead connection and makes a new one", async (context) => {
  const lab = await startLab(context);
  const cable = await lab.cable();
  const agent = await lab.addAgent("far", { env: cable.env });
  const job = await lab.until(
    await lab.submit({ command: `${lab.gate()}; echo end`, offlineLimitSeconds: 20 }),
    "running",
  );
  cable.cut();
  lab.open();
  await expect.poll(() => agent.stderr).toContain("not connected");
  cable.mend();
  expect([await lab.log(job), (await lab.job(job)).state]).toEqual(["end\n", "succeeded"]);
});

test.for(["a reboot", "a reused pid"])(
  "after %s the attempt is lost, and the pid's new owner is not signalled",
  async (fault, context) => {
    const lab = await startLab(context);
    const agent = await lab.addAgent("cpu", { args: ["--no-cgroup"] });
    const job = await lab.submit({ command: `echo before; echo $$ $PPID > ${lab.path("pids")}; exec sleep 999` });
    const pids = (await eventually("the job", () => lab.lines("pids")[0])).split(" ").map(Number);
    await agent.kill();
    for (const pid of pids.reverse()) process.kill(pid, "SIGKILL");

    const bystander = lab.start("sleep", ["999"]);
    const dir = lab.path(`agent-cpu/attempts/${fs.readdirSync(lab.path("agent-cpu/attempts"))[0]}`);
    const edit = (name, change) =>
      fs.writeFileSync(`${dir}/${name}`, change(fs.readFileSync(`${dir}/${name}`, "utf8")));
    for (const name of ["claim", "main"]) edit(name, (identity) => identity.replace(/^\d+/, bystander.pid));
    if (fault === "a reboot")
      edit("entry.json", (entry) => JSON.stringify({ ...JSON.parse(entry), bootId: "the one before" }));
    await lab.addAgent("cpu");
    expect((await lab.until(job, "failed")).reason).toEqual({
      code: "worker_lost",
      message: expect.stringContaining(fault === "a reboot" ? "rebooted" : "supervisor"),
    });
    expect([await lab.log(job), isAlive(bystander.pid)]).toEqual(["before\n", true]);
  },
);

test("a worker whose wall clock is years off, and leaps about, works as any other", async (context) => {
  const lab = await startLab(context);
  const clock = lab.write(
    "clock.mjs",
    "const now = Date.now; let calls = 0; Date.now = () => now() + (calls++ % 2 ? 3e11 : -3e11);",
  );
  await lab.addAgent("cpu", { env: { NODE_OPTIONS: `--import ${clock}` } });
  const job = await lab.submit({ command: "seq 1 3000; sleep 2", offlineLimitSeconds: 30, timeLimitSeconds: 600 });
  const { startedAt } = await lab.until(job, "succeeded");
  expect([
    await lab.log(job),
    new Date(startedAt).getUTCFullYear() - new Date(job.submittedAt).getUTCFullYear() <= 1,
  ]).toEqual([numbers(1, 3000), true]);
});
