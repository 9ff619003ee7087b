// labq as somebody without a checkout gets it.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { TARBALL_PATH, WHEEL_PATH } from "../../src/protocol/version.ts";
import { oldestPythonEnvironment } from "../support/conda.ts";
import { ADMIN_TOKEN, startLab } from "../support/lab.ts";
import { startProgram } from "../support/processes.ts";
import { eventually, Scratch } from "../support/scratch.ts";

const SERVED_BYTES_MAX = 1_000_000;
const INSTALLED_BYTES_MAX = 4_000_000;
const TRAIN = 'mkdir out; echo "$(cat data) in attempt $LABQ_ATTEMPT" | tee out/result; exit 3';

/** The Node that started npm may be one too old for labq. Nothing of this checkout's is left on PATH. */
const USERS_SHELL = {
  ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (/^npm_/.test(name) ? [[name, undefined]] : []))),
  PATH: [path.dirname(process.env.npm_node_execpath ?? process.execPath), ...process.env.PATH.split(":")]
    .filter((dir) => !dir.includes("node_modules"))
    .join(":"),
  // Programs get an empty home folder, and npm needs the user's registry and its cache.
  npm_config_userconfig: process.env.npm_config_userconfig,
  npm_config_cache: process.env.npm_config_cache,
  npm_config_prefer_offline: "true",
};

const scratch = new Scratch();
afterAll(() => scratch.remove());

async function outputOf(program) {
  const { code, stdout, stderr } = await program.done;
  expect(code, stdout + stderr.slice(-4000)).toBe(0);
  return stdout;
}

const npm = (args, cwd) => outputOf(startProgram("npm", args, { cwd, env: USERS_SHELL }));
const sources = { git: `git+file://${scratch.path("repository")}` };

beforeAll(async () => {
  const cwd = scratch.path("repository");
  const git = (args, options) => execFileSync("git", args, { encoding: "utf8", ...options });
  // The files as they are now, committed or not.
  for (const file of git(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).split("\0"))
    if (fs.existsSync(file)) fs.cpSync(file, path.join(cwd, file));
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...author, "commit", "-m", "all"]]) git(args, { cwd, stdio: "ignore" });

  // Packed from the copy, since a build here would rewrite dist/ under the other tests.
  fs.symlinkSync(path.resolve("node_modules"), path.join(cwd, "node_modules"));
  sources.tarball = path.join(cwd, (await npm(["pack"], cwd)).trim().split("\n").at(-1));
});

async function install(source, scope, dir) {
  fs.mkdirSync(dir, { recursive: true });
  if (scope === "globally") {
    await npm(["install", "--global", "--prefix", dir, source], dir);
    return path.join(dir, "bin", "labq");
  }
  fs.writeFileSync(path.join(dir, "package.json"), "{}");
  await npm(["install", source], dir);
  return path.join(dir, "node_modules", ".bin", "labq");
}

/** Each of these loads files of the package that no other command does, on the worker too. */
async function expectExecAndSbatch(bin, { cwd, env }) {
  const run = (file, ...args) => outputOf(startProgram(file, args, { cwd, env }));
  const enter = async () => {
    const id = (await run(bin, "submit", "--no-code", "--", "sleep", "600")).trim();
    await eventually("the job", async () => JSON.parse(await run(bin, "show", id, "--json")).state === "running");
    expect(await run(bin, "exec", id, "--", "printenv", "LABQ_JOB_ID")).toBe(`${id}\n`);
    await run(bin, "cancel", id);
  };
  const batch = async () => {
    await run(bin, "slurm", "install", "slurm");
    await run(path.join(cwd, "slurm/sbatch"), "--wait", "-o", "said", "--wrap", "srun --label echo hello");
    expect(fs.readFileSync(path.join(cwd, "said"), "utf8")).toBe("0: hello\n");
  };
  await Promise.all([enter(), batch()]);
}

// An install waits on the network for much of its time, and more at once would starve the other tests.
vi.setConfig({ maxConcurrency: 2 });

