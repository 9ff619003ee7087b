import fs from "node:fs";
import { expect, test } from "vitest";
import { isWorkerFault } from "../../../agent/machine/worker-fault.ts";
import { Cache } from "../../../agent/prepare/cache.ts";
import { runStages } from "../../../agent/prepare/preparation.ts";
import { sleep } from "../../../src/client/backoff.ts";
import { startLab } from "../../support/lab.ts";
import { eventually, isAlive, scratchFor } from "../../support/scratch.ts";

/** A conda environment whose activation notes its pid, and then runs this. */
function environmentThatRuns(lab, script) {
  lab.write("env/conda-meta/history");
  lab.write("env/etc/conda/activate.d/a.sh", `echo $$ >> ${lab.path("activations")}; ${script}`);
  return lab.path("env");
}

test("a job says what it is waiting for while it is prepared, and its time limit starts afterwards", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const conda = environmentThatRuns(lab, `echo chatter; ${lab.gate()}`);
  const run = lab.labq(["run", "--no-code", "--conda", conda, "--time-limit", "2s", "--", "echo", "ran"]);
  // The command line stays silent for as long as this time limit.
  await expect.poll(() => run.stderr).toContain(`cpu is activating the conda environment ${conda}`);
  const [job] = (await lab.call("listJobs", { query: {} })).jobs;
  expect(job).toMatchObject({ state: "starting", reason: { code: "preparing" } });
  lab.open();
  expect(await run.done).toMatchObject({ code: 0, stdout: "ran\n" });
});

test("a cancel ends the stage's processes before the room is given to another job", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
  const conda = environmentThatRuns(lab, `trap '' TERM; ${lab.gate()}`);
  const job = await lab.submit({ command: "echo ran", conda, gpus: 1, graceSeconds: 600 });
  const pid = await eventually("the activation", () => lab.lines("activations")[0]);
  const next = await lab.submit({ command: `! test -e /proc/${pid}`, gpus: 1 });
  await lab.cancel(job);
  await lab.until(next, "succeeded");
  expect([(await lab.job(job)).state, await lab.log(job), isAlive(pid)]).toEqual(["cancelled", "", false]);
});

test("a stage that fails ends the attempt, with the tool's output as its log and no secret in either", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  await lab.run(["secret", "set", "KEY"], { input: "swordfish" });
  const conda = environmentThatRuns(lab, 'echo "no licence for $KEY"; exit 3');
  const job = await lab.until(await lab.submit({ command: "true", conda, secrets: ["KEY"] }), "failed");
  expect(job.reason).toEqual({ code: "start_failed", message: expect.stringContaining("no licence for *********") });
  expect(await lab.log(job)).toBe("no licence for *********\n");
});

test("an outage delays a download, a cancel aborts it, and a restarted agent repeats no finished stage", async (context) => {
  const lab = await startLab(context);
  lab.write("work/input", "sent\n");
  const conda = environmentThatRuns(lab, `echo kept >> input; ${lab.gate()}`);
  const submit = async () => ({
    id: Number((await lab.run(["submit", "--code", "work", "--conda", conda, "cat", "input"])).stdout),
  });
  const [cancelled, job] = [await submit(), await submit()];
  await lab.setR2("down");
  const agent = await lab.addAgent("cpu");
  for (const each of [cancelled, job])
    await lab.until(each, ({ reason }) => /downloading the code/.test(reason.message));
  await lab.cancel(cancelled);
  await lab.until(cancelled, "cancelled");
  await lab.setR2("up");
  await eventually(
    "the activation",
    () => lab.lines(`agent-cpu/work/${fs.readdirSync(lab.path("agent-cpu/work"))}/input`)[1],
  );
  await agent.kill();
  await lab.addAgent("cpu");
  lab.open();
  expect([await lab.log(job), (await lab.job(job)).attempt]).toEqual(["sent\nkept\nkept\n", 1]);
});

