import fs from "node:fs";
import { expect, test } from "vitest";
import { LABQ_BIN } from "../../scripts/build.ts";
import { RECORDED_STEPS_MAX } from "../../src/protocol/step.ts";
import { onTerminal, pidIn, shows, startWaitingJob } from "../support/entering.ts";
import { startLab } from "../support/lab.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startSlurmLab } from "../support/slurm-lab.ts";

const until = (lab, name, count = 1) => eventually(`${count} in ${name}`, () => lab.lines(name).length >= count);

test("a step loses and doubles nothing over a cut cable, a deploy and both agents' restarts", async (context) => {
  const lab = await startLab(context);
  const cable = await lab.cable();
  const startAgents = () => Promise.all(["a", "b"].map((name) => lab.addAgent(name, { env: cable.env })));
  let agents = await startAgents();
  lab.write(
    "count.sh",
    `n=0; until [ -e gate ]; do echo $((n += 1)); echo $n >>at-$LABQ_TASK_RANK; sleep 0.01; done; echo "end $n"; exit $LABQ_TASK_RANK`,
  );
  const { token } = await lab.person("ana");
  const command = `LABQ_TOKEN=${token} ${process.execPath} ${LABQ_BIN} step $LABQ_JOB_ID --prefix -- sh count.sh >out; echo $? >code`;
  const job = await lab.client.with({ token }).submit({ command, nodes: 2, leaderOnly: true, workdir: lab.dir });
  const goesOn = () => until(lab, "at-1", lab.lines("at-1").length + 50);
  const arrives = () => {
    const line = `[1] ${lab.lines("at-1").length + 1}`;
    return eventually(line, () => lab.lines("out").includes(line), 120_000);
  };

  await arrives();
  cable.cut();
  await goesOn();
  cable.mend();
  await arrives();
  await lab.stopScheduler();
  await goesOn();
  await lab.startScheduler();
  await arrives();
  await Promise.all(agents.map((agent) => agent.kill()));
  cable.drop();
  await goesOn();
  agents = await startAgents();
  await arrives();
  // The tasks end while nothing can be told.
  await lab.stopScheduler();
  lab.open();
  await eventually("the local task's end", () => lab.lines("out").some((line) => line.startsWith("[0] end")));
  await lab.startScheduler();

  await lab.until(job, "succeeded");
  expect(lab.lines("code")).toEqual(["1"]);
  for (const task of [0, 1]) {
    const printed = lab.lines(`at-${task}`);
    const expected = [...printed, `end ${printed.length}`].map((line) => `[${task}] ${line}`);
    expect(lab.lines("out").filter((line) => line.startsWith(`[${task}]`))).toEqual(expected);
  }
});

test("bulk input and output flow, and a task that reads nothing holds up no other", async (context) => {
  const lab = await startSlurmLab(context);
  const task = "[ $SLURM_PROCID = 0 ] || exec cat";
  lab.write("job.sh", `#!/bin/sh\nseq 3000000 | srun sh -c '${task}' | cksum >got; seq 3000000 | cksum >wanted\n`);
  await lab.shell("sbatch -W -N2 job.sh");
  expect(lab.lines("got")).toEqual(lab.lines("wanted"));
});

test("at a cancel every task gets one SIGTERM and the grace, and its last words arrive", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write(
    "train.cjs",
    `const fs = require("fs"), id = process.env.SLURM_PROCID;
    let terms = 0;
    process.on("SIGTERM", () => terms++ || setTimeout(() => process.exit(console.log(id, "saved after", terms)), 1000 + 1000 * id));
    fs.appendFileSync("ready", id + "\\n");
    setInterval(() => {}, 1000);`,
  );
  const id = Number(await lab.shell(`sbatch --parsable -N2 -n4 -o out --wrap 'srun sh -c "node train.cjs; :"'`));
  await until(lab, "ready", 4);
  await lab.cancel({ id });
  await lab.until({ id }, "cancelled");
  const saved = lab.lines("out").filter((line) => line.includes("saved"));
  expect(saved.sort()).toEqual([0, 1, 2, 3].map((task) => `${task} saved after 1`));
});

