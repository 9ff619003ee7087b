import fs from "node:fs";
import { expect, test } from "vitest";
import { depsEnvironment } from "../support/conda.ts";
import { startLab } from "../support/lab.ts";
import { setuptoolsOf, startIndex, wheelOf } from "../support/package-index.ts";

const TOOLS = depsEnvironment();
const LAUNCHER = "import runpy, sys\ndef main(): runpy.run_module(sys.argv[1], run_name='__main__')";
const WHEELS = [
  setuptoolsOf(TOOLS),
  ...[1, 2].map((n) => wheelOf("tiny", `${n}.0`, { "tiny.py": `VERSION = ${n}` })),
  wheelOf("launcher", "1.0", { "launcher.py": LAUNCHER }, "[console_scripts]\nlaunch = launcher:main\n"),
];

async function labWithTools(context) {
  const lab = await startLab(context);
  const index = await startIndex(lab, WHEELS);
  const url = `http://${index.host}/simple`;
  const env = {
    ...{ UV_DEFAULT_INDEX: url, UV_INDEX_URL: undefined, PIP_INDEX_URL: url, PIP_FIND_LINKS: undefined },
    ...{ PATH: `${TOOLS}/bin:${process.env.PATH}`, UV_PYTHON_DOWNLOADS: "never" },
    // Downloads from conda-forge are too slow to repeat.
    ...{ CONDA_PKGS_DIRS: `${TOOLS}.pkgs`, PIXI_CACHE_DIR: `${TOOLS}.pixi` },
  };
  await lab.addAgent("cpu", { env });
  const cwd = lab.path("work");
  return {
    lab,
    index,
    onLaptop: async (...argv) =>
      expect(await lab.start(argv[0], argv.slice(1), { env, cwd }).done).toMatchObject({ code: 0 }),
    async run(deps, script, ...flags) {
      const { code, stdout, stderr } = await lab.run(["run", "--deps", deps, ...flags, "sh", "-ec", script], { cwd });
      return code === 0 ? stdout : `${stdout}${stderr}`;
    },
    countBuilds: () => fs.globSync(lab.path("agent-cpu/environments/*.json")).length,
  };
}

function writeProject(lab, dir, name, more = "") {
  lab.write(
    `${dir}/pyproject.toml`,
    `[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"
    [project]\nname = "${name}"\nversion = "1"\nrequires-python = ">=3.9"\nscripts = { ${name} = "${name}:main" }\n${more}`,
  );
}

/** Its module, and its console script, print the text and the version of `tiny`. */
function writeCode(lab, dir, text) {
  lab.write(`${dir}/__init__.py`, `import tiny\ndef main(): print("${text}", tiny.VERSION)`);
  lab.write(`${dir}/__main__.py`, "from . import main; main()");
}

test("uv.lock: a workspace's packages and scripts are always the job's own, and a stale lock is refused", async (context) => {
  const { lab, index, run, onLaptop, countBuilds } = await labWithTools(context);
  const root = (version) =>
    `dependencies = ["tiny==${version}", "launcher"]\n[tool.uv.workspace]\nmembers = ["libs/*"]`;
  writeProject(lab, "work", "study", root(1));
  writeProject(lab, "work/libs/flat", "flat");
  writeCode(lab, "work/src/study", "first");
  writeCode(lab, "work/libs/flat/flat", "old");
  await onLaptop("uv", "lock");
  const script = "study; cd /; launch study; flat; cd - >/dev/null; uv run python -m study";
  expect(await run("uv.lock", script)).toBe("first 1\nfirst 1\nold 1\nfirst 1\n");

  const { requests } = index;
  writeCode(lab, "work/src/study", "second");
  writeCode(lab, "work/libs/flat/flat", "new");
  writeCode(lab, "work/libs/flat/added", "added");
  expect(await run("uv.lock", `${script}; launch added`)).toBe("second 1\nsecond 1\nnew 1\nsecond 1\nadded 1\n");
  expect([countBuilds(), index.requests]).toEqual([1, requests]);

  writeProject(lab, "work", "study", root(2));
  expect(await run("uv.lock", "study")).toMatch(/lockfile.*needs to be updated/);
  expect(await run("pyproject.toml", "study")).toBe("second 2\n");
});

