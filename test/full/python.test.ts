import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { VERSION } from "../../src/protocol/version.ts";
import { jupyterEnvironment, oldestPythonEnvironment } from "../support/conda.ts";
import { ADMIN_TOKEN, startLab } from "../support/lab.ts";
import { startProgram } from "../support/processes.ts";
import { scratchFor } from "../support/scratch.ts";

const PYTHON_PROJECT = path.resolve("python");
const oldestPython = () => `${oldestPythonEnvironment()}/bin/python`;
const notebookPython = () => `${jupyterEnvironment()}/bin/python`;

async function outputOf(program) {
  const { code, stdout, stderr } = await program.done;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

function copyExample(lab, name) {
  fs.cpSync(`examples/${name}`, lab.path(name), { recursive: true });
  return lab.path(name);
}

test("ruff and mypy find nothing", async (context) => {
  const ruff = ["--no-cache", "--config", "pyproject.toml", ".", "../examples"];
  for (const args of [
    ["ruff", "check", ...ruff],
    ["ruff", "format", "--diff", ...ruff],
    ["mypy", "--cache-dir", scratchFor(context).dir],
  ]) {
    await outputOf(startProgram(notebookPython(), ["-m", ...args], { cwd: PYTHON_PROJECT }));
  }
});

test("the client's own tests pass on the oldest Python that it supports", async (context) => {
  const args = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", scratchFor(context).path("pytest")];
  const pytest = startProgram(oldestPython(), args, { cwd: PYTHON_PROJECT });
  context.onTestFinished(pytest.kill);
  expect(await outputOf(pytest)).toMatch(/\d+ passed/);
});

test("Python and the command line snapshot the same files", async (context) => {
  const lab = await startLab(context);
  const kept = ["-x", ".env.example", "UPPER.LOG", "back.csv", "é 日本/a\nb", "keep.log", `${"long/".repeat(60)}name`];
  const forced = ["data/deep/forced", "vendor/.env", "vendor/x.log"];
  const dropped = [
    ...["a.log", "drop.csv", "excluded", "rooted", "notes/a", "data/other", "sub/local", "sub/.git/HEAD", "sub/.env"],
    ...[".env.local", "venv/pyvenv.cfg", "conda/conda-meta/history", "__pycache__/a", ".ipynb_checkpoints/a"],
  ];
  for (const name of [...kept, ...forced, ...dropped]) lab.write(`repository/project/${name}`, name);
  lab.write("repository/project/data/tracked");
  lab.write("repository/project/nested/own.log");
  lab.write("repository/project/private.key");
  lab.write("config/git/ignore", "*.key\n");
  for (const args of ["init", "add project/data/tracked", "init project/nested"])
    await outputOf(lab.start("git", args.split(" "), { cwd: lab.path("repository") }));
  lab.write("repository/.git/info/exclude", "excluded\n");
  lab.write("repository/.gitignore", "project/\n/project/rooted\n*.log\n");
  lab.write("repository/.labqignore", "run.sh\n");
  lab.write("repository/project/.env.d/key");
  lab.write("repository/project/.gitignore", "\uFEFF*.csv\r\n!keep.log\r\ndata/\r\nvendor\r\n");
  lab.write("repository/project/.labqignore", "!back.csv\nnotes/\n");
  lab.write("repository/project/sub/.gitignore", "/local\n");
  lab.write("repository/project/run.sh", "true", 0o700);
  const cwd = lab.path("repository/project");
  const links = { inside: "sub", absolute: lab.dir, broken: "absent", outside: "../.gitignore" };
  Object.assign(links, { "sub/to-copy": `${cwd}/run.sh`, "to-ignored": `${cwd}/data/other` });
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, path.join(cwd, name));
  fs.mkdirSync(path.join(cwd, "empty"));
  execFileSync("mkfifo", ["pipe"], { cwd });

  async function membersOf(submission) {
    const id = Number(await outputOf(submission));
    const answer = await fetch(`${lab.url}/v1/jobs/${id}/code`, {
      headers: { authorization: `Bearer ${ADMIN_TOKEN}` },
    });
    const list = `import json, sys, tarfile
tar = tarfile.open(fileobj=sys.stdin.buffer, mode="r|gz")
describe = lambda each: [each.mode, each.mtime, each.isfile() and tar.extractfile(each).read().hex()]
print(json.dumps({each.name: each.linkname or describe(each) for each in tar}))`;
    return JSON.parse(await outputOf(lab.start(oldestPython(), ["-c", list], { input: await answer.bytes() })));
  }
  const submit = `import labq; print(labq.Client().submit("true", code=".", include=["data/deep/forced", "vendor"]).id)`;
  const ofPython = await membersOf(
    lab.start(oldestPython(), ["-c", submit], { cwd, env: { PYTHONPATH: PYTHON_PROJECT } }),
  );
  const ofCommand = await membersOf(
    lab.labq(["submit", "--include", "data/deep/forced", "--include", "vendor", "--", "true"], { cwd }),
  );

  const others = [".gitignore", ".labqignore", "sub/.gitignore", "run.sh", "inside", "absolute", "broken"];
  others.push("data/tracked", "nested/own.log", "empty", "sub/to-copy", "to-ignored");
  expect(ofPython).toMatchObject({ "sub/to-copy": "../run.sh", "to-ignored": links["to-ignored"] });
  expect(Object.keys(ofPython).sort()).toEqual([...kept, ...forced, ...others].sort());
  // Python and Node round a file's time differently, so its microseconds may differ by one.
  const nearly = (member) => (Array.isArray(member) ? member.with(1, expect.closeTo(member[1], 5)) : member);
  expect(ofCommand).toEqual(Object.fromEntries(Object.entries(ofPython).map(([name, each]) => [name, nearly(each)])));
});

