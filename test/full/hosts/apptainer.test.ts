import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { oldestPythonEnvironment } from "../../support/conda.ts";
import { startLanHosts } from "../../support/hosts/lan-hosts.ts";
import { outputOf, skipUnlessRoot } from "../../support/hosts/namespaces.ts";
import { startLab } from "../../support/lab.ts";
import { fakeNvidiaSmi } from "../../support/nvidia.ts";
import { eventually, isAlive } from "../../support/scratch.ts";

const IS_ROOT = process.getuid() === 0;
const UNPRIVILEGED = IS_ROOT ? ["--run-as", "nobody"] : [];

async function openLab(context) {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o755);
  return lab;
}

/** Not from the cache, since the job's user may not be able to reach that. */
function installApptainer(lab) {
  const args = [
    "create",
    "-q",
    "-y",
    "-p",
    lab.path("apptainer"),
    "--override-channels",
    "-c",
    "conda-forge",
    "apptainer",
  ];
  execFileSync("micromamba", args, { stdio: "ignore" });
  return lab.path("apptainer/bin");
}

/** A folder with a shell and a few programs in it, which Apptainer takes as an image. */
function makeImage(dir) {
  const programs = ["sh", "sleep", "cat", "ls"].map((name) =>
    execFileSync("sh", ["-c", `PATH=/bin command -v ${name}`], { encoding: "utf8" }).trim(),
  );
  const libraries = execFileSync("ldd", programs, { encoding: "utf8" }).match(/\/\S+(?= \()/g);
  for (const file of new Set([...programs, ...libraries])) fs.cpSync(fs.realpathSync(file), dir + file);
  for (const folder of ["etc", "proc", "sys", "dev", "tmp", "var/tmp"])
    fs.mkdirSync(`${dir}/${folder}`, { recursive: true });
  return dir;
}

test("under Apptainer a job sees only its folders, is found on the GPU, outlives the agent, and is cancelled whole", async (context) => {
  const lab = await openLab(context);
  const bin = installApptainer(lab);
  const smi = fakeNvidiaSmi(lab, [{}, {}]);
  const options = {
    gpus: null,
    args: UNPRIVILEGED,
    env: { PATH: `${bin}:${smi.agentOptions.env.PATH}` },
  };
  const agent = await lab.addAgent("gpu", options);
  lab.write("work/note", "from the snapshot\n");
  const script = `echo '{"loss": 1}' >> "$LABQ_METRICS"; cat note; echo "$TEXT $CUDA_VISIBLE_DEVICES"; ls ${lab.path("work")}; trap 'echo saved > out; exit' TERM; sleep 999 & echo $! > $LABQ_CHECKPOINT_DIR/pid; wait`;
  const flags = [
    "--json",
    "--code",
    "work",
    "--image",
    makeImage(lab.path("image")),
    "--gpus",
    "1",
    "--env",
    "TEXT=$(id), 'x'",
    "--output",
    "out",
  ];
  const job = JSON.parse((await lab.run(["submit", ...flags, "--", "sh", "-c", script])).stdout);
  const started = async () =>
    lab.lines(`agent-gpu/checkpoints/${job.id}/pid`)[0] ??
    ((await lab.job(job)).finishedAt && expect.fail(await lab.log(job)));
  const pid = await eventually("the container", started);
  expect(`${await lab.logSoFar(job)}`).toMatch(/from the snapshot\n\$\(id\), 'x' 0\nls: .*No such file/);

  await agent.kill();
  await lab.addAgent("gpu", options);
  const inside = await lab.run(["exec", "last", "--", "sh", "-c", `cat note -; echo "$TEXT"; ls ${lab.path("work")}`], {
    input: "typed\n",
  });
  expect([inside.stdout, inside.stderr]).toEqual([
    "from the snapshot\ntyped\n$(id), 'x'\n",
    expect.stringContaining("No such file"),
  ]);
  smi.report([{ processes: [{ pid, usedMiB: 700 }] }, {}]);
  await lab.until(job, ({ state, usage }) => state === "running" && usage.peakVramMiB === 700);
  expect((await lab.job(job)).metrics).toEqual({ loss: 1 });
  await lab.cancel(job);
  await lab.run(["get", `${job.id}`]);
  expect([lab.lines("out"), isAlive(pid)]).toEqual([["saved"], false]);
});

test("under Apptainer a job reads its input, and cannot change it", async (context) => {
  const lab = await openLab(context);
  await lab.addAgent("ada", { args: UNPRIVILEGED, env: { PATH: `${installApptainer(lab)}:/usr/bin:/bin` } });
  lab.write("corpus/text", "stored\n");
  await lab.run(["data", "push", "corpus", "corpus"]);
  const command = ["sh", "-c", "cat in/text; echo changed > in/text"];
  const job = await lab.submit({ image: makeImage(lab.path("image")), command, inputs: { in: "data:corpus" } });
  expect(await lab.log(job)).toMatch(/stored\n.*Read-only file system/);
});

test("an Executor's calls run in the image's Python, with a large argument and an exception", async (context) => {
  const lab = await openLab(context);
  await lab.addAgent("ada", { args: UNPRIVILEGED, env: { PATH: `${installApptainer(lab)}:/usr/bin:/bin` } });
  const python = `${oldestPythonEnvironment()}/bin/python3`;
  const image = makeImage(lab.path("image"));
  // Conda's Python brings its own libraries, except for these parts of the C library.
  const libc = path.dirname(execFileSync("ldd", ["/bin/sh"], { encoding: "utf8" }).match(/\/\S+\/libc\.so/)[0]);
  for (const name of ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"])
    fs.cpSync(fs.realpathSync(`${libc}/${name}`), `${image}${libc}/${name}`);
  fs.cpSync(oldestPythonEnvironment(), `${image}/usr/local`, { recursive: true, verbatimSymlinks: true });
  const script = `import os, sys, labq
with labq.Executor(image=sys.argv[1]) as pool:
    print(pool.submit(lambda data: (sys.executable, len(data)), os.urandom(100_000)).result())
    print(repr(pool.submit(int, "x").exception()))`;
  const { stdout, stderr } = await lab.start(python, ["-c", script, image], {
    env: { PYTHONPATH: path.resolve("python") },
  }).done;
  expect(stdout, stderr).toMatch(/^\('\/usr\/local\/bin\/python3', 100000\)\nValueError/);
});

test("a job in a SIF keeps its image, which FUSE serves, until it has saved", async (context) => {
  skipUnlessRoot(context);
  const lab = await openLab(context);
  const env = { PATH: `${installApptainer(lab)}:/usr/bin:/bin` };
  const [host] = await startLanHosts(lab, ["ada"]);
  // This host's own /dev/fuse is open to every user, as on a lab's machine.
  const fuse = "mkdir dev; mount -t tmpfs tmpfs dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse";
  await outputOf(host.start("sh", ["-ec", fuse]), fuse);
  makeImage(lab.path("image"));
  lab.write("image/unread", "still here\n");
  execFileSync("apptainer", ["--quiet", "build", lab.path("image.sif"), lab.path("image")], { env });
  await host.addAgent({ args: UNPRIVILEGED, env });

  const saver = "trap 'sleep 1; cat /unread; exit' TERM; echo ready; sleep 999";
  const command = ["sh", "-c", 'sh -c "$0"; echo next', saver];
  const job = await lab.submit({ image: lab.path("image.sif"), command, graceSeconds: 3600 });
  await expect.poll(async () => `${await lab.logSoFar(job)}`).toContain("ready\n");
  expect((await host.start("sh", ["-c", "cat /proc/[0-9]*/comm"]).done).stdout).toContain("squashfuse");
  await lab.cancel(job);
  expect(await lab.log(job)).toMatch(/still here\n$/);
});
