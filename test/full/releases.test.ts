// The two promises to users, held with the programs of each release and not with recordings of them.
import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, Lab, startLab } from "../support/lab.ts";
import { buildRelease, RELEASES } from "../support/releases.ts";
import { eventually } from "../support/scratch.ts";

/** In Perl, which any user can run wherever Node is installed. */
const SERVER = [
  ...["perl", "-MIO::Socket::INET", "-e"],
  `$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{LABQ_PORT}", Listen => 5); warn "listening";
  while ($peer = $server->accept) { 1 while <$peer> =~ /\\S/; print $peer "HTTP/1.0 200 OK\\r\\n\\r\\nserved"; close $peer }`,
];
const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => `${from + index}\n`).join("");

async function succeeded(program) {
  const { code, stdout, stderr } = await program.done;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

async function forwarded(lab, { id }, options) {
  await expect.poll(async () => `${await lab.logSoFar({ id })}`).toContain("listening");
  const forward = lab.labq(["forward", `${id}`], options);
  const url = await eventually("labq forward", () => /^http\S+/.exec(forward.stdout)?.[0]);
  return (await fetch(url)).text();
}

describe.for(Object.keys(RELEASES))("release %s", (version) => {
  test("its agent runs each kind of job for today's scheduler and command line", async (context) => {
    const { bin } = buildRelease(version);
    const lab = await startLab(context);
    await Promise.all([lab.addAgent("old", { bin, gpus: "nvidia:2x24GB" }), lab.addAgent("new")]);
    await lab.run(["secret", "set", "KEY"], { input: "swordfish" });
    lab.write("work/sub/input", "sent\n");
    fs.mkdirSync(lab.path("work/empty"));
    lab.write("env/conda-meta/state", '{"env_vars": {"FROM_CONDA": "conda"}}');
    const flags = ["--gpus", "1", "--cpus", "2", "--memory", "1GB", "--secret", "KEY", "--conda", lab.path("env")];
    const script = "echo $LABQ_WORKER $CUDA_VISIBLE_DEVICES $FROM_CONDA $KEY; ls empty; cp sub/input out; seq 1 3000";
    const run = lab.labq(["run", "--code", "work", "--output", "out", ...flags, "--", "sh", "-c", script]);
    expect(await succeeded(run)).toBe(`old 0 conda *********\n${numbers(1, 3000)}`);
    await succeeded(lab.labq(["get", "last"]));
    expect(lab.lines("out")).toEqual(["sent"]);

    const gang = await lab.submit({ command: "echo $LABQ_WORKER $MASTER_PORT", nodes: 2 });
    const ranks = [await lab.log(gang), await lab.log(gang, { rank: 1 })].sort().join("");
    expect(ranks).toMatch(/^new (\d+)\nold \1\n$/);

    const service = await lab.submit({ command: SERVER, type: "service", gpus: 1 });
    expect(await forwarded(lab, service)).toBe("served");
    expect((await lab.run(["exec", "last", "--", "true"])).stderr).toContain(
      'too old to let anyone in; run "labq agent upgrade"',
    );
    await lab.cancel(service);
    await lab.until(service, "cancelled");
    const limited = await lab.submit({ command: "sleep 999", gpus: 1, timeLimitSeconds: 1 });
    expect((await lab.until(limited, "failed")).reason.code).toBe("time_limit");
  });

  test("its agent cannot send checkpoints, and whoever wants them is told so", async (context) => {
    const { bin } = buildRelease(version);
    const lab = await startLab(context);
    await lab.addAgent("old", { bin });
    const job = await lab.until(await lab.submit({ command: "touch $LABQ_CHECKPOINT_DIR/w; false" }), "failed");
    await lab.addAgent("new");
    const advice = 'on old, which is too old to send them; run "labq agent upgrade" there';
    expect((await lab.submit({ command: "true", resume: job.id })).reason.message).toContain(advice);
    await lab.call("drainWorker", { params: { name: "old" } });
    await lab.call("retryJob", { params: { id: job.id } });
    expect(await lab.log(job)).toContain(`${advice}. This attempt starts without them`);
  });

  test("its agent keeps a new cluster's shared checkpoints from an earlier one's, where today's finds them", async (context) => {
    const lab = await startLab(context);
    lab.write("nfs/checkpoints/1/trail", "of an earlier job 1\n");
    const args = ["--shared-dir", lab.path("nfs")];
    await lab.addAgent("old", { bin: buildRelease(version).bin, args });
    const trail = 'echo $LABQ_WORKER >> "$LABQ_CHECKPOINT_DIR/trail"; cat "$LABQ_CHECKPOINT_DIR/trail"; exit 3';
    const job = await lab.submit({ command: trail });
    expect([await lab.log(job), (await lab.job(job)).exitCode]).toEqual(["old\n", 3]);
    await lab.addAgent("new", { args });
    await lab.call("drainWorker", { params: { name: "old" } });
    await lab.call("retryJob", { params: { id: job.id } });
    expect(await lab.log(job)).toBe("old\nnew\n");
  });

  test("its command line works with today's scheduler and agent", async (context) => {
    const { bin } = buildRelease(version);
    const lab = await startLab(context);
    await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
    const old = (...args) => succeeded(lab.labq(args, { bin }));
    lab.write("work/input", "sent\n");
    const script = "cp input out; seq 1 3000";
    expect(await old("run", "--code", "work", "--gpus", "1", "--output", "out", "--", "sh", "-c", script)).toBe(
      numbers(1, 3000),
    );
    await old("get", "last");
    expect(lab.lines("out")).toEqual(["sent"]);

    const sweep = [
      "submit",
      "--no-code",
      "--job-set",
      "grid",
      "--key",
      "grid",
      "--sweep",
      "x=1,2",
      "--",
      "echo",
      "{x}",
    ];
    const ids = await old(...sweep);
    await old("watch", "grid");
    expect([await old(...sweep), await old("logs", "last")]).toEqual([ids, "2\n"]);

    await old("submit", "--no-code", "--held", "--time-limit", "1h", "--", "true");
    expect(await old("why", "last")).toContain("held");
    for (const line of ["priority last 3", "extend last 1h", "cancel last", "retry last", "wait last", "show last"])
      await old(...line.split(" "));
    for (const line of ["queue set vision --weight 2", "user add ana", "worker drain gpu", "worker resume gpu"])
      await old(...line.split(" "));
    for (const line of ["ls", "workers", "gpus", "queue list", "usage", "audit", "settings", "export", "dashboard"])
      expect(await old(...line.split(" "))).not.toBe("");

    const service = await lab.submit({ command: SERVER, type: "service" });
    expect(await forwarded(lab, service, { bin })).toBe("served");
  });

  test("its Python client works with today's scheduler and agent", async (context) => {
    const { pythonPath } = buildRelease(version);
    const lab = await startLab(context);
    await lab.addAgent("gpu", { gpus: "nvidia:1x24GB" });
    lab.write("work/input", "sent\n");
    const script = `
import labq
client = labq.Client()
client.set_secret("KEY", "swordfish")
job = client.submit("cp input out; echo $KEY", gpus=1, min_vram_gb=16, code="work", outputs="out", secrets="KEY").wait()
job.download("results")
grid = client.sweep(["echo", "{x}"], {"x": [1, 2]}, after=job).wait()
held = client.submit("true", held=True).cancel()
print(labq.__file__, job.state, job.logs().strip(), [row["state"] for row in grid.rows()], held.state, len(client.jobs()))`;
    const env = { PYTHONPATH: pythonPath, PYTHONDONTWRITEBYTECODE: "1" };
    expect(await succeeded(lab.start("python3", ["-c", script], { env }))).toBe(
      `${pythonPath}/labq/__init__.py succeeded ********* ['succeeded', 'succeeded'] cancelled 4\n`,
    );
    expect(lab.lines("results/out")).toEqual(["sent"]);
  });

  test("a key that its clients used gives the same job today, whatever the file times", async (context) => {
    const { bin, pythonPath } = buildRelease(version);
    const lab = await startLab(context);
    for (const name of ["a/b", "a.b", "é".repeat(100)]) lab.write(`work/${name}`, name);
    fs.mkdirSync(lab.path("work/empty"));
    fs.symlinkSync(lab.path("work/a.b"), lab.path("work/link"));
    const script = `echo {x} "{x}" '{x}' \`echo {x}\` \${Y:-{x}} # {x}`;
    const flags = [
      "submit",
      "--code",
      "work",
      "--key",
      "cli",
      "--cpus",
      "1",
      "--sweep",
      "x=1",
      "--",
      "sh",
      "-c",
      script,
    ];
    const python = `import labq, sys
print(labq.Client().sweep(sys.argv[1], {"x": [1]}, code="work", key="python", cpus=1).jobs()[0].id)`;
    const inPython = (PYTHONPATH) =>
      lab.start("python3", ["-c", python, script], { env: { PYTHONPATH, PYTHONDONTWRITEBYTECODE: "1" } });
    for (const [old, today] of [
      [() => lab.labq(flags, { bin }), () => lab.labq(flags)],
      [() => inPython(pythonPath), () => inPython(`${process.cwd()}/python`)],
    ]) {
      lab.write("work/input", "same");
      const id = await succeeded(old());
      fs.utimesSync(lab.path("work/input"), 0, 1e9);
      expect(await succeeded(today())).toBe(id);
      lab.write("work/input", "other");
      expect((await today().done).stderr).toContain("this key and another spec");
    }
  });

  test("its cluster is upgraded under running jobs: the Worker first, then the agent", async ({ onTestFinished }) => {
    const { bin } = buildRelease(version);
    const lab = new Lab();
    onTestFinished(() => lab.close());
    const dev = await lab.startDev({ bin });
    // As root, the jobs are another user's, whose outputs the new agent must still tell from root's.
    const isRoot = process.getuid() === 0;
    fs.chmodSync(lab.dir, 0o755);
    const agent = await lab.addAgent("gpu", { bin, gpus: "nvidia:2x24GB", args: isRoot ? ["--run-as", "nobody"] : [] });
    const withSavedLogin = { env: { LABQ_URL: "", LABQ_TOKEN: "" } };
    await succeeded(lab.labq(["login", lab.url, ADMIN_TOKEN], { bin, ...withSavedLogin }));
    await lab.run(["secret", "set", "KEY"], { bin, input: "swordfish" });
    const submitOld = async (...args) => ({ id: Number(await succeeded(lab.labq(["submit", ...args], { bin }))) });

    lab.write("work/input", "sent\n");
    const script = `seq 1 2000; ${lab.gate("a")}; seq 2001 4000; ${lab.gate("b")}; echo $KEY; cp input out; ${lab.gate("c")}`;
    const flags = ["--code", "work", "--gpus", "1", "--secret", "KEY", "--output", "*", "--retries", "1", "--key", "k"];
    const trainer = await submitOld(...flags, "--", "sh", "-c", script);
    const saver = await submitOld("--no-code", "--", "sh", "-c", `trap 'echo saved; exit' TERM; ${lab.gate("never")}`);
    const service = await submitOld("--no-code", "--type", "service", "--", ...SERVER);
    const waiting = await submitOld("--code", "work", "--gpus", "2", "--", "cat", "input");
    const dependent = await submitOld("--no-code", "--after", `${trainer.id}`, "--", "true");
    for (const job of [trainer, saver, service]) await lab.until(job, "running");
    const follower = lab.labq(["logs", "-f", `${trainer.id}`], { bin });
    await expect.poll(() => follower.stdout).toBe(numbers(1, 2000));

    await dev.kill();
    await lab.startDev();
    lab.open("a");
    await expect.poll(() => follower.stdout).toBe(numbers(1, 4000));
    await lab.until(await lab.submit({ command: "true" }), "succeeded");

    const connections = () => agent.stderr.match(/is connected/g).length;
    const before = connections();
    await succeeded(lab.labq(["agent", "upgrade", "--state", "agent-gpu"], { bin }));
    await expect.poll(connections).toBeGreaterThan(before);
    expect(fs.readFileSync(`/proc/${agent.pid}/cmdline`, "utf8")).toContain(lab.path("agent-gpu/releases"));
    expect(await forwarded(lab, service)).toBe("served");
    expect((await lab.run(["exec", `${saver.id}`, "--", "true"])).stderr).toContain("it was started by labq 0.1.0");
    await lab.cancel(saver);
    expect(await lab.log(saver)).toContain("saved\n");
    lab.open("b");
    if (isRoot)
      lab.write(`agent-gpu/work/${fs.globSync(`${trainer.id}-*`, { cwd: lab.path("agent-gpu/work") })}/roots`);
    lab.open("c");

    expect(await succeeded(follower)).toBe(`${numbers(1, 4000)}*********\n`);
    expect(await lab.until(trainer, "succeeded")).toMatchObject({ attempt: 1 });
    const outputs = await succeeded(lab.labq(["get", `${trainer.id}`, "--json", "--to", "got"], withSavedLogin));
    expect(JSON.parse(outputs).files.map(({ path }) => path)).toEqual(["out"]);
    expect(await lab.log(waiting)).toBe("sent\n");
    await lab.until(dependent, "succeeded");
    // The same command gives the same job, whichever release's command line repeats it.
    const repeat = ["submit", ...flags, "--", "sh", "-c", script];
    for (const options of [{ bin }, {}]) expect(await succeeded(lab.labq(repeat, options))).toBe(`${trainer.id}\n`);
  });
});
