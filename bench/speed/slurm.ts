// sbatch, beside a real Slurm with the same two nodes of four CPUs.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { LABQ_BIN } from "../../scripts/build.ts";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { alternate, median, timeMs, until } from "./sampling.ts";
import { startTimer } from "./start-signal.ts";
import { Workbench } from "./workbench.ts";

/** A script that runs its arguments beside a real Slurm. Without one, labq is measured alone. */
const REAL_SLURM = process.env.LABQ_BENCH_SLURM ?? path.resolve("../shared/acceptance/slurm/real-slurm.sh");

/** Runs a line in a shell that has Slurm's commands, and resolves with the one line that it prints. */
type Shell = (line: string) => Promise<string>;

export async function measureSlurm(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const labq = await Labq.start(bench);
  for (const name of ["node1", "node2"]) await labq.addAgent(4, name);
  const bin = bench.newFolder();
  execFileSync(process.execPath, [LABQ_BIN, "slurm", "install", bin], { stdio: "ignore" });
  const env = { PATH: `${bin}:${process.env.PATH}`, LABQ_URL: labq.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
  const ours = startShell(bench, ["sh"], env);
  const theirs = await startRealSlurm(bench);

  const timer = startTimer(bench);
  const script = path.join(bench.newFolder(), "job.sh");
  fs.writeFileSync(script, '#!/bin/sh\necho >"$1"\n');
  const timeStart = (shell: Shell) => timer((command) => shell(`sbatch ${script} ${command.at(-1)}`));
  const tasks = scale(200);
  const timeArray = (shell: Shell) =>
    timeMs(async () => {
      // Each is asked in the way that tells it soonest: Slurm's `sbatch --wait` looks ever more rarely.
      const id = await shell(`sbatch --parsable ${shell === ours ? "--wait" : ""} --array=1-${tasks} --wrap true`);
      if (shell !== ours) await until(async () => (await shell(`squeue -h -j ${id} -o %i | wc -l`)) === "0", 100);
    });
  const beside = (time: (shell: Shell) => Promise<number>, rounds: number) =>
    alternate(
      { warmUp: rounds > 3 ? 1 : 0, rounds },
      () => time(ours),
      async () => (theirs ? time(theirs) : Number.NaN),
    );
  const figure = (what: string, [own, peer]: [number[], number[]], ratio: number): Figure => ({
    ...{ what, unit: "s", value: median(own) / 1000 },
    ...(theirs && { peer: { name: "Slurm", value: median(peer) / 1000 }, target: ["at most", ratio] }),
  });
  return [
    figure("sbatch until the script runs, median", await beside(timeStart, scale(21)), 1 / 2),
    figure(`An array of ${tasks} tasks of true, median`, await beside(timeArray, scale(3)), 1 / 10),
  ];
}

export async function startRealSlurm(bench: Workbench): Promise<Shell | undefined> {
  if (!fs.existsSync(REAL_SLURM) || process.getuid?.() !== 0) {
    console.error("No real Slurm to compare with: that needs root, and LABQ_BENCH_SLURM.");
    return undefined;
  }
  const shell = startShell(bench, ["bash", REAL_SLURM, "sh"], {});
  await shell("true");
  return shell;
}

export function startShell(bench: Workbench, [file = "", ...args]: string[], env: NodeJS.ProcessEnv): Shell {
  const shell = spawn(file, args, {
    cwd: bench.newFolder(),
    env: { ...process.env, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(shell, "exit");
  bench.closeWith(() => shell.stdin.end() && exited);
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  return async (line) => {
    shell.stdin.write(`answer=$(${line}) || exit; echo $answer\n`);
    const { done, value } = await lines.next();
    if (done) throw new Error(`this failed: ${line}`);
    return value;
  };
}
