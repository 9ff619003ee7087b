import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { findHostname } from "../../../agent/machine/hostname.ts";
import { enterScriptOf } from "../../../agent/process/job-script.ts";
import { interpreterOf } from "../../../agent/slurm/script.ts";
import { startLab } from "../../support/lab.ts";
import { submitSlurm } from "../../support/slurm-jobs.ts";

const variablesIn = (lab, file) =>
  Object.fromEntries(
    fs
      .readFileSync(lab.path(file), "utf8")
      .split("\0")
      .filter(Boolean)
      .map((pair) => [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)]),
  );

test("a script gets its submitter's environment, Slurm's variables and commands, and runs on the first node", async (context) => {
  const lab = await startLab(context);
  await Promise.all(
    [1, 2].map((n) => lab.addAgent(`node${n}`, { gpus: "nvidia:2x16GB", args: ["--address", `127.0.0.${n}`] })),
  );
  const env = {
    "BASH_FUNC_greet%%": '() { echo "hello $1"; }',
    "it's a \\ name": "$HOME 'x' \\n",
    LINES_OF: "one\ntwo",
    OMP_NUM_THREADS: "7",
    TMPDIR: "/absent",
    CUDA_VISIBLE_DEVICES: "5",
    LABQ_TOKEN: "the owner's",
    SLURM_RESTART_COUNT: "3",
    SLURM_UMASK: "0077",
  };
  const script = `#!/bin/bash -u\ngreet "$1"; module load cuda; env -0 >env; echo $LABQ_JOB_TOKEN $LINES_OF; ${lab.gate()}`;
  const slurm = { tasks: 3, stdout: "logs/%j.out", array: { index: 4, count: 2, min: 2, max: 4, step: 2 } };
  const job = await submitSlurm(lab, script, { env, args: ["a b"], nodes: 2, gpus: 2, cpus: 4, jobSet: "a", slurm });
  await expect.poll(() => lab.lines(`logs/${job.id}.out`)).toHaveLength(3);
  await lab.until(job, "running");
  const onSecond = await lab.run(["exec", `${job.id}`, "--rank", "1", "--", "printenv", "SLURM_NODEID", "LINES_OF"]);
  expect(onSecond.stdout).toBe("1\none\ntwo\n");
  lab.open();

  expect(await lab.log(job)).toMatch(/^hello a b\nlabq: warning: .*"module load cuda".*\n\*+ one two\n$/);
  expect(await lab.log(job, { rank: 1 })).toBe("");
  expect(fs.statSync(lab.path(`logs/${job.id}.out`)).mode & 0o777).toBe(0o600);
  const seen = variablesIn(lab, "env");
  expect(seen).toMatchObject({
    "it's a \\ name": env["it's a \\ name"],
    OMP_NUM_THREADS: "7",
    GOMAXPROCS: "4",
    TMPDIR: expect.stringContaining(lab.dir),
    CUDA_VISIBLE_DEVICES: "0,1",
    SLURM_JOB_ID: `${job.id}`,
    SLURM_JOB_NODELIST: expect.stringMatching(/^127\.0\.0\.(1,127\.0\.0\.2|2,127\.0\.0\.1)$/),
    SLURMD_NODENAME: seen.SLURM_NODELIST.split(",")[0],
    SLURM_JOB_CPUS_PER_NODE: "4(x2)",
    SLURM_TASKS_PER_NODE: "2,1",
    SLURM_JOB_GPUS: "0,1",
    SLURM_ARRAY_JOB_ID: `${job.id}`,
    SLURM_ARRAY_TASK_ID: "4",
    LABQ_NODE_GPUS: "2,2",
  });
  expect(Object.keys(seen).filter((name) => /^(MASTER_|PET_|LABQ_TOKEN|SLURM_RESTART|_LABQ_\d)/.test(name))).toEqual(
    [],
  );

  // As if the job had submitted it: what labq chose for the first job is chosen afresh.
  const child = await submitSlurm(lab, "#!/bin/bash\nenv -0 >child", { env: seen, exclusive: true });
  await lab.until(child, "succeeded");
  const { PATH, ...ofChild } = variablesIn(lab, "child");
  expect(ofChild).toMatchObject({ OMP_NUM_THREADS: "7", GOMAXPROCS: "8", LABQ_CPUS: "8", SLURM_CPUS_ON_NODE: "8" });
  expect([PATH.split(":").length, ofChild.SLURM_ARRAY_JOB_ID]).toEqual([4, undefined]);
  await expect.poll(() => fs.globSync(lab.path("agent-*/slurm/scripts/*"))).toEqual([]);
});

