// What newcomers type, and what they are told.
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

test("a failed job that had no environment is pointed to the folder's file", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  lab.write("project/requirements.txt", "torch\n");
  const said = async (...args) => (await lab.run(["run", ...args])).stderr;
  for (const program of ["false", "no-such-python"])
    expect(await said("--code", "project", "--", program)).toContain("--deps requirements.txt would build yours");
  expect(await said("--code", "project", "--", "true")).not.toContain("--deps");
  expect(await said("--code", "project", "--", "sh", "-c", "false && uv run train.py")).not.toContain("--deps");
});

test("a job that waits is told what the workers lack, though another worker is owned or drained", async (context) => {
  const lab = await startLab(context);
  await Promise.all([lab.addAgent("ours"), lab.addAgent("theirs"), lab.person("ana")]);
  await lab.run(["worker", "set", "theirs", "--owners", "ana"]);
  await lab.run(["submit", "--no-code", "--conda", "absent", "--", "true"]);
  const why = async () => (await lab.run(["why", "last"])).stdout;
  const lack = "needs the conda environment absent; it is missing on ours";
  await expect.poll(why).toContain(`${lack}; theirs belongs to ana`);
  await lab.run(["worker", "drain", "theirs"]);
  expect(await why()).toContain(`${lack}; theirs could run it, but`);
});

test("sbatch names its own option for being a guest", async (context) => {
  const lab = await startLab(context);
  await Promise.all([lab.addAgent("theirs"), lab.person("ana")]);
  await lab.run(["worker", "set", "theirs", "--owners", "ana"]);
  expect((await lab.run(["slurm", "sbatch", "--wrap", "true"])).stderr).toContain("sbatch's --requeue would let");
});

test("`last` names the job set of the latest job, unless a set has that name", async (context) => {
  const lab = await startLab(context);
  const submit = (...args) => lab.run(["submit", "--no-code", ...args, "--", "true"]);
  const cancel = () => lab.run(["cancel", "--job-set", "last"]);
  await submit();
  expect(await cancel()).toMatchObject({ code: 1, stderr: "labq: your latest job, 1, is in no job set\n" });
  await submit("--queue", "vision", "--job-set", "grid", "--array", "0-1");
  expect((await lab.run(["ls", "--job-set", "last"])).stdout.trim().split("\n")).toHaveLength(3);
  expect((await cancel()).stdout).toContain("cancelling job set grid");
  expect((await lab.run(["watch", "last"])).stdout).toContain("2 cancelled");
  await submit("--job-set", "last");
  await submit("--job-set", "other");
  expect((await cancel()).stdout).toContain("cancelling job set last");
});

test("a queue that nobody can use, and a dataset's name that is taken, are explained", async (context) => {
  const lab = await startLab(context);
  const { env } = await lab.person("ana");
  expect((await lab.run(["queue", "set", "anna", "--weight", "3"])).stderr).toContain("queue anna has no members");
  expect((await lab.run(["queue", "set", "ana", "--weight", "3"])).stderr).toBe("");
  lab.write("points/a", "1");
  await lab.run(["data", "push", "points", "points"]);
  expect((await lab.run(["data", "push", "points", "points"], { env })).stderr).toContain("give yours another name");
});

test("words from other tools get labq's own", async (context) => {
  const lab = await startLab(context);
  for (const [line, advice] of [
    ["ssh last", "labq shell JOB"],
    ["sbatch train.sh", "labq slurm sbatch"],
    ["run --sweep=lr=1,2 -- true", 'only "labq submit"'],
    ["run --time 1h -- true", "--time-limit"],
    ["run --gpu 1 -- true", "Did you mean --gpus?"],
    ["run --output out --output /tmp/x -- true", "--output /tmp/x: must stay inside"],
    ["agent --gpus 0,1", "CUDA_VISIBLE_DEVICES"],
  ])
    expect(await lab.run(line.split(" "))).toMatchObject({ code: 1, stderr: expect.stringContaining(advice) });
});
