// Programs that were written for Slurm, unchanged.
import path from "node:path";
import { describe, expect, test } from "vitest";
import { condaEnvironment, slurmClientsEnvironment } from "../support/conda.ts";
import { freePort } from "../support/processes.ts";
import { startSlurmLab } from "../support/slurm-lab.ts";

const SUBMITIT = `
import time, submitit

class Count:
    steps = 0

    def __call__(self):
        if self.steps > 0:
            return self.steps, submitit.JobEnvironment().num_nodes
        while True:
            self.steps += 1
            time.sleep(0.1)

    def checkpoint(self):
        return submitit.helpers.DelayedSubmission(self)

executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(timeout_min=1, slurm_signal_delay_s=30, nodes=2)
job = executor.submit(Count())
print(job.job_id, [(steps > 0, nodes) for steps, nodes in job.results()])
`;

const DASK = `
import os
from dask.distributed import Client
from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    flags = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with SLURMCluster(cores=3, processes=1, memory="2GB", scheduler_options=local, worker_extra_args=flags) as cluster:
        cluster.scale(jobs=2)
        with Client(cluster) as client:
            client.wait_for_workers(2)
            print(sum(client.gather(client.map(abs, range(-9, 1)))), *sorted(client.run(os.getenv, "LABQ_WORKER").values()))
`;

describe.concurrent("on two workers", () => {
  test("submitit is warned before the time limit, saves, and is requeued", async (context) => {
    const lab = await startSlurmLab(context, { tools: slurmClientsEnvironment() });
    const [, id, results] = /^(\d+) (.*)$/.exec(await lab.shell(`python ${lab.write("count.py", SUBMITIT)}`));
    expect(results).toBe("[(True, 2), (True, 2)]");
    expect(await lab.until({ id }, "succeeded")).toMatchObject({ attempt: 2 });
  });

  test("dask-jobqueue gets a worker on each, and leaves no job", async (context) => {
    const lab = await startSlurmLab(context, { tools: slurmClientsEnvironment() });
    expect(await lab.shell(`python ${lab.write("sum.py", DASK)}`)).toBe("45 node1 node2");
    await context.expect.poll(() => lab.shell("squeue -h")).toBe("");
  });

  test("srun torchrun does an all-reduce", async (context) => {
    const lab = await startSlurmLab(context, { tools: condaEnvironment("pytorch-cpu", "numpy") });
    const [script, program] = ["slurm/two-nodes.sbatch", "torchrun/all_reduce.py"].map((file) =>
      path.resolve("examples", file),
    );
    const { code } = await lab.attempt(`PORT=${await freePort()} sbatch --wait ${script} ${program}`);
    const output = await lab.shell("cat logs/all-reduce-*.out");
    expect(output.match(/rank \d of 4: the sum is 10/g), output).toHaveLength(4);
    expect(code).toBe(0);
  });
});