test("output files are live, in order, and complete at the end, and go on without the agent", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  for (const name of ["both", "kept", "in"]) lab.write(name, "old\n");
  const chatty = "for n in $(seq 500); do echo $n; echo $n >&2; done; seq 100000";
  const jobs = await Promise.all([
    submitSlurm(lab, chatty, { slurm: { stdout: "both", stderr: "./both" } }),
    submitSlurm(lab, "cat; echo err >/dev/stderr", {
      slurm: { stdin: "in", stdout: "kept", stderr: "new/err", isAppending: true },
    }),
    submitSlurm(lab, "echo out; echo err >&2", { slurm: { stdout: "/dev/null", stderr: "only" } }),
    submitSlurm(lab, "#!/bin/sh -l\ncommand -v srun; command -v module", { slurm: { stdout: "login" } }),
    submitSlurm(lab, "#!/bin/bash\nPATH=/bin; bash -c 'command -v srun'; module x", { slurm: { stdout: "reset" } }),
  ]);
  for (const job of jobs) await lab.until(job, "succeeded");
  const upTo = (count) => Array.from({ length: count }, (_, index) => `${index + 1}`);
  expect(lab.lines("both")).toEqual([...upTo(500).flatMap((n) => [n, n]), ...upTo(100_000)]);
  expect(["kept", "new/err", "only"].map(lab.lines)).toEqual([["old", "old"], ["err"], ["err"]]);
  expect((await lab.log(jobs[2])).split("\n").sort()).toEqual(["", "err", "out"]);
  const [srun, module] = ["commands/srun", "stand-ins/module"].map((file) => lab.path(`agent-cpu/slurm/${file}`));
  expect(lab.lines("login").slice(-2)).toEqual([srun, module]);
  expect(lab.lines("reset")).toEqual([srun, expect.stringContaining("did nothing")]);

  const failures = [
    ["true", { stdout: "both/x" }, /output file .*both\/x: (Not a directory|File exists)/],
    ["true", { stdout: "new" }, /output file .*new: Is a directory/],
    ["true", { stdin: "absent" }, /input file .*absent: No such file/],
    ["#!/no/such/shell\n", { stdout: "why" }, /no\/such\/shell/],
  ];
  for (const [text, slurm, message] of failures) {
    const { reason } = await lab.until(await submitSlurm(lab, text, { slurm }), "failed");
    expect(reason).toMatchObject({ code: "start_failed", message: expect.stringMatching(message) });
  }
  expect(lab.lines("why")).toEqual([expect.stringMatching(/^slurmstepd: error: .*no\/such\/shell/)]);

  const text = `trap 'echo bye; exit 0' TERM; echo a; ${lab.gate()}; echo b; ${lab.gate("never")}`;
  const lasting = await submitSlurm(lab, text, { slurm: { stdout: "lasting" } });
  const limited = await submitSlurm(lab, "sleep 100", { timeLimitSeconds: 1, slurm: { stdout: "limited" } });
  await expect.poll(() => lab.lines("lasting")).toEqual(["a"]);
  await lab.until(limited, "failed");
  await agent.kill();
  lab.open();
  await expect.poll(() => lab.lines("lasting")).toEqual(["a", "b"]);
  await lab.addAgent("cpu");
  await lab.cancel(lasting);
  await lab.until(lasting, "cancelled");
  const line = ({ id }, why) =>
    expect.stringMatching(`^slurmstepd: error: \\*{3} JOB ${id} ON 127.0.0.1 CANCELLED AT [\\d:T-]{19}${why} \\*{3}$`);
  // The shell says this of its child, if it outlives that.
  const linesOf = (file) => lab.lines(file).filter((each) => each !== "Terminated");
  expect(linesOf("lasting")).toEqual(["a", "b", line(lasting, ""), "bye"]);
  expect(linesOf("limited")).toEqual([line(limited, " DUE TO TIME LIMIT")]);
});