test("a killed srun takes its tasks with it and frees its cards, and signals are passed on", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write("task.sh", `trap 'echo usr1 >>got' USR1; echo $$ >pid-$SLURM_PROCID; while :; do sleep 0.1; done`);
  lab.write("job.sh", `#!/bin/sh\nsrun sh task.sh & echo $! >srun\n${lab.gate()}; srun printenv SLURM_STEP_ID\n`);
  const id = Number(await lab.shell("sbatch --parsable -N2 --gres=gpu:2 -o out job.sh"));
  const [srun, ...tasks] = await Promise.all(["srun", "pid-0", "pid-1"].map((name) => pidIn(lab, name)));
  process.kill(srun, "SIGUSR1");
  await until(lab, "got", 2);
  process.kill(srun, "SIGKILL");
  await eventually("the tasks to end", () => !tasks.some(isAlive));
  lab.open();
  await lab.until({ id }, "succeeded");
  expect(lab.lines("out").slice(-2)).toEqual(["1", "1"]);
});

test("steps that start together get distinct numbers and cards, and wait for free ones", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write("task.sh", `echo $SLURM_STEP_ID >>ids; echo $LABQ_WORKER/$CUDA_VISIBLE_DEVICES >>cards; ${lab.gate()}`);
  const script = "for i in 1 2 3 4 5; do srun -N1 -n1 --exact --gpus-per-task=1 sh task.sh & done; wait";
  const id = Number(await lab.shell(`sbatch --parsable -N2 -n8 --gres=gpu:2 -o out --wrap '${script}'`));
  await Promise.all([until(lab, "cards", 4), until(lab, "out")]);
  expect(lab.lines("cards").sort()).toEqual(["node1/0", "node1/1", "node2/0", "node2/1"]);
  expect(await lab.shell(`srun --jobid ${id} --overlap -N1 -w node2 printenv LABQ_WORKER`)).toBe("node2");
  lab.open();
  await lab.until({ id }, "succeeded");
  expect(lab.lines("ids").sort()).toEqual(["0", "1", "2", "3", "4"]);
  expect(lab.lines("out")[0]).toContain("step creation temporarily disabled");
});

test("srun and salloc hold a job for as long as their command runs, or they live", async (context) => {
  const lab = await startSlurmLab(context);
  const alone = await lab.attempt("MINE=yes srun -N2 -l sh -c 'echo $SLURM_JOB_ID $MINE $LABQ_WORKER; exit 3'");
  const id = Number(alone.stdout.split(" ")[1]);
  expect([alone.code, ...alone.stdout.trim().split("\n").sort()]).toEqual([
    3,
    `0: ${id} yes node1`,
    `1: ${id} yes node2`,
  ]);
  expect(await lab.until({ id }, "failed")).toMatchObject({ exitCode: 3, steps: [{ number: 0, exitCode: 3 }] });

  const steps = "srun printenv SLURM_STEP_ID; LATE=late srun -n1 -N1 -r1 printenv LATE SLURM_STEP_ID LABQ_WORKER";
  expect(await lab.shell(`salloc -N2 sh -c '${steps}' | xargs`)).toBe("0 0 late 1 node2");
  await lab.until({ id: id + 1 }, "succeeded");

  const killed = lab.attempt("echo $$ >srun; exec srun sh -c 'echo $$ >task; exec sleep 600'");
  const [srun, task] = await Promise.all(["srun", "task"].map((name) => pidIn(lab, name)));
  process.kill(srun, "SIGKILL");
  await killed;
  await lab.until({ id: id + 2 }, "cancelled");
  expect(isAlive(task)).toBe(false);

  const waiting = lab.labq(["slurm", "srun", "--hold", "true"]);
  await shows(waiting, /queued and waiting/, "stderr");
  waiting.signal("SIGINT");
  expect((await waiting.done).code).toBe(1);
  expect((await lab.job({ id: id + 3 })).state).toBe("cancelled");
});

