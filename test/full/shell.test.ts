import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { onTerminal, shows, startWaitingJob } from "../support/entering.ts";
import { startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";
import { cancelTrainer, trainerSource } from "../support/trainer.ts";

const lastJob = async (lab) => (await lab.call("listJobs", { query: {} })).jobs[0];

function expectRestored(lab) {
  const [before, after] = lab.lines("stty");
  expect(after).toBe(before);
}

test("a new shell says why it waits, keeps what was typed, and outlasts a deploy and the agent", async (context) => {
  const lab = await startLab(context);
  const shell = onTerminal(lab, ["shell", "--no-code", "--gpus", "1"]);
  await shows(shell, /is waiting: needs 1 GPU/);
  shell.type("kept=$((6 * 7)); stty size\n");
  const agent = await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
  await shows(shell, /30 100/);
  expect((await lastJob(lab)).spec).toMatchObject({ timeLimitSeconds: 4 * 3600, interactive: true });

  execFileSync("stty", ["-F", lab.lines("tty")[0], "rows", "41", "columns", "121"]);
  shell.type('until [ "$(stty size)" = "41 121" ]; do sleep 0.05; done; sh -c "echo sleep-$kept; exec sleep 999"\n');
  await shows(shell, /sleep-42/);
  shell.type("\x03");
  await shows(shell, /\^C/);
  await lab.miniflare.unsafeEvictDurableObject("labq", "Relay", { name: "default", webSockets: "hibernate" });
  shell.type("echo status-$?\n");
  await shows(shell, /status-130/);
  expect(shell.stdout).not.toContain("trying again");

  await lab.stopScheduler();
  await agent.kill();
  await shows(shell, /trying again/);
  shell.type("echo again-$kept\n");
  await lab.startScheduler();
  await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
  await shows(shell, /again-42/);
  shell.type("exit 5\n");
  expect((await shell.done).code).toBe(5);
  expectRestored(lab);
  expect(await lab.log(await lastJob(lab))).toBe("");
});

test("a shell in a job has the job's variables after any profile, takes a long paste, and is left with ~.", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  lab.write("home/.profile", "export CUDA_VISIBLE_DEVICES=7 PATH=/usr/bin:/bin; alias greet='echo hello-from'; cd /");
  const job = await startWaitingJob(lab, {
    workdir: lab.dir,
    env: { HOME: lab.path("home"), PATH: "/first:/usr/bin:/bin" },
  });
  const shell = onTerminal(lab, ["shell", "last"]);
  shell.type('greet "$PWD $TERM [$CUDA_VISIBLE_DEVICES] $PATH"\n');
  await shows(shell, new RegExp(`hello-from ${lab.dir} xterm \\[\\] /first`));

  shell.type("echo paste-$((1 + 1)); sed 's/.*/&&&&/' | tee pasted\n");
  await shows(shell, /paste-2/);
  // In turns, since the `script` that stands for the person's terminal would itself block on all of it at once.
  for (let turn = 0; turn < 100; turn++) {
    shell.type(`${"x".repeat(79)}\n`.repeat(40));
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  shell.type("\x04");
  await eventually("the paste", () => lab.lines("pasted").length === 4000);

  shell.type("\n~.");
  expect((await shell.done).code).toBe(129);
  expectRestored(lab);
  expect((await lab.job(job)).state).toBe("running");
});

test("a shell that nobody is connected to gives its GPU back", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
  const cable = await lab.cable();
  const shell = onTerminal(lab, ["shell", "--no-code", "--gpus", "1", "--offline-limit", "6s"], cable);
  await shows(shell, /\(job \d+\)/);
  const job = await lastJob(lab);
  cable.cut();
  // Leaving needs no network, and gives the terminal back.
  shell.type("~.");
  const [settings] = lab.lines("stty");
  await eventually(
    "the terminal",
    () => `${execFileSync("stty", ["-g", "-F", lab.lines("tty")[0]])}`.trim() === settings,
  );
  const next = await lab.submit({ command: "true", gpus: 1 });
  expect((await lab.until(job, "failed")).reason).toEqual({
    code: "abandoned",
    message: "nobody was connected to it for 6s",
  });
  await lab.until(next, "succeeded");
  cable.mend();
  await shell.done;
  expect(shell.stdout).toContain(" failed: nobody was connected");
  expectRestored(lab);
});

test("an interactive run reads a pipe to its real end, across an agent's restart, and is logged", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const run = lab.labq(["run", "--no-code", "--interactive", "--", "sh", "-c", "cat; echo warned >&2; exit 4"], {
    typed: true,
  });
  run.type("one\n");
  await shows(run, /one/);
  await agent.kill();
  await lab.addAgent("cpu");
  await shows(run, /agent has restarted/, "stderr");
  run.child.stdin.end("two\n");
  expect(await run.done).toMatchObject({ code: 4, stdout: "one\ntwo\n", stderr: expect.stringContaining("warned\n") });
  expect(await lab.log(await lastJob(lab))).toMatch(/^one\n(two\nwarned|warned\ntwo)\n$/);

  const saver = "trap 'exit 9' TERM; sleep 999 & wait";
  const limited = await lab.run(["run", "--no-code", "--interactive", "--time-limit", "3s", "--", "sh", "-c", saver], {
    typed: true,
  });
  expect(limited.stderr).toContain("failed: stopped at its time limit");
  expect(await lastJob(lab)).toMatchObject({ state: "failed", reason: { code: "time_limit" } });

  const absent = await lab.run(["run", "--no-code", "--interactive", "--", "no-such-program"]);
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining("was not found") });
});

test("on a terminal, an interactive run still gets its grace period", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const train = lab.write("train.py", trainerSource(lab.dir, { lastStep: "time.sleep(2.5)" }));
  const run = onTerminal(lab, ["run", "--no-code", "--interactive", "--grace", "1h", "--", "python3", train]);
  await shows(run, /ready/);
  expect(await cancelTrainer(lab, await lastJob(lab))).toMatch(/^ready\s+asked\s+saving\s+$/);
  await run.done;
  expect([lab.lines("saved"), (await lastJob(lab)).exitCode]).toEqual([["1"], 0]);
  expectRestored(lab);
});