test("the served wheel installs into a clean environment and works", async (context) => {
  const lab = await startLab(context);
  await outputOf(lab.start(notebookPython(), ["-m", "venv", "venv"]));
  const python = (...args) => outputOf(lab.start(lab.path("venv/bin/python"), ["-I", ...args]));
  await python("-m", "pip", "install", "--no-index", `${lab.url}/install/labq-${VERSION}-py3-none-any.whl`);
  const script = `import importlib.resources, labq
print(labq.__version__, importlib.resources.files(labq).joinpath("py.typed").is_file(), labq.Client().jobs())`;
  expect(await python("-c", script)).toBe(`${VERSION} True []\n`);
});

test("the example notebook runs", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("bench");
  const env = {
    PATH: `${path.dirname(notebookPython())}:${process.env.PATH}`,
    PYTHONPATH: PYTHON_PROJECT,
    IPYTHONDIR: lab.path("ipython"),
    JUPYTER_DATA_DIR: lab.path("jupyter"),
  };
  const args = ["-m", "nbconvert", "--execute", "--to", "notebook", "--stdout", "quickstart.ipynb"];
  const { cells } = JSON.parse(
    await outputOf(lab.start(notebookPython(), args, { cwd: copyExample(lab, "notebook"), env })),
  );
  const outputs = cells.flatMap((cell) => cell.outputs ?? []);
  const printed = outputs.flatMap(({ name, text }) => (name === "stdout" ? text : [])).join("");
  const drawn = outputs.flatMap(({ data }) => data?.["text/html"] ?? []).join("");
  expect(printed).toBe("loss 0.1330\n\nloss 0.0012 on bench\nbest learning rate: 0.2\n");
  expect(drawn).toMatch(/Job \d+: succeeded.*Job set sweep-.*3 succeeded/s);
  expect(lab.exists("notebook/results/out/metrics.json")).toBe(true);
});

test("the example sweep runs as its labq.yaml says to run it", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("bench");
  const cwd = copyExample(lab, "sweep");
  const [submit, watch, get] = lab.lines("sweep/labq.yaml").flatMap((line) => /^# +labq (.*)/.exec(line)?.[1] ?? []);
  const ids = (await outputOf(lab.labq(submit.split(" "), { cwd }))).trim().split("\n");
  await outputOf(lab.labq(watch.split(" ")));
  await outputOf(lab.labq(get.split(" ")));
  expect(ids).toHaveLength(4);
  const metrics = JSON.parse(lab.lines(`results/${ids[3]}/out/metrics.json`)[0]);
  expect(metrics).toEqual({ lr: 0.1, seed: 2, loss: expect.closeTo(0.01, 2) });
});