test("a job let in ahead of a reservation is queued again, with no retry used, when its preparation drags on", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("gpu", { gpus: "nvidia:2x24GB" });
  const limit = { timeLimitSeconds: 3600, graceSeconds: 0 };
  const first = await lab.until(await lab.submit({ command: lab.gate("first"), gpus: 1, ...limit }), "running");
  const wide = await lab.submit({ command: "true", gpus: 2 });
  const conda = environmentThatRuns(lab, lab.gate());
  // A few seconds to spare, measured from now so that a slow machine cannot use them up beforehand.
  const spentSeconds = (Date.now() - Date.parse(first.startedAt)) / 1000;
  const filler = await lab.submit({ command: "true", gpus: 1, conda, ...limit, timeLimitSeconds: 3595 - spentSeconds });
  await lab.until(filler, ({ state, attempt }) => state === "queued" && attempt === 1);
  const { attempts } = await lab.call("listAttempts", { params: { id: filler.id } });
  expect(attempts[0].reason.code).toBe("preparation_overran");
  lab.open("first");
  await lab.until(wide, "succeeded");
  lab.open();
  expect((await lab.until(filler, "succeeded")).attempt).toBe(2);
});

test("a stage fails once it stalls, but not while it makes progress or the scheduler is away", async (context) => {
  const { dir: attemptDir } = scratchFor(context);
  let checks = 0;
  const supervision = {
    attemptDir,
    signal: new AbortController().signal,
    progress() {},
    isConnected: () => ++checks > 50,
  };
  const run = async (_, { signal, progress }) => {
    for (; checks < 100; await sleep(1, signal)) if (checks > 50) progress("fetching");
    await sleep(60_000, signal);
  };
  await expect(runStages([{ name: "a", message: "fetching", stallMs: 100, run }], supervision)).rejects.toThrow(
    "fetching made no progress for 0.1s",
  );
  expect(checks).toBeGreaterThan(100);
});

test("a stall is the worker's fault only in a stage that waits for nothing but the worker", async (context) => {
  const { dir: attemptDir } = scratchFor(context);
  const supervision = { attemptDir, signal: new AbortController().signal, progress() {}, isConnected: () => true };
  const stage = { name: "a", message: "waiting", stallMs: 20, run: (_, { signal }) => sleep(60_000, signal) };
  for (const isLocal of [true, false])
    expect(await runStages([{ ...stage, isLocal }], supervision).catch(isWorkerFault)).toBe(isLocal);
});

test("the cache fetches once for all, survives its fetcher's cancel, and evicts the oldest that is not in use", async (context) => {
  const scratch = scratchFor(context);
  let isDiskLow = false;
  const cache = new Cache(scratch.dir, () => isDiskLow, 20);
  const seen = [];
  const waiter = (signal = new AbortController().signal) => ({ signal, progress: (message) => seen.push(message) });
  let fetches = 0;
  const fetch = async (file, { progress }) => {
    fetches++;
    await sleep(1);
    progress("half");
    fs.writeFileSync(file, "0123456789");
  };
  const cancel = new AbortController();
  const stuck = cache.pin("a", waiter(cancel.signal), (file, { signal }) => {
    fs.writeFileSync(file, "01");
    return sleep(60_000, signal);
  });
  const pinning = Promise.all([cache.pin("a", waiter(), fetch), cache.pin("a", waiter(), fetch)]);
  cancel.abort(new Error("cancelled"));
  await expect(stuck).rejects.toThrow("cancelled");
  const pins = await pinning;
  expect([fetches, seen, scratch.lines("a")]).toEqual([1, ["half", "half"], ["0123456789"]]);

  pins[0][Symbol.dispose]();
  for (const [age, name] of ["b", "c"].entries()) {
    using pin = await cache.pin(name, waiter(), fetch);
    fs.utimesSync(pin.file, age, age);
  }
  expect(fs.readdirSync(scratch.dir)).toEqual(["a", "c"]);
  isDiskLow = true;
  cache.evict();
  expect(fs.readdirSync(scratch.dir)).toEqual(["a"]);
});