test.concurrent.for([
  ["git", "globally"],
  ["git", "locally"],
  ["tarball", "globally"],
  ["tarball", "locally"],
])("from %s, installed %s, labq dev runs a job, exec and sbatch", async ([source, scope], { onTestFinished }) => {
  const place = `${source}-${scope}`;
  const bin = await install(sources[source], scope, scratch.path(`${place}/npm`));
  const cwd = path.dirname(scratch.write(`${place}/project/data`, "trained"));
  const env = { ...USERS_SHELL, XDG_CONFIG_HOME: scratch.path("config"), XDG_STATE_HOME: scratch.path(place) };

  const dev = startProgram(bin, ["dev", "--json", "--port", "0"], { cwd, env });
  onTestFinished(dev.kill);
  await eventually("labq dev", () => dev.stdout.includes("\n") || (dev.code !== undefined && expect.fail(dev.stderr)));
  const { url, token } = JSON.parse(dev.stdout);
  const user = { cwd, env: { ...env, LABQ_URL: url, LABQ_TOKEN: token } };
  const labq = (...args) => startProgram(bin, args, user);

  const run = await labq("run", "--output", "out/**", "--", "sh", "-c", TRAIN).done;
  expect([run.code, run.stdout], run.stderr).toEqual([3, "trained in attempt 1\n"]);
  await outputOf(labq("get", "last"));
  expect(scratch.lines(`${place}/project/out/result`)).toEqual(["trained in attempt 1"]);
  await expectExecAndSbatch(bin, user);
  for (const asset of ["/dashboard.js", TARBALL_PATH, WHEEL_PATH])
    expect((await fetch(new URL(asset, url))).status, asset).toBe(200);
});

test.for(["SIGTERM", "SIGKILL"])("%s to npm start alone ends the cluster", async (signal, { onTestFinished }) => {
  const start = startProgram("npm", ["start", "--", "--port", "0"], {
    cwd: scratch.path("repository"),
    env: USERS_SHELL,
  });
  onTestFinished(start.kill);
  const [, url] = await eventually(
    () => `npm start: ${start.stderr}`,
    () => /labq is running at (\S+)\. /.exec(start.stdout),
  );
  expect(start.stdout).toContain("step 3 of 3");
  const [exportLine] = await eventually("the export line", () => /export .*\n/.exec(start.stdout));
  const elsewhere = startProgram("sh", ["-c", `${exportLine}labq ls`], { cwd: "/", env: USERS_SHELL });
  expect(await outputOf(elsewhere)).toContain("example");
  process.kill(start.pid, signal);
  await expect
    .poll(() =>
      fetch(url).then(
        () => "up",
        () => "down",
      ),
    )
    .toBe("down");
  await start.done;
});

test("a machine's install is small, and runs the jobs and calls that the wheel submits from a clean environment", async (context) => {
  const lab = await startLab(context);
  const tarball = new URL(TARBALL_PATH, lab.url);
  const bin = await install(lab.write("labq.tgz", await (await fetch(tarball)).bytes()), "globally", lab.path("npm"));
  const installedBytes = fs
    .readdirSync(lab.path("npm"), { recursive: true })
    .reduce((sum, file) => sum + fs.lstatSync(lab.path(`npm/${file}`)).size, 0);
  expect(fs.statSync(lab.path("labq.tgz")).size).toBeLessThan(SERVED_BYTES_MAX);
  expect(installedBytes).toBeLessThan(INSTALLED_BYTES_MAX);
  const agent = lab.start(bin, ["agent", "--state", "agent", "--gpus", "none", "--min-free-disk", "0"], {
    env: USERS_SHELL,
  });
  await expect.poll(() => agent.stderr).toContain("is connected");
  await expectExecAndSbatch(bin, { cwd: lab.dir, env: { ...USERS_SHELL, LABQ_URL: lab.url, LABQ_TOKEN: ADMIN_TOKEN } });

  await outputOf(lab.start("python3", ["-m", "venv", "venv"]));
  const python = (...args) => outputOf(lab.start(lab.path("venv/bin/python"), ["-I", ...args]));
  await python("-m", "pip", "install", "--no-index", `${new URL(WHEEL_PATH, lab.url)}`);
  lab.write("project/data", "trained");
  const script = `import labq, sys
job = labq.Client().submit(sys.argv[1], code="project", outputs=["out/**"]).wait(timeout=60)
job.download("results")
print(job.exit_code, job.logs(), end="")`;
  expect(await python("-c", script, TRAIN)).toBe("3 trained in attempt 1\n");
  expect(lab.lines("results/out/result")).toEqual(["trained in attempt 1"]);

  // cloudpickle is pure Python, so a copy is an install that needs no package index.
  const cloudpickle = `${oldestPythonEnvironment()}/lib/python3.9/site-packages/cloudpickle`;
  const [packages] = fs.globSync(lab.path("venv/lib/*/site-packages"));
  fs.cpSync(cloudpickle, path.join(packages, "cloudpickle"), { recursive: true });
  const calls = `import labq, os
with labq.Executor(labq.Client()) as pool:
    print(list(pool.map(lambda x: (x * x, "LABQ_JOB_ID" in os.environ), [2, 3])))`;
  expect(await python("-c", calls)).toBe("[(4, True), (9, True)]\n");
});
