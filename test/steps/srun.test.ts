import { expect, test } from "vitest";
import { startSlurmLab } from "../support/slurm-lab.ts";

const SCRIPT = `#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gres=gpu:2 -o out
greet() { echo "$1"; }; export -f greet
mkdir sub && cd sub && export NCCL_SOCKET_IFNAME=mine
echo fed | srun -l --gpus-per-task=1 bash -c 'greet "$(cat /dev/stdin) $LABQ_WORKER \${PWD##*/} $CUDA_VISIBLE_DEVICES $NCCL_SOCKET_IFNAME" >/dev/stderr
  [ -d "$TMPDIR" ] && echo "$TMPDIR" >>../tmp' 2>&1 | sort
srun -n3 -o 'logs/%t.out' sh -c 'echo $SLURM_STEP_ID; exit $((SLURM_PROCID == 2 ? 3 : 0))'
echo "code $? $(cat logs/2.out)"
srun sh -c 'echo "{\\"task$SLURM_PROCID\\": 1}" >> "$LABQ_METRICS"'
`;

test("srun starts tasks on both nodes of a job, and a failed step does not end it", async (context) => {
  const lab = await startSlurmLab(context);
  lab.write("job.sh", SCRIPT);
  const id = Number(await lab.shell("sbatch --parsable --wait job.sh"));
  expect(lab.lines("out")).toEqual([
    "0: fed node1 sub 0 mine",
    "1: fed node1 sub 1 mine",
    "2: fed node2 sub 0 mine",
    "3: fed node2 sub 1 mine",
    "srun: error: 127.0.0.2: task 2: Exited with exit code 3",
    "code 3 1",
  ]);
  expect(new Set(lab.lines("tmp")).size).toBe(2);
  // A step does not wait long for the record of its end.
  const { steps, metrics } = await lab.job({ id });
  expect(metrics).toEqual({ task0: 1, task1: 1 });
  expect(steps).toMatchObject([
    { number: 0, name: "bash", ranks: [0, 1], tasks: 4 },
    { number: 1, name: "sh", tasks: 3 },
    { number: 2 },
  ]);
});
