// An sbatch script with two srun steps over two workers. The first one's tasks count aloud while a fault strikes.
import fs from "node:fs";
import { isDeepStrictEqual } from "node:util";

const TASKS = [0, 1];
const TASK = `echo $SLURM_STEP_ID.$SLURM_PROCID >>tasks; n=0
until [ -e gate ]; do echo $((n += 1)); sleep 0.1; done
echo $n >count-$SLURM_STEP_ID.$SLURM_PROCID; echo end`;

export async function submitSteps(chaos, round) {
  const { lab } = chaos;
  const dir = `steps-${round}`;
  lab.write(`${dir}/task.sh`, TASK);
  const step = "srun --label sh task.sh; echo step exited with $?";
  const script = lab.write(`${dir}/job.sh`, `#!/bin/sh\n${chaos.script(`${step}; ${step}`)}\n`);
  const id = await chaos.labq("slurm", "sbatch", "--parsable", "-N2", "-D", lab.path(dir), "-o", "out", script);
  chaos.acknowledge(id, (log) => judge(chaos, id, dir, log));
  chaos.meanwhile(async () => {
    await chaos.untilRunning(id);
    await chaos.nextFault();
    lab.open(`${dir}/gate`);
  });
}

/** True if the log and the output file both have each line of each task once, and in order. */
function judge(chaos, id, dir, log) {
  const { lab } = chaos;
  const started = lab.lines(`${dir}/tasks`).sort();
  if (new Set(started).size < started.length) chaos.flaw("ranTwice", `job ${id} started the tasks ${started}`);
  chaos.tally.tasks += started.length;
  const linesOf = (task) =>
    [0, 1].flatMap((step) => {
      const length = Number(lab.lines(`${dir}/count-${step}.${task}`)[0]);
      const printed = [...Array.from({ length }, (_, index) => index + 1), "end"];
      return [...printed.map((line) => `${task}: ${line}`), "step exited with 0"];
    });
  // srun says when it is out of contact.
  const lines = log.split("\n").filter((line) => !line.startsWith("srun: "));
  const without = (task) => lines.filter((line) => !line.startsWith(`${task}: `));
  return (
    log === fs.readFileSync(lab.path(`${dir}/out`), "utf8") &&
    TASKS.every((task) => isDeepStrictEqual(without(1 - task), [...linesOf(task), `${id}`, ""]))
  );
}
