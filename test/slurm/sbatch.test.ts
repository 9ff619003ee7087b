import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { startLab } from "../support/lab.ts";
import { startSlurmLab } from "../support/slurm-lab.ts";

const specOf = async (lab, options) =>
  (await lab.job({ id: Number(await lab.shell(`sbatch -H --parsable ${options}`)) })).spec;

describe.concurrent("sbatch", () => {
  test("takes the command line over variables, and those over directives", async (context) => {
    const lab = await startSlurmLab(context);
    lab.write("job.sh", "#!/bin/sh\n#SBATCH -J script -A script -q script --mem=1G -n6 --gpus-per-node=a100:1\n");
    const id = await lab.shell(
      "SBATCH_ACCOUNT=env SBATCH_QOS=env sbatch -H --parsable -q typed --mem-per-cpu=1G job.sh",
    );
    expect((await lab.job({ id })).spec).toMatchObject({
      ...{ name: "script", nodes: 2, cpus: 3, memoryGb: 3, gpus: 1, gpuModels: ["a100"], workdir: lab.dir },
      slurm: { account: "env", qos: "typed", tasks: 6 },
    });
  });

  test("maps partitions, constraints and nodes to workers, and warns of another site's names", async (context) => {
    const lab = await startSlurmLab(context, { agentArgs: (number) => ["--label", `rack=r${number}`] });
    await lab.run(["slurm", "partition", "second", "--worker-label", "rack=r2"]);
    const [byPartition, byFeature, byAddress, foreign] = await Promise.all([
      specOf(lab, "-p second --wrap true"),
      specOf(lab, "-C '[a100|h100]&R1' -G1 --wrap true"),
      specOf(lab, "-w 127.0.0.2 -x node1 --wrap true"),
      lab.attempt("sbatch -H -p learnfair -C volta32gb -x 'gpu[1-3]' --wrap true"),
    ]);
    expect(byPartition).toMatchObject({ workerLabels: { rack: "r2" }, slurm: { partition: "second" } });
    expect(byFeature).toMatchObject({ gpuModels: ["a100"], workerLabels: { rack: "r1" } });
    expect(byAddress).toMatchObject({ workers: ["node2"], excludeWorkers: ["node1"] });
    expect(foreign.code).toBe(0);
    expect(foreign.stderr).toMatch(/warning: .*learnfair.*\n.*warning: .*volta32gb.*\n.*warning: .*gpu\[1-3\]/);
  });

  test("refuses what no workers could run, and makes no job", async (context) => {
    const lab = await startSlurmLab(context);
    const refusals = {
      "--gres=gpu:h100:1": /configuration is not available: needs 1 GPU of model h100; the workers have .*A100/,
      "-n9": /not available: needs 9 CPUs.*up to 9 equal nodes/,
      "-D /only/on/a/laptop": /which is missing on node1.*node2.*labq submit -f SCRIPT/,
      "-d afterok:999999 -a 1-3": /999999/,
    };
    const check = async ([options, message]) => {
      const { code, stdout, stderr } = await lab.attempt(`sbatch ${options} --wrap true`);
      expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(message) });
    };
    await Promise.all(Object.entries(refusals).map(check));
    expect((await lab.call("listJobs", { query: {} })).jobs).toEqual([]);
  });

  test("finds a script on PATH, and gives it Slurm's variables, `ml` and a trace of its own lines", async (context) => {
    const lab = await startSlurmLab(context);
    const script = "#!/bin/bash -eux\nml gcc 2>/dev/null\n: $SLURM_EXPORT_ENV $SLURM_JOB_QOS $USER\n";
    lab.write("bin/traced", script, 0o755);
    const output = await lab.shell("sbatch -QW -o out --export=A=1 traced; cat out");
    expect(output).toMatch(/^\+ ml gcc\n\+ : A=1 normal \S+$/);
  });

  test("keeps to an array's throttle until scontrol lifts it, and runs a finished job again", async (context) => {
    const lab = await startSlurmLab(context);
    const id = await lab.shell(`sbatch --parsable -a 1-3%1 --wrap 'echo $SLURM_RESTART_COUNT. >>ran; ${lab.gate()}'`);
    const listed = () => lab.shell("squeue -ho '%K %t' -Si");
    await context.expect.poll(listed).toBe("1 R\n2-3%1 PD");
    await lab.shell(`scontrol update JobId=${id} ArrayTaskThrottle=2`);
    await context.expect.poll(listed).toBe("1 R\n2 R\n3%2 PD");
    lab.open();
    await context.expect.poll(listed).toBe("");
    await lab.shell(`scontrol requeue ${id}_2`);
    await context.expect.poll(() => lab.lines("ran")).toEqual([".", ".", ".", "1."]);
  });

  test("pairs the tasks of two arrays under aftercorr, and waits for a whole one as one dependency", async (context) => {
    const lab = await startSlurmLab(context);
    const order = await lab.shell(`
      a=$(sbatch --parsable -a 1-2 --wrap '[ $SLURM_ARRAY_TASK_ID = 1 ]')
      b=$(sbatch --parsable -a 1-2 -d aftercorr:$a --wrap 'echo b$SLURM_ARRAY_TASK_ID >>order')
      sbatch -QW -d afterany:$b,afternotok:$a --wrap 'echo last >>order'; cat order`);
    expect(order).toBe("b1\nlast");
  });
});

test("submit -f runs a batch script in a snapshot, and run warns that it reads no directive", async (context) => {
  const lab = await startSlurmLab(context);
  const script = "#!/bin/sh\n#SBATCH -N2 -J sent --export=ALL,B\nsrun -l cat data | sort\necho $1 [$A] $B\n";
  lab.write("project/job.sh", script.replaceAll("\n", "\r\n"));
  lab.write("project/data", "read\n");
  const options = { cwd: lab.path("project"), env: { A: "a", B: "b" } };
  const id = Number((await lab.run(["submit", "-f", "job.sh", "--", "word"], options)).stdout);
  expect(await lab.log({ id })).toBe("0: read\n1: read\nword [] b\n");
  expect(await lab.job({ id })).toMatchObject({ state: "succeeded", spec: { name: "sent", code: expect.any(String) } });
  const { stderr } = await lab.run(["submit", "--held", "--", "bash", "job.sh"], options);
  expect(stderr).toContain('the #SBATCH lines of job.sh are not read; "labq submit -f job.sh"');
});

test("install replaces its own commands, and never a real Slurm's", async (context) => {
  const lab = await startLab(context);
  for (let times = 0; times < 2; times++) expect((await lab.run(["slurm", "install", "ours"])).code).toBe(0);
  lab.write("real/squeue", "real", 0o755);
  expect(await lab.run(["slurm", "install", "real"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("squeue is not labq's"),
  });
  expect(fs.readdirSync(lab.path("real"))).toEqual(["squeue"]);
});
