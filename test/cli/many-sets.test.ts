import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

test("a person's job set is listed and found behind a thousand newer ones, many with its name", async (context) => {
  const lab = await startLab(context);
  const ana = await lab.person("ana");
  await ana.client.call("submitJob", { body: { command: "true", jobSet: "hw1" } });
  await lab.submitMany(1000, (index) => ({
    command: "true",
    ...(index < 150 ? { queue: `q${index}`, jobSet: "hw1" } : { jobSet: `s${index}` }),
  }));
  const asAna = (...args) => lab.run(args, { env: { LABQ_TOKEN: ana.token } });
  expect((await asAna("ls", "--mine")).stdout).toContain("hw1");
  await asAna("cancel", "--job-set", "hw1");
  expect((await lab.call("getJobSet", { params: { queue: "ana", set: "hw1" } })).counts.cancelled).toBe(1);
});

test("a retry of a set says how many jobs it left out, however far into the set they are", async (context) => {
  const lab = await startLab(context);
  const jobs = await lab.submitMany(250, (index) => ({
    command: "true",
    jobSet: "s",
    timeLimitSeconds: index < 248 ? 60 : 3600,
  }));
  await lab.call("cancelJobSet", { params: { queue: "admin", set: "s" } });
  await expect.poll(async () => (await lab.call("getStats")).jobs.cancelled).toBe(250);
  await lab.call("putQueue", { params: { queue: "admin" }, body: { maxTimeLimitSeconds: 60 } });
  const { stdout, stderr } = await lab.run(["retry", "--job-set", "s", "--cancelled"]);
  expect(stdout).toContain("retrying 248 cancelled jobs");
  expect(stderr).toContain(`left out 2 jobs; the first is job ${jobs[248].id}: timeLimitSeconds:`);
});
