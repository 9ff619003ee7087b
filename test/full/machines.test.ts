import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { condaEnvironment } from "../support/conda.ts";
import { ADMIN_TOKEN, startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";
import { eventually, isAlive } from "../support/scratch.ts";

const IS_ROOT = process.getuid() === 0;
const UNPRIVILEGED = IS_ROOT ? ["--run-as", "nobody"] : [];

async function openLab(context) {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o755);
  return lab;
}

test("the served tarball installs, and writes a unit that systemd accepts and that holds no token", async (context) => {
  const lab = await openLab(context);
  const install = await lab.start("npm", [
    "install",
    "-g",
    "--prefix",
    lab.path("npm"),
    "--cache",
    lab.path("cache"),
    `${lab.url}/install/labq.tgz`,
  ]).done;
  expect([install.code, lab.exists("npm/lib/node_modules/labq/node_modules")], install.stderr).toEqual([0, false]);
  const flags = [
    "--name",
    "gpu-1",
    "--state",
    "state dir",
    "--gpus",
    "none",
    "--label",
    `odd=50% "$HOME" \\`,
    "--unit-dir",
    "units",
    ...UNPRIVILEGED,
  ];
  const { stdout, stderr } = await lab.start(lab.path("npm/bin/labq"), ["agent", "install", ...flags]).done;
  expect(stdout, stderr).toContain("enable --now labq-agent-gpu-1.service");
  const file = lab.path("units/labq-agent-gpu-1.service");
  expect(await lab.start("systemd-analyze", ["verify", file]).done).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("labq-agent"),
  });
  const unit = fs.readFileSync(file, "utf8");
  expect([unit.includes(ADMIN_TOKEN), unit.includes("\nKillMode=process\n")]).toEqual([false, true]);

  const [program, ...args] = /^ExecStart=(.*)/m
    .exec(unit)[1]
    .match(/"(\\.|[^"])*"/g)
    .map((word) => JSON.parse(word).replace(/([%$])\1/g, "$1"));
  lab.start(program, args, { cwd: "/", env: { LABQ_URL: "", LABQ_TOKEN: "" } });
  await expect.poll(() => lab.worker("gpu-1")).toMatchObject({ state: "online", labels: { odd: `50% "$HOME" \\` } });
});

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
  // Not from the cache, since the job's user may not be able to reach that.
  execFileSync(
    "micromamba",
    ["create", "-q", "-y", "-p", lab.path("apptainer"), "--override-channels", "-c", "conda-forge", "apptainer"],
    { stdio: "ignore" },
  );
  const smi = fakeNvidiaSmi(lab, [{}, {}]);
  const options = {
    gpus: null,
    args: UNPRIVILEGED,
    env: { PATH: `${lab.path("apptainer/bin")}:${smi.agentOptions.env.PATH}` },
  };
  const agent = await lab.addAgent("gpu", options);
  lab.write("work/note", "from the snapshot\n");
  const script = `cat note; echo "$TEXT $CUDA_VISIBLE_DEVICES"; ls ${lab.path("work")}; trap 'echo saved > out; exit' TERM; sleep 999 & echo $! > $LABQ_CHECKPOINT_DIR/pid; wait`;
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
  expect(`${await lab.logSoFar(job)}`).toMatch(/from the snapshot\n\$\(id\), 'x' GPU-00000000\S+\nls: .*No such file/);

  await agent.kill();
  await lab.addAgent("gpu", options);
  smi.report([{ processes: [{ pid, usedMiB: 700 }] }, {}]);
  await lab.until(job, ({ state, usage }) => state === "running" && usage.peakVramMiB === 700);
  await lab.cancel(job);
  await lab.run(["get", `${job.id}`]);
  expect([lab.lines("out"), isAlive(pid)]).toEqual([["saved"], false]);
});

test("a real conda environment is activated by its path", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const conda = condaEnvironment("pytorch-cpu", "numpy");
  expect(
    await lab.log(await lab.submit({ command: ["python", "-c", "import sys, torch; print(sys.prefix)"], conda })),
  ).toBe(`${conda}\n`);
});
