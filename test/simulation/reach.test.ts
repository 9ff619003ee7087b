// Shows that the simulation reaches the hard cases, and finds bugs that are planted there.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { firstFailure } from "./seeds.ts";

/** The simulation as one module, with a bug planted in the production code if one is given. */
async function bundle(entry, bug) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "labq-storm-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const plant = (bundler) =>
    bundler.onLoad({ filter: bug.file }, ({ path: file }) => {
      const source = fs.readFileSync(file, "utf8");
      expect(source).toContain(bug.right);
      return { contents: source.replace(bug.right, bug.wrong), loader: "ts" };
    });
  const outfile = path.join(dir, "storm.mjs");
  const plugins = bug ? [{ name: "plant", setup: plant }] : [];
  await build({
    entryPoints: [path.join(import.meta.dirname, entry)],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    plugins,
  });
  return import(outfile);
}

const loadStorm = async (bug) => (await bundle("storm.ts", bug)).runStorm;
const loadSteadyLoad = async (bug) => (await bundle("steady-load.ts", bug)).runSteadyLoad;

test("the storms reach gangs, preemption, leases and retries", async () => {
  const runStorm = await loadStorm();
  const lines = [];
  const runs = Array.from({ length: 40 }, (_, seed) => runStorm(seed, (line) => lines.push(line)).spawned).flat();
  expect(runs.some(({ order }) => order.gang && order.ref.attempt > 1)).toBe(true);
  expect(runs.some(({ exit }) => exit.failure?.code === "worker_lost")).toBe(true);
  const stoppedAndRerun = ({ order, exit }) =>
    exit.failure?.code === "stopped" &&
    !order.gang &&
    runs.some((next) => next.order.ref.jobId === order.ref.jobId && next.order.ref.attempt > order.ref.attempt);
  expect(runs.some(stoppedAndRerun)).toBe(true);
  expect(lines.some((line) => line.includes('"abandoned":[{'))).toBe(true);
});

test("the storms reach guests, planned drains and idle limits", async () => {
  const runStorm = await loadStorm();
  const unreached = new Set(["guests", "beforeDrain", "gaveWay", "idleStops"]);
  for (let seed = 1; seed <= 300 && unreached.size > 0; seed++)
    for (const [rule, count] of Object.entries(runStorm(seed).rules.reached)) if (count > 0) unreached.delete(rule);
  expect([...unreached]).toEqual([]);
});

test("the storms reach preparations that fail, overrun or are taken up again, and visits of each kind", async () => {
  const runStorm = await loadStorm();
  const unreached = new Set([
    /prepares \S+ again/,
    /"code":"start_failed"[^}]*}[^}]*"neverRan"/,
    /"code":"stopped","message":"stopped"[^}]*}[^}]*"neverRan"/,
    /"code":"preparation_overran"/,
    /"serveVisit".*"kind":"exec"/,
    /"serveVisit".*"kind":"step"/,
  ]);
  for (let seed = 1; seed <= 300 && unreached.size > 0; seed++)
    runStorm(seed, (line) => {
      for (const pattern of unreached) if (pattern.test(line)) unreached.delete(pattern);
    });
  expect([...unreached]).toEqual([]);
});

test.for([
  { file: /verdicts\.ts$/, right: "reason.code === PREPARATION_OVERRAN", wrong: "false", found: "that overran" },
  { file: /pass\.ts$/, right: " - (shape.durationMsMax ?? 0)", wrong: "", found: "prepared too long" },
  {
    file: /operations.entering\.ts$/,
    right: 'placement.state === "starting"',
    wrong: "false",
    found: "before it had started",
  },
  { file: /operations.entering\.ts$/, right: "job.owner !== actor.name", wrong: "false", found: "not its owner" },
  { file: /operations.steps\.ts$/, right: "known.finishedAt !== null ||", wrong: "false &&", found: "steps of job" },
])("a planted bug in preparation or entering is caught: $found", async (bug) => {
  expect(firstFailure(await loadStorm(bug), 1000)).toContain(bug.found);
});

test.for([
  {
    file: /placement.fit\.ts$/,
    right: "!shape.isPreemptible && isLentTo",
    wrong: "false && isLentTo",
    found: "as a guest",
  },
  { file: /fleet\.ts$/, right: "- this.nowMs;", wrong: ";", found: "into the drain" },
  { file: /idle\.ts$/, right: "idleMs >= limitMs && sinceWarningMs >= noticeMs", wrong: "true", found: "as idle" },
  { file: /boosts\.ts$/, right: "...settings, ...boost?.before", wrong: "...settings", found: "kept its boost" },
])("a planted bug in sharing is caught: $found", async (bug) => {
  expect(firstFailure(await loadStorm(bug), 1000)).toContain(bug.found);
});

test.for([
  {
    name: "fencing",
    file: /transitions\.ts$/,
    right: "if (!isAttemptOf(ref, attempt)) return job;",
    wrong: "if (!attempt) return job;",
  },
  {
    name: "the lease, which the scheduler does not wait out",
    file: /lease\.ts$/,
    right: "leaseSeconds + job.spec.graceSeconds",
    wrong: "leaseSeconds / 100",
  },
])("a planted bug in $name is caught", async (bug) => {
  expect(firstFailure(await loadStorm(bug), 1000)).toMatch(/ran at once|handed out twice|last attempt did not/);
});

test.for([
  { name: "a set's counts", file: /cohorts\.ts$/, right: "jobId <= lastJobId", wrong: "true" },
  { name: "the wait for outputs", file: /lifecycle.dependencies\.ts$/, right: "uploading > 0", wrong: "false" },
  { name: "a singleton's search", file: /jobs.dependencies\.ts$/, right: "isLast ?", wrong: "false ?" },
])("a planted bug in $name is caught starting a job too soon", async (bug) => {
  expect(firstFailure(await loadStorm(bug), 1000)).toMatch(/started before/);
});

test.for([
  {
    name: "a quota that is not reserved",
    file: /pass\.ts$/,
    right: "this.#quotas.enqueue(turn)",
    wrong: "{}",
  },
  {
    name: "a search for victims that is cut short and not resumed",
    file: /preemption\.ts$/,
    right: "!this.#contest.hasVictimFor(turn) || !backlog.evictionRound.visit(group)",
    wrong: "(this.weighed = (this.weighed ?? 0) + 1) > 16",
  },
])("$name is caught starving a job", async (bug) => {
  expect(firstFailure(await loadSteadyLoad(bug), 20)).toMatch(/starved/);
});