test.skipIf(process.getuid() !== 0)(
  "under --run-as, files are the job's user's, and the commands run",
  async (context) => {
    const lab = await startLab(context);
    fs.chmodSync(lab.dir, 0o1777);
    lab.write("roots", "safe\n");
    await lab.addAgent("cpu", { args: ["--run-as", "nobody"] });
    const script = "#!/bin/sh\nid -un >/dev/stderr; sbatch --version";
    const job = await submitSlurm(lab, script, { slurm: { stdout: "logs/out", stderr: "logs/err" } });
    await lab.until(job, "succeeded");
    expect([lab.lines("logs/err"), lab.lines("logs/out")]).toEqual([["nobody"], [expect.stringMatching(/^slurm/)]]);
    expect(fs.statSync(lab.path("logs/out")).uid).not.toBe(0);
    const refused = await lab.until(await submitSlurm(lab, "true", { slurm: { stdout: "roots" } }), "failed");
    expect([refused.reason.message, lab.lines("roots")]).toEqual([
      expect.stringContaining("Permission denied"),
      ["safe"],
    ]);
  },
);

test("no value is in the command's arguments, even one that a shell cannot export", () => {
  const env = { PLAIN: "hidden 1", "BASH_FUNC_f%%": "() { hidden 2\n}", "-a.b": "hidden 3", UID: "" };
  const enter = enterScriptOf({ argv: ["/usr/bin/env", "-0"], workDir: "/", env });
  const after = (text) => `${execFileSync("/bin/sh", ["-c", enter + text], { env: {} })}`;
  expect(after('echo "$@"')).not.toContain("hidden");
  expect(after('exec "$@"').split("\0")).toEqual(
    expect.arrayContaining(Object.entries(env).map((pair) => pair.join("="))),
  );
});

test("a #! line is read as Linux reads it", () => {
  expect(["#!/bin/bash -l\nx", "#! /usr/bin/env -S a b \n", "#!/bin/sh", "echo"].map(interpreterOf)).toEqual([
    ["/bin/bash", "-l"],
    ["/usr/bin/env", "-S a b"],
    ["/bin/sh"],
    ["/bin/sh"],
  ]);
});

test("a worker has a host name only if DNS gives its address for a full name of its own", async () => {
  const ask = (address, ownName, reverse, forward) =>
    findHostname(address, ownName, {
      reverse: async () => reverse,
      resolve: async (name) => forward[name] ?? Promise.reject(new Error("ENOTFOUND")),
    });
  const here = ["192.0.2.7"];
  expect(await ask(here[0], "gpu1", ["gpu1.lab.test"], { "gpu1.lab.test": here })).toBe("gpu1.lab.test");
  expect(await ask(here[0], "gpu1.lab.test", [], { "gpu1.lab.test": here })).toBe("gpu1.lab.test");
  expect(await ask(here[0], "gpu1.lab.test", [], { "gpu1.lab.test": ["127.0.1.1"] })).toBeUndefined();
  expect(await ask(here[0], "gpu1", ["gpu1", "dhcp.lab.test"], { gpu1: here, "dhcp.lab.test": here })).toBeUndefined();
  expect(await ask("127.0.0.2", "gpu1.lab.test", [], { "gpu1.lab.test": ["127.0.0.2"] })).toBeUndefined();
});
