// squeue, sacct, sinfo, scontrol and scancel against workerd. The expected texts are those of Slurm 22.05.8.
import { expect, test, vi } from "vitest";
import { runSlurmCommand } from "../../cli/slurm/run.ts";
import { FEATURES } from "../../src/protocol/features.ts";
import { SIGNALS_FEATURE } from "../../src/protocol/signals.ts";
import { startLab } from "../support/lab.ts";
import { arraySpecs, createBundle, slurmSpec } from "../support/slurm-specs.ts";

/** The commands run in this process, since a hundred starts of Node would take most of a minute. */
async function startSlurmLab(context) {
  const lab = await startLab(context);
  context.onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("LABQ_URL", lab.url);
  vi.stubEnv("USER", "laptop");
  const hello = { features: [...FEATURES, SIGNALS_FEATURE] };
  const add = (n, more) =>
    lab.addProtocolWorker(`w${n}`, { cpus: 4, gpus: 2, hostname: `node${n}`, address: `10.0.0.${n}`, ...more }, hello);
  const workers = [
    await add(1, { model: "NVIDIA A100-SXM4-80GB" }),
    await add(2, { model: "NVIDIA GeForce RTX 3090", labels: { room: "b" } }),
  ];
  const join = async (name, role) => {
    const { client, token } = await lab.person(name, role);
    const bundle = await createBundle(client);
    const run = async (command, ...args) => {
      vi.stubEnv("LABQ_TOKEN", token);
      const [out, err] = [process.stdout, process.stderr].map((each) => vi.spyOn(each, "write").mockReturnValue(true));
      const code = await runSlurmCommand(command, args);
      const [stdout, stderr] = [out, err].map((spy) => spy.mock.calls.map(([text]) => text).join(""));
      vi.restoreAllMocks();
      return { code, stdout, stderr };
    };
    const lines = async (line, ...args) => {
      const { code, stdout, stderr } = await run(...line.split(" "), ...args);
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
      return stdout.split("\n").slice(0, -1);
    };
    const submit = async (fields) => (await client.submit(slurmSpec(bundle, fields))).id;
    const submitArray = async (count, fields) =>
      (await Array.fromAsync(client.submitAll(arraySpecs(bundle, count, fields)))).flat()[0].id;
    return { client, run: (line) => run(...line.split(" ")), lines, submit, submitArray };
  };
  const end = async (id, exitCode, failure = null) => {
    await lab.until({ id }, ({ state }) => state === "running" || state === "stopping");
    for (const worker of workers) {
      const ref = worker.orders.findLast((order) => order.ref.jobId === id)?.ref;
      if (ref) worker.report({ type: "exited", ref, exit: { exitCode, failure, log: "" } });
    }
    await lab.until({ id }, ({ state }) => state !== "running" && state !== "stopping");
  };
  return { lab, workers, join, end, ana: await join("ana") };
}

