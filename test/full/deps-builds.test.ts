import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { StateDir } from "../../agent/machine/state-dir.ts";
import { Builds } from "../../agent/prepare/deps/builds.ts";
import { Contents } from "../../agent/prepare/deps/contents.ts";
import { KINDS } from "../../agent/prepare/deps/kinds.ts";
import { kindOfDeps } from "../../src/protocol/deps.ts";
import { startLab } from "../support/lab.ts";
import { eventually, isAlive, scratchFor } from "../support/scratch.ts";

/** A stand-in for `uv sync`, which notes its pid and runs the script. */
function fakeUv(lab, script = "") {
  const note = `echo $$ >> ${lab.path("builds")}; mkdir -p "$UV_PROJECT_ENVIRONMENT/bin"`;
  lab.write("bin/uv", `#!/bin/sh\n${note}\n${script}\n`, 0o755);
}

async function labWithProject(context) {
  const lab = await startLab(context);
  lab.write("work/pyproject.toml");
  const agentOptions = { env: { PATH: `${lab.path("bin")}:/usr/bin:/bin` } };
  const submit = (more, client = lab.client) =>
    client.submit({ command: "echo ran", workdir: lab.path("work"), deps: "pyproject.toml", ...more });
  return { lab, agentOptions, submit };
}

test("a job prefers the worker that has built its owner's environment, after a restart too", async (context) => {
  const { lab, agentOptions, submit } = await labWithProject(context);
  fakeUv(lab);
  const agent = await lab.addAgent("z", agentOptions);
  await lab.until(await submit(), "succeeded");
  await lab.addAgent("a", agentOptions);
  const where = async (more, client) => lab.log(await submit({ command: "echo $LABQ_WORKER", ...more }, client));
  expect([await where({ deps: undefined }), await where()]).toEqual(["a\n", "z\n"]);
  await agent.kill();
  await lab.addAgent("z", agentOptions);
  expect([await where(), await where({}, (await lab.person("ana")).client)]).toEqual(["z\n", "a\n"]);
});

test("jobs wait for the tool, share one build, and get another only when its content changes", async (context) => {
  const { lab, agentOptions, submit } = await labWithProject(context);
  await lab.addAgent("cpu", agentOptions);
  const jobs = [await submit(), await submit({ env: { lr: "0.1" } })];
  await expect
    .poll(async () => (await lab.job(jobs[0])).reason.message)
    .toBe("needs uv to build its environment; it is missing on cpu");
  fakeUv(lab, `echo Downloading torch from https://ana:pw@host; ${lab.gate()}`);
  await expect
    .poll(async () => (await lab.job(jobs[0])).reason.message)
    .toMatch(/building the environment from pyproject.toml: Downloading torch from$/);
  await lab.until(jobs[1], "starting");
  lab.open();
  for (const job of jobs) expect(await lab.log(job)).toBe("ran\n");

  const countAfter = async (more) => (await lab.until(await submit(more), "succeeded")) && lab.lines("builds").length;
  lab.write("work/train.py");
  expect(await countAfter()).toBe(1);
  expect(await countAfter({ env: { UV_PYTHON: "3.11" } })).toBe(2);
  for (const [text, count] of [
    ["3.12\n", 3],
    ["\ufeff3.12\r\n", 3],
  ]) {
    lab.write("work/.python-version", text);
    expect(await countAfter()).toBe(count);
  }
  lab.write("work/pyproject.toml", 'tool.uv.find-links = ["wheels"]');
  for (const [bytes, fill, count] of [
    [9, "a", 4],
    [9, "b", 5],
    [2e6, "a", 6],
    [2e6, "b", 7],
    [2e6, "b", 7],
  ]) {
    lab.write("work/wheels/x.whl", Buffer.alloc(bytes, fill));
    expect(await countAfter()).toBe(count);
  }
});

test("a build ends with its job or its agent, and what it left is never used", async (context) => {
  const { lab, agentOptions, submit } = await labWithProject(context);
  fakeUv(lab, lab.gate());
  const agent = await lab.addAgent("cpu", agentOptions);
  const cancelled = await submit();
  const buildNumber = (index) => eventually("a build", () => lab.lines("builds")[index]);
  const first = await buildNumber(0);
  const job = await submit();
  await lab.cancel(cancelled);
  const second = await buildNumber(1);
  await agent.kill();
  await expect.poll(() => [first, second].filter(isAlive)).toEqual([]);
  await lab.addAgent("cpu", agentOptions);
  await buildNumber(2);
  lab.open();
  expect([await lab.log(job), (await lab.job(job)).attempt]).toEqual(["ran\n", 1]);
  await expect.poll(() => fs.globSync(lab.path("agent-cpu/environments/*/labq-env"))).toHaveLength(1);
});

test("a broken build is the job's fault, and its log has the tool's words without secrets", async (context) => {
  const { lab, agentOptions, submit } = await labWithProject(context);
  fakeUv(lab, 'echo "no such user: $KEY" >&2; exit 1');
  await lab.addAgent("other", { args: ["--label", "other=1"], env: { PATH: "/usr/bin:/bin" } });
  await lab.until(await lab.submit({ command: "echo" }), "succeeded");
  await lab.addAgent("cpu", agentOptions);
  await lab.run(["secret", "set", "KEY"], { input: "swordfish" });
  for (let count = 0; count < 4; count++) {
    const job = await lab.until(await submit({ secrets: ["KEY"] }), "failed");
    expect([job.reason.code, await lab.log(job)]).toEqual(["start_failed", "no such user: *********\n"]);
  }
  expect((await lab.worker("cpu")).state).toBe("online");
  expect((await lab.until(await submit({ deps: "uv.lock" }), "failed")).reason.message).toContain(
    "its deps need uv.lock, which is not in the job's folder",
  );
});