test("requirements: a private index, a --workdir left untouched, and a `pip install` that no other job sees", async (context) => {
  const { lab, index, run, countBuilds } = await labWithTools(context);
  writeProject(lab, "work", "study");
  writeCode(lab, "work/src/study", "here");
  lab.write("work/requirements.txt", "\ufeff-r more/base.txt\r\n.\r\n");
  lab.write("work/more/base.txt", `--extra-index-url http://ana:\${PASSWORD}@${index.host}/private\ntiny==1.0\n`);
  expect(await run("requirements.txt", "true")).toContain("401");
  await lab.run(["secret", "set", "PASSWORD"], { input: "swordfish" });
  const before = fs.globSync(lab.path("work/**"));
  const flags = ["--workdir", lab.path("work"), "--secret", "PASSWORD", "--env", "PYTHONDONTWRITEBYTECODE=1"];
  const inPlace = (script) => run("requirements.txt", script, ...flags);
  expect(await inPlace("pip install -q tiny==2.0 2>/dev/null; study")).toBe("here 2\n");
  expect(await inPlace("uv pip install -q tiny==2.0; study")).toBe("here 2\n");
  const { stdout: id } = await lab.run(["submit", "--deps", "requirements.txt", ...flags, "sleep", "999"]);
  await lab.until({ id: Number(id) }, "running");
  expect((await lab.run(["exec", id.trim(), "--", "study"])).stdout).toBe("here 1\n");
  expect([countBuilds(), fs.globSync(lab.path("work/**"))]).toEqual([1, before]);
});

test("a project whose build makes code is built for each job", async (context) => {
  const { lab, run, countBuilds } = await labWithTools(context);
  const generate = "open('made.py', 'w').write('print(%s)' % open('source').read())";
  lab.write("work/setup.py", `import setuptools\n${generate}\nsetuptools.setup(name='made', py_modules=['made'])`);
  lab.write("work/requirements.txt", "-e .\n");
  for (const source of ["1", "2"]) {
    lab.write("work/source", source);
    expect(await run("requirements.txt", "cd /; python -m made")).toBe(`${source}\n`);
  }
  expect(countBuilds()).toBe(1);
});

test("environment.yml: its pip section and variables work, and no job changes it for the next", async (context) => {
  const { lab, run, countBuilds } = await labWithTools(context);
  writeProject(lab, "work", "study");
  writeCode(lab, "work/src/study", "first");
  lab.write("work/pip.txt", "tiny==1.0\nlauncher\n");
  const file = `\ufeffname: study\nchannels: [conda-forge]\nvariables: { MODE: fast }
dependencies:\n- python=3.12\n- pip\n- pip:\n  - -r pip.txt\n  - -e .\n`;
  lab.write("work/environment.yml", file.replaceAll("\n", "\r\n"));
  const install = "pip install -q tiny==2.0 2>/dev/null";
  expect(await run("environment.yml", `echo $MODE; study; ${install}; study`)).toBe("fast\nfirst 1\nfirst 2\n");
  writeCode(lab, "work/src/study", "second");
  const [first, prefix] = (await run("environment.yml", "launch study; echo $CONDA_PREFIX")).split("\n");
  expect([first, countBuilds()]).toEqual(["second 1", 1]);
  expect(await run("environment.yml", "uv pip install -q tiny==2.0; echo $CONDA_PREFIX")).toBe(`${prefix}\n`);
  expect(await run("environment.yml", "study")).toBe("second 1\n");
});

test("pixi.lock: its activation and its editable package point at the job's folder", async (context) => {
  const { lab, index, run, onLaptop, countBuilds } = await labWithTools(context);
  writeProject(lab, "work", "study", 'dependencies = ["tiny==1"]');
  lab.write(
    "work/pixi.toml",
    `[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\nconda-pypi-map = {}
    [dependencies]\npython = "3.12.*"\n[pypi-options]\nindex-url = "http://${index.host}/simple"
    [pypi-dependencies]\nstudy = { path = ".", editable = true }
    [activation]\nscripts = ["setup.sh"]\nenv = { DATA = "$PIXI_PROJECT_ROOT/data" }`,
  );
  lab.write("work/setup.sh");
  writeCode(lab, "work/src/study", "");
  await onLaptop("pixi", "lock");
  for (const text of ["first", "second"]) {
    writeCode(lab, "work/src/study", text);
    lab.write("work/setup.sh", `export STAGE=${text}`);
    expect(await run("pixi.lock", 'study; echo $STAGE; test "$DATA" = "$PWD/data"')).toBe(`${text} 1\n${text}\n`);
  }
  expect(countBuilds()).toBe(1);
});