test("squeue lists, folds, filters and formats", async (context) => {
  const { lab, ana, join } = await startSlurmLab(context);
  const ben = await join("ben");
  const gang = await ana.submit({ name: "a-long\u001b[2Jname", nodes: 2, cpus: 2, timeLimitSeconds: 5400 });
  const array = await ana.submitArray(9, { name: "arr", maxParallel: 1, workers: ["w1"], timeLimitSeconds: 93_600 });
  const held = await ben.submit({ name: "held", held: true, slurm: { user: "laptop", account: "lab" } });
  const child = await ben.submit({
    name: "child",
    after: [gang],
    slurm: { user: "bn", dependency: `afterok:${gang}` },
  });
  await ana.client.submit({ command: "wait", held: true });
  await Promise.all([gang, array].map((id) => lab.until({ id }, "running")));

  const table = await ana.lines("squeue");
  expect(table.map((line) => line.replace(/0:\d\d/, "0:00"))).toEqual([
    "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
    `${`${array}_[1-8%1]`.padStart(18)}      main      arr     unix PD       0:00      1 (JobArrayTaskLimit)`,
    `${`${child}`.padStart(18)}      main    child       bn PD       0:00      1 (Dependency)`,
    `${`${held}`.padStart(18)}      main     held   laptop PD       0:00      1 (JobHeldUser)`,
    `${`${gang}`.padStart(18)}      main a-long\\u     unix  R       0:00      2 node[1-2]`,
    `${`${array}_0`.padStart(18)}      main      arr     unix  R       0:00      1 node1`,
  ]);
  const ids = (filters) => ana.lines(`squeue -h -o %i -S i ${filters}`);
  expect(await ids("-t R --me")).toEqual([`${gang}`, `${array}_0`]);
  expect(await ids("-t R,PD -u laptop")).toEqual(await ids("--me"));
  expect(await ids("-u ben")).toEqual([`${held}`, `${child}`]);
  expect(await ids("-u bn")).toEqual([`${child}`]);
  expect(await ids("-A lab")).toEqual([`${held}`]);
  expect(await ids("-n held,child")).toEqual([`${held}`, `${child}`]);
  expect(await ids("-w 10.0.0.2")).toEqual([`${gang}`]);
  expect(await ids(`--job ${array}_3,${array}_4,${array}_7`)).toEqual([`${array}_[3-4,7]`]);
  expect(await ids(`--job ${array}_3`)).toEqual([`${array}_3`]);
  expect(await ana.lines(`squeue -hj ${array}_3 -o %K/%s/`)).toEqual(["3//"]);
  expect(await ana.lines(`squeue -hr -j ${array}_[1-2] -o %i|%A|%F|%K|%.3l|%.4t|%4t|`)).toEqual(
    [1, 2].map((index) => `${array}_${index}|${array + index}|${array}|${index}|1-02:00:00|  PD|PD  |`),
  );
  expect(await ana.lines(`squeue -j ${gang} -O NumCPUs,TimeLimit:.11|,BatchHost:`)).toEqual([
    "CPUS                 TIME_LIMIT|EXEC_HOST",
    "4                       1:30:00|node1",
  ]);
  expect(await ana.lines(`squeue -hj${child} -o%E`)).toEqual([`afterok:${gang}(unfulfilled)`]);
  expect(await ana.lines(`squeue -hs -o%i|%N -j ${gang}`)).toEqual([`${gang}.batch|node1`]);

  const unknown = { code: 1, stdout: "", stderr: "slurm_load_jobs error: Invalid job id specified\n" };
  expect(await ana.run("squeue -h -j 99999999")).toEqual(unknown);
  expect(await ana.lines("squeue -h -j 99999999,99999999")).toEqual([]);
  for (const bad of ["-t asleep", "-j 1x", "-O Nonsense", "-w nowhere", "--json", "stray"])
    expect(await ana.run(`squeue ${bad}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(bad.split(" ").at(-1)),
    });
});

test("sacct gives each way to end, and selects by time and state", async (context) => {
  const { ana, end } = await startSlurmLab(context);
  const endings = [
    [0, null, "COMPLETED|0:0", "COMPLETED|0:0"],
    [3, null, "FAILED|3:0", "FAILED|3:0"],
    [137, null, "FAILED|0:9", "CANCELLED|0:9"],
    [143, "time_limit", "TIMEOUT|0:0", "CANCELLED|0:15"],
    [137, "memory_exceeded", "OUT_OF_MEMORY|0:125", "OUT_OF_MEMORY|0:125"],
    [null, "worker_lost", "NODE_FAIL|0:0", "CANCELLED|0:0"],
  ];
  const ids = [];
  for (const [exitCode, code, ofJob, ofScript] of endings) {
    const id = await ana.submit({ memoryGb: 1.5, gpus: 1, workers: ["w1"] });
    ids.push(id);
    await end(id, exitCode, code && { code, message: code });
    expect(await ana.lines(`sacct -nP -j ${id} -o jobid,state,exit`)).toEqual([
      `${id}|${ofJob}`,
      `${id}.batch|${ofScript}`,
    ]);
  }
  const array = await ana.submitArray(8, { name: "a-name-too-long", held: true });
  await ana.lines(`scancel ${array}_2`);
  expect(await ana.lines(`sacct -X -j ${array}_2 -j ${ids[0]}`)).toEqual([
    "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode ",
    "------------ ---------- ---------- ---------- ---------- ---------- -------- ",
    `${`${ids[0]}`.padEnd(12)}        job       main                     1  COMPLETED      0:0 `,
    `${`${array}_2`.padEnd(12)} a-name-to+       main                     1 CANCELLED+      0:0 `,
  ]);
  expect(await ana.lines(`sacct -o JobID,State,NodeList --parsable2 -j ${array}`)).toEqual([
    "JobID|State|NodeList",
    `${array}_[0-1,3-7]|PENDING|None assigned`,
    `${array}_2|CANCELLED by 1000|None assigned`,
  ]);
  expect(await ana.lines(`sacct -nXp --delimiter=; --units=G -j ${ids[0]} -o alloctres,reqmem,maxrss`)).toEqual([
    "billing=1,cpu=1,gres/gpu=1,mem=1.50G,node=1;1.50G;;",
  ]);
  const selected = (options) => ana.lines(`sacct -nXP -o jobidraw ${options}`);
  expect(await selected("-s F")).toEqual([]);
  expect(await selected("-s F,TO -S now-1hour -E now")).toEqual(ids.slice(1, 4).map(String));
  expect(await selected("-S now-2hours -E now-1hour")).toEqual([]);
  expect(await selected("--name job --clusters all -S now-1hour")).toEqual(ids.map(String));
  expect(await selected("-j 99999999")).toEqual([]);

  const fields = (await ana.lines("sacct --helpformat")).join(" ").trim().split(/ +/);
  const [header, row] = await ana.lines(`sacct --format=${fields} --parsable --jobs=${ids[0]}`);
  expect(fields).toHaveLength(109);
  expect(header).toBe(`${fields.join("|")}|`);
  expect(row.split("|")).toHaveLength(110);
});

test("steps are listed while they run, and kept after the job's end", async (context) => {
  const { lab, ana, end } = await startSlurmLab(context);
  const id = await ana.submit({ nodes: 2 });
  await lab.until({ id }, "running");
  const startedAt = new Date().toISOString();
  const record = (number, more) => {
    const body = { name: "train", ranks: [0, 1], tasks: 2, cpus: 2, exitCode: null, startedAt, finishedAt: null };
    return ana.client.call("recordStep", { params: { id, number }, body: { ...body, ...more } });
  };
  await record(0, { exitCode: 2, finishedAt: startedAt });
  await record(1);
  expect(await ana.lines(`squeue -h -s ${id}.1 -o %i|%j|%A|%N`)).toEqual([`${id}.1|train|2|node[1-2]`]);
  await end(id, 0);
  await lab.evict();
  expect(await ana.lines(`sacct -nP -j ${id} -o jobid,state,exitcode,derived,ntasks`)).toEqual([
    `${id}|COMPLETED|0:0|2:0|`,
    `${id}.batch|COMPLETED|0:0||1`,
    `${id}.0|FAILED|2:0||2`,
    `${id}.1|CANCELLED|0:0||2`,
  ]);
  expect(await ana.lines(`sacct -nP -j ${id}.0 -o jobid`)).toEqual([`${id}.0`]);
});

test("a job's credential lists only its owner's jobs", async (context) => {
  const { lab, ana, join, workers } = await startSlurmLab(context);
  const others = await (await join("ben")).submit({ held: true });
  const id = await ana.submit({ workers: ["w1"] });
  await lab.until({ id }, "running");
  expect(await ana.lines("squeue -h -o %i -S i")).toEqual([`${others}`, `${id}`]);
  const { credential } = await workers[0].client.call("revealBundle", { body: { ref: workers[0].orders[0].ref } });
  vi.stubEnv("LABQ_JOB_TOKEN", credential);
  expect(await ana.lines("squeue -h -o %i")).toEqual([`${id}`]);
  expect(await ana.run(`squeue -j ${others}`)).toMatchObject({ code: 1 });
});

test("sinfo shows workers as nodes, and counts jobs of any kind", async (context) => {
  const { lab, ana, join, workers } = await startSlurmLab(context);
  await lab.configure({ slurmPartitions: { small: { room: "b" } } });
  await lab.until(await lab.submit({ command: "wait", gpus: 1, gpuModels: ["rtx3090"] }), "running");
  expect(await ana.lines("sinfo")).toEqual([
    "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST",
    "main*        up   infinite      1    mix node2",
    "main*        up   infinite      1   idle node1",
    "small        up   infinite      1    mix node2",
  ]);
  expect(await ana.lines("sinfo -N -p main")).toEqual([
    "NODELIST   NODES PARTITION STATE ",
    "node1          1     main* idle  ",
    "node2          1     main* mix   ",
  ]);
  expect(await ana.lines("sinfo -h -o %N|%C|%F")).toEqual(["node[1-2]|1/7/0/8|1/1/0/2"]);
  expect(await ana.lines("sinfo -h -O Gres:|,GresUsed:|,Features:")).toEqual([
    "gpu:a100:2|gpu:a100:0(IDX:N/A)|a100",
    "gpu:rtx3090:2|gpu:rtx3090:1(IDX:0)|rtx3090,room=b",
  ]);
  expect(await ana.lines("sinfo -h -p small -t idle")).toEqual(["small        up   infinite      0    n/a "]);

  const drain = "scontrol update NodeName=node2 State=DRAIN Reason=fans";
  expect(await ana.run(drain)).toMatchObject({ code: 1, stderr: expect.stringContaining("permission denied") });
  await (await join("root", "admin")).lines(drain);
  await workers[0].close();
  await expect
    .poll(() => ana.lines("sinfo -hR -o %N|%T|%E"))
    .toEqual(["node1|down*|Not responding", "node2|draining|fans"]);
  expect((await ana.lines("scontrol -o show node w2"))[0]).toMatch(
    /^NodeName=node2 .* State=MIXED\+DRAIN .* Partitions=main,small /,
  );
  expect(await ana.run("scontrol show partition big")).toMatchObject({ code: 1, stdout: "Partition big not found\n" });
});

test("scontrol holds, changes, releases and requeues", async (context) => {
  const { lab, ana, end } = await startSlurmLab(context);
  const shown = async (id) =>
    Object.fromEntries(
      (await ana.lines(`scontrol show job -o ${id}`))[0].split(" ").map((pair) => pair.split(/=(.*)/)),
    );
  const parent = await ana.submit({ held: true });
  const id = await ana.submit({ startAt: "2999-01-01T00:00:00Z", timeLimitSeconds: 600 });
  expect(await shown(id)).toMatchObject({ Reason: "BeginTime", StdErr: `/home/unix/project/slurm-${id}.out` });
  await ana.lines(`scontrol hold ${id}`);
  await ana.lines(
    `scontrol update JobId=${id} TimeLimit=+5 StartTime=now Name=new Nice=7 Dependency=afterany:${parent}`,
  );
  expect(await shown(id)).toMatchObject({
    ...{ JobName: "new", TimeLimit: "00:15:00", Nice: "7", Priority: "0", Reason: "JobHeldUser" },
    Dependency: `afterany:${parent}(unfulfilled)`,
  });
  await ana.lines(`scontrol update job=${id} dependency=`);
  await ana.lines("scontrol release name=new");
  await lab.until({ id }, "running");
  await ana.lines(`scontrol requeuehold ${id}`);
  expect(await shown(id)).toMatchObject({ JobState: "COMPLETING" });
  await end(id, 143);
  expect(await shown(id)).toMatchObject({ JobState: "PENDING", Reason: "JobHeldUser", Restarts: "1", NodeList: "" });
  await ana.lines(`scontrol release ${id}`);
  await end(id, 3);
  expect(await shown(id)).toMatchObject({ JobState: "FAILED", ExitCode: "3:0", Restarts: "1" });
  expect(await ana.run(`scontrol hold ${id}`)).toMatchObject({
    code: 1,
    stderr: `Job has already finished for job ${id}\n`,
  });
  await ana.lines(`scontrol requeue ${id}`);
  await lab.until({ id }, "running");

  const array = await ana.submitArray(2);
  await Promise.all([array, array + 1].map((id) => lab.until({ id }, "running")));
  vi.stubEnv("SLURM_JOB_ID", `${array}`);
  await ana.lines(`scontrol requeue ${array}`);
  expect(await ana.lines(`squeue -h -Si -o%t -j${array}`)).toEqual(["CG", "R"]);

  const forbidden = await ana.submit({ slurm: { isRequeueForbidden: true } });
  const refusals = {
    [`requeue ${forbidden}`]: "--no-requeue",
    [`requeue ${parent}`]: "Job is pending execution",
    [`update JobId=${parent} NumNodes=2`]: "not supported: NumNodes",
    [`suspend ${id}`]: 'cannot honour "scontrol suspend"',
    "show job 99999999": "Invalid job id specified",
  };
  for (const [words, text] of Object.entries(refusals))
    expect(await ana.run(`scontrol ${words}`)).toMatchObject({ code: 1, stderr: expect.stringContaining(text) });
  expect(await ana.lines("scontrol show hostname n[08-10]")).toEqual(["n08", "n09", "n10"]);
  expect(await ana.lines("scontrol show hostlistsorted n3,n1,a,n10,n2")).toEqual(["a,n[1-3,10]"]);
});

test("scancel signals and cancels, and only an admin's -u reaches other people", async (context) => {
  const { lab, ana, join, workers } = await startSlurmLab(context);
  const [ben, admin] = [await join("ben"), await join("root", "admin")];
  const running = await ana.submit({ workers: ["w1"], name: "running" });
  await lab.until({ id: running }, "running");
  for (const [flags, target] of Object.entries({
    "-s USR2": "steps",
    "-b -s SIGUSR2": "command",
    "-f --signal=usr2": "all",
  })) {
    await ana.lines(`scancel ${running} ${flags}`);
    expect(await workers[0].take("signal")).toMatchObject({ signal: "USR2", target });
  }
  const array = await ana.submitArray(60, { held: true });
  const bens = await ben.submit({ held: true });
  const left = () => ana.lines("squeue -h -t PD -o %i -S i");
  await ana.lines(`scancel ${array}_[1-3] ${array + 5}`);
  await admin.lines("scancel -n job");
  await admin.lines("scancel -t PENDING");
  expect(await left()).toEqual([`${array}_[0,4,6-59]`, `${bens}`]);
  for (const words of [`${bens}`, "-u ben"])
    expect(await ana.run(`scancel ${words}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("permission denied"),
    });

  const before = await lab.bill();
  expect(await ana.run("scancel -n job")).toMatchObject({ code: 0 });
  expect((await lab.bill()).calls - before.calls).toBe(2);
  expect(await left()).toEqual([`${bens}`]);
  expect(await admin.run("scancel -v -u ben")).toMatchObject({ code: 0, stderr: `scancel: Terminating job ${bens}\n` });
  await ana.lines(`scancel ${bens} 99999999`);
  expect(await ana.run(`scancel -s USR1 ${bens}`)).toMatchObject({ code: 1 });
  expect(await ana.run("scancel")).toMatchObject({
    code: 1,
    stderr: "scancel: error: No job identification provided\n",
  });
  await ana.lines(`scancel -s KILL ${running}`);
  await lab.until({ id: running }, "stopping");
});