test("srun --pty is a terminal, with its size, Ctrl-C and exit code", async (context) => {
  const lab = await startSlurmLab(context);
  const shell = onTerminal(lab, ["slurm", "srun", "--pty", "bash", "--norc"], {
    env: { PROMPT_COMMAND: "PS1='ready> '" },
  });
  await shows(shell, /ready> /);
  shell.type("stty size; sh -c 'echo sleep$((1 + 1)); exec sleep 600'\r");
  await shows(shell, /30 100\s+sleep2/);
  shell.type("\x03");
  await shows(shell, /\^C/);
  shell.type("exit 7\r");
  expect((await shell.done).code).toBe(7);
  expect(new Set(lab.lines("stty")).size).toBe(1);
});

test("labq step from outside uses each node's own folder, and its records are capped", async (context) => {
  const lab = await startLab(context);
  await Promise.all(["a", "b"].map((name) => lab.addAgent(name)));
  const job = await startWaitingJob(lab, { nodes: 2, leaderOnly: true });
  const step = (...args) => lab.run(["step", `${job.id}`, ...args]);
  const { stdout } = await step("--tasks-per-node", "2", "--", "pwd");
  expect(stdout.match(/agent-\w/g).sort()).toEqual(["agent-a", "agent-a", "agent-b", "agent-b"]);
  expect(await step("--rank", "1", "--", "no-such")).toMatchObject({
    code: 127,
    stderr: expect.stringContaining("not found"),
  });
  expect(await step("--rank", "2", "--", "true")).toMatchObject({
    code: 255,
    stderr: expect.stringContaining("no rank 2"),
  });

  const { steps } = await lab.job(job);
  const { number: _, ...body } = steps[0];
  const record = (number, client = lab.client) => client.call("recordStep", { params: { id: job.id, number }, body });
  await expect(record(RECORDED_STEPS_MAX)).rejects.toMatchObject({ status: 400 });
  await expect(record(5, (await lab.person("ben")).client)).rejects.toMatchObject({ status: 403 });
  await record(1);
  expect((await lab.job(job)).steps).toEqual(steps);
  lab.open();
  await lab.until(job, "succeeded");
});

test("in a snapshot, each task is in the script's folder of its own node's copy", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write("project/sub/data");
  lab.write("project/job.sh", `#!/bin/sh\n#SBATCH -N2\ncd sub && srun pwd | sort >${lab.path("folders")}\n`);
  const { stdout } = await lab.run(["submit", "-f", "job.sh"], { cwd: lab.path("project") });
  await lab.until({ id: Number(stdout) }, "succeeded");
  expect(lab.lines("folders")).toEqual([1, 2].map((node) => expect.stringMatching(`agent-node${node}/.*/sub$`)));
});

test("srun ends with its job, after the tasks' last words", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write("task.sh", "trap 'echo bye; exit 5' TERM; echo $SLURM_JOB_ID >>ready; while :; do sleep 0.1; done");
  const running = lab.attempt("srun -N2 sh task.sh");
  await until(lab, "ready", 2);
  await lab.cancel({ id: Number(lab.lines("ready")[0]) });
  expect(await running).toMatchObject({ code: 5, stdout: "bye\nbye\n" });
});

test.skipIf(process.getuid() !== 0)("under --run-as, tasks and their files are the job's user's", async (context) => {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o1777);
  await Promise.all(["a", "b"].map((name) => lab.addAgent(name, { args: ["--run-as", "nobody"] })));
  const script = 'srun -o logs/%t sh -c "id -un >/dev/stderr"';
  const { code } = await lab.run(["slurm", "sbatch", "-W", "-N2", "-o", "out", "--wrap", script]);
  expect([code, ...lab.lines("out")]).toEqual([0]);
  expect([lab.lines("logs/0"), lab.lines("logs/1")]).toEqual([["nobody"], ["nobody"]]);
  expect(fs.statSync(lab.path("logs/1")).uid).not.toBe(0);
});
