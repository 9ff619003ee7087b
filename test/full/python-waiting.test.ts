// Python's waits against what its own tests cannot do to a cluster: a deploy, hibernation, a lost worker and 0.1.0.
import path from "node:path";
import { expect, test } from "vitest";
import { Lab, startLab } from "../support/lab.ts";
import { buildRelease } from "../support/releases.ts";
import { eventually } from "../support/scratch.ts";

const env = { PYTHONPATH: path.resolve("python"), PYTHONDONTWRITEBYTECODE: "1" };

/** Runs every kind of wait on the job and its set, and prints the start of each request. */
const SCRIPT = `import io, sys, labq
from concurrent.futures import ThreadPoolExecutor
from labq._watch import JobSetWatch

client = labq.Client()
job = lambda: client.job(int(sys.argv[1]))
watch = JobSetWatch(client._connection, "admin", "s")
waits = [job().wait, job().download, job().follow, client.job_set("s").wait, lambda: next(c for c in watch if c.is_settled)]
sys.addaudithook(lambda event, args: event == "http.client.send" and sys.stderr.write(f"{args[1][:99]}\\n"))
with ThreadPoolExecutor(len(waits)) as pool:
    list(pool.map(lambda wait: wait(), waits))`;

const startWaits = (lab, { id }) => lab.start("python3", ["-c", SCRIPT, `${id}`], { env });
const count = (text, pattern) => text.match(pattern)?.length ?? 0;
const watches = ({ stderr }) => count(stderr, /\/watch|\/events\?(after=\d+&files|after=[1-9])/g);
const spec = { command: "echo hello | tee out", outputs: ["out"], jobSet: "s", held: true };

async function expectFinished(lab, job, waits) {
  await lab.call("releaseJob", { params: job });
  const { code, stdout, stderr } = await waits.done;
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "hello\n" });
  expect(lab.lines("out")).toEqual(["hello"]);
}

test("waits ask for nothing across hibernation, and outlast a deploy", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const { id } = await lab.submit(spec);
  const waits = startWaits(lab, { id });
  await eventually("five sockets", () => watches(waits) === 5);
  await lab.job({ id });
  const requests = count(waits.stderr, /GET/g);
  await lab.evict();
  await lab.job({ id });
  expect(count(waits.stderr, /GET/g)).toBe(requests);
  await lab.stopScheduler();
  await eventually("the outage to be noticed", () => count(waits.stderr, /carries on/g) >= 5);
  await lab.startScheduler();
  await eventually("new sockets", () => watches(waits) >= 10);
  await lab.evict();
  await expectFinished(lab, { id }, waits);
});

test("waits for files end when the worker that has them is declared lost", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  await lab.setR2("down");
  const job = await lab.submit({ ...spec, held: false });
  expect(await lab.until(job, "succeeded")).toMatchObject({ outputsState: "pending" });
  agent.kill();
  await agent.done;
  await lab.setR2("up");
  const waits = startWaits(lab, job);
  await eventually("the sockets", () => watches(waits) >= 2 && waits.stderr.includes("/v1/jobs?"));
  await lab.call("loseWorker", { params: { name: "cpu" } });
  expect(await waits.done).toMatchObject({ code: 0, stderr: expect.stringContaining("are partial") });
});

test("waits work with a 0.1.0 scheduler", async (context) => {
  const lab = new Lab();
  context.onTestFinished(() => lab.close());
  const { bin } = buildRelease("0.1.0");
  await lab.startDev({ bin });
  await lab.addAgent("cpu", { bin });
  const { id } = await lab.submit(spec);
  const waits = startWaits(lab, { id });
  await eventually("the sockets to be tried", () => watches(waits) >= 8);
  await expectFinished(lab, { id }, waits);
});
