import { expect, test } from "vitest";
import { readArmadaFile } from "../../cli/loadtest/armada-file.ts";
import { findIgnored, planSubmitters } from "../../cli/loadtest/plan.ts";
import { startLab } from "../support/lab.ts";
import { scratchFor } from "../support/scratch.ts";

const job = (count, more = "", resources = "{cpu: 500m, memory: 256Mi}") =>
  `    - {count: ${count}, ${more} spec: {containers: [{image: none, command: [sh], args: [-c, exit 1], resources: {requests: ${resources}}}]}}\n`;
const submission = (fields, ...jobs) => `  - ${fields.join("\n    ")}\n    jobs:\n${jobs.join("")}`;
const fileOf = (scratch, ...submissions) => scratch.write("test.yaml", `submissions:\n${submissions.join("")}`);
const lastLine = ({ stdout }) => JSON.parse(stdout.trim().split("\n").at(-1));

test("Armada's fields become labq's", (context) => {
  const more = "Priority: 3, delaySubmit: 2000000000, labels: {v: 1.10}, requiredNodeLabels: {Room: b}, namespace: x,";
  const fields = ["QueuePrefix: q", "jobsetprefix: s", "count: 2", "queuePriorityFactor: 4"];
  const file = readArmadaFile(
    fileOf(scratchFor(context), submission(fields, job(5, more, "{cpu: 2, memory: 1Gi, nvidia.com/gpu: 1}"))),
  );
  const spec = {
    command: ["sh", "-c", "exit 1"],
    priority: -3,
    cpus: 2,
    memoryGb: 1,
    gpus: 1,
    labels: { v: "1.10" },
    workerLabels: { Room: "b" },
  };
  expect(planSubmitters(file, {})).toMatchObject(
    [0, 1].map((copy) => ({
      queue: `q-${copy}`,
      jobSet: `s-${copy}`,
      weight: 0.25,
      batches: [{ count: 5, delayMs: 2000, spec }],
    })),
  );
  expect(findIgnored(file)).toEqual(["image", "namespace"]);
});

test.for([
  [submission(["count: 1"], job(1)), "test.yaml:2: submissions[0]: needs a queue or a queuePrefix"],
  [
    submission(["queue: q"], job(1, "delaySubmit: 2m,")),
    "test.yaml:4: submissions[0].jobs[0].delaySubmit: must be a whole number of nanoseconds",
  ],
  [submission(["queue: q"], job(1, "", "{memory: 1GB}")), '"1GB" is not a quantity'],
])("a bad load-test file is refused by line: %#", ([text, message], context) => {
  expect(() => readArmadaFile(fileOf(scratchFor(context), text))).toThrow(message);
});

test("simulated workers take only the test's jobs, keep a queue's weight, and leave", async (context) => {
  const lab = await startLab(context);
  const real = await lab.addProtocolWorker("real", { cpus: 1 });
  const bystanders = await lab.submitMany(2, { command: "true" });
  await lab.call("putQueue", { params: { queue: "old" }, body: { weight: 7 } });
  const file = fileOf(
    lab,
    ...["old", "new"].map((queue) =>
      submission(
        [`queue: ${queue}`, "count: 1", "queuePriorityFactor: 2"],
        job(250),
        job(5, "delaySubmit: 500000000,"),
      ),
    ),
  );
  const run = await lab.run([
    "loadtest",
    file,
    "--simulate-workers",
    "3",
    "--simulate-time",
    "20ms",
    "--check-success",
    "--json",
  ]);
  expect([run.code, lastLine(run)]).toMatchObject([0, { submitted: 510, succeeded: 510, failed: 0, cancelled: 0 }]);
  expect(run.stderr.match(/ignoring.*image/g)).toHaveLength(1);
  expect([real.jobIds, (await lab.job(bystanders[1])).state]).toEqual([[bystanders[0].id], "queued"]);
  expect((await lab.call("listQueues")).queues).toMatchObject([
    { name: "admin" },
    { name: "new", weight: 0.5 },
    { name: "old", weight: 7 },
  ]);
  expect((await lab.call("listWorkers")).workers).toMatchObject([{ name: "real" }]);
});

test("a timeout cancels what remains of this run only, and --check-success sets the exit code", async (context) => {
  const lab = await startLab(context);
  const earlier = await lab.submit({ command: "true", queue: "q", jobSet: "s-0" });
  const file = fileOf(lab, submission(["queue: q", "jobSetPrefix: s", "count: 2"], job(10)));
  const run = await lab.run(["loadtest", file, "--timeout", "2s", "--check-success", "--json"]);
  expect([run.code, lastLine(run), (await lab.job(earlier)).state]).toMatchObject([
    1,
    { submitted: 20, cancelled: 20 },
    "queued",
  ]);
});