test.skipIf(process.getuid() !== 0)("under --run-as owner, each person builds, as themselves", async (context) => {
  const { lab, agentOptions, submit } = await labWithProject(context);
  fs.chmodSync(lab.dir, 0o755);
  fs.chmodSync(lab.write("builds"), 0o666);
  fakeUv(lab, `id -un >> ${lab.path("builds")}`);
  await lab.addAgent("cpu", { ...agentOptions, args: ["--run-as", "owner"] });
  for (const [name, unixUser] of Object.entries({ ana: "nobody", ben: "daemon" })) {
    const { client } = await lab.person(name);
    await lab.call("putUser", { params: { name }, body: { unixUser } });
    await lab.until(await submit({}, client), "succeeded");
  }
  expect(lab.lines("builds").filter((line) => /^\D/.test(line))).toEqual(["nobody", "daemon"]);
  const dirs = fs.globSync(lab.path("agent-cpu/environments/*/labq-env")).map(path.dirname);
  expect(dirs.map((dir) => fs.statSync(dir).mode & 0o777)).toEqual([0o700, 0o700]);
});

test("a `deps` that cannot work is refused before anything is sent", async (context) => {
  const lab = await startLab(context);
  lab.write("work/.labqignore", "uv.lock\n");
  lab.write("work/uv.lock");
  const refusals = {
    "--deps uv.lock": "add --include uv.lock",
    "--deps absent.txt": "there is no absent.txt in",
    "--deps Pipfile": "must name uv.lock, pyproject.toml",
    "--deps ../uv.lock": "inside the job's folder",
    "--deps uv.lock --no-code": "needs code or a workdir",
    "--deps uv.lock --image alpine": "cannot be given with image",
    "--conda environment.yml": "use --deps",
  };
  for (const [flags, message] of Object.entries(refusals))
    expect((await lab.run(["submit", ...flags.split(" "), "true"], { cwd: lab.path("work") })).stderr).toContain(
      message,
    );
  expect(await lab.files()).toEqual([]);
});

test.for([
  {
    files: {
      "env/gpu.txt": "-r ../base.txt # all\n--constraint=pins.txt\n-e ./lib[a]\nx @ file:w/x.whl ; os_name != 'nt'\n.",
      "base.txt": Buffer.from("\ufeff-r env/gpu.txt\r\n-f wheels\r\ny @ https://host/y.whl\r\n./vendor", "utf16le"),
      "env/pins.txt": "",
      "lib/setup.py": "open('needs.txt')",
      "lib/needs.txt": "",
      "pyproject.toml": "",
      ".python-version": "",
    },
    packages: ["vendor", "w/x.whl", "wheels"],
    projects: [".", "lib"],
  },
  {
    files: {
      "uv.lock": "",
      "uv.toml": "",
      "pyproject.toml": `[tool.uv]\nworkspace.members = ["my libs/*"]\nsources.a = [{ path = "a" }]
        [tool.hatch.version]\npath = "train.py"`,
      "my libs/b/pyproject.toml": 'tool.uv.sources.c = { path = "../../c", editable = true }',
      "c/pyproject.toml": "not TOML",
    },
    packages: ["a"],
    projects: [".", "c", "my libs/b"],
  },
  {
    files: {
      "env/a.yml": "dependencies:\n- pip\n- pip:\n  - -r b.txt\n  - ../x.whl",
      "env/b.txt": "-e ..",
      "setup.py": "",
    },
    packages: ["x.whl"],
    projects: ["."],
  },
  {
    files: { "pixi.lock": "", "pixi.toml": 'feature.f.pypi-dependencies.x.path = "x.whl"' },
    packages: ["x.whl"],
    projects: [],
  },
])("a build's content is its file and all that this pulls in: %#", async ({ files, packages, projects }, context) => {
  const scratch = scratchFor(context);
  for (const [file, text] of Object.entries({ ...files, "train.py": "" })) scratch.write(file, text);
  const [first] = Object.keys(files);
  const contents = new Contents(scratch.dir, undefined);
  await KINDS[kindOfDeps(first).kind].follow(contents, first);
  const found = [contents.texts.keys(), contents.packages, contents.projects].map((each) => [...each].sort());
  expect(found).toEqual([Object.keys(files).sort(), packages, projects]);
});

test("the least recently used build goes first, and never one that an earlier agent's attempt uses", async (context) => {
  const state = new StateDir(scratchFor(context).dir);
  state.open("cpu", "cpu");
  const make = async (dir) => {
    fs.mkdirSync(dir);
    return { dir, bytes: 10 };
  };
  const dirs = [];
  for (const [age, key] of ["a", "b", "c"].entries()) {
    const attemptDir = path.join(state.attempts, key);
    fs.mkdirSync(attemptDir);
    const waiter = { signal: new AbortController().signal };
    dirs.push((await new Builds(state, () => false).pin(key, attemptDir, waiter, make)).dir);
    fs.utimesSync(path.join(state.environments, `${key}.json`), age, age);
    if (key !== "a") fs.rmSync(attemptDir, { recursive: true });
  }
  await new Builds(state, () => false, 20).evict();
  expect(dirs.map(fs.existsSync)).toEqual([true, false, true]);
  await new Builds(state, () => true).evict();
  expect(dirs.map(fs.existsSync)).toEqual([true, false, false]);
});
