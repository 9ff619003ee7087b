import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { condaEnvironment } from "../support/conda.ts";
import { startLab } from "../support/lab.ts";

/** What names conda's own program, which labq does not need, and what each shell sets for itself. */
const IGNORED = /^(CONDA_(EXE|PYTHON_EXE)|_CE_\w+|_CONDA_\w+|PS1|SHLVL|_|OLDPWD|TMPDIR|LABQ_\w+|BASH_FUNC_\S+)$/;

/** conda adds a folder of its own, and tidies the others' spelling. */
const foldersIn = (searchPath) =>
  searchPath
    .replace(/[^:]*condabin:/, "")
    .split(":")
    .map((folder) => path.resolve(folder));

function parse(text) {
  const pairs = text.split("\0").map((pair) => [pair.split("=")[0], pair.slice(pair.indexOf("=") + 1)]);
  const kept = pairs.filter(([name]) => name && !IGNORED.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, name === "PATH" ? foldersIn(value) : value]));
}

test("--conda sets what the real `conda activate` sets", async (context) => {
  const base = condaEnvironment("conda");
  const lab = await startLab(context);
  const prefix = lab.path("envs/study");
  const conda = async (...args) => expect(await lab.start(`${base}/bin/conda`, args).done).toMatchObject({ code: 0 });
  await conda("create", "--yes", "--offline", "--prefix", prefix);
  await conda("env", "config", "vars", "set", "-p", prefix, "KEPT=a b", "REMOVED=1", "BOTH=state", "lower=1");
  await conda("env", "config", "vars", "unset", "-p", prefix, "REMOVED");
  lab.write("envs/study/etc/conda/env_vars.d/package.json", JSON.stringify({ BOTH: "package", ONLY: "package" }));
  lab.write(
    "envs/study/etc/conda/activate.d/a.sh",
    'export SEEN="$KEPT $CONDA_PREFIX" PATH=/opt/tool:$PATH; unset DROPPED',
  );
  await lab.addAgent("cpu", { env: { DROPPED: "1" } });

  const workdir = lab.dir;
  const activate = `eval "$(${base}/bin/conda shell.bash hook | grep -v '^conda activate')"; conda activate ${prefix}`;
  await lab.until(await lab.submit({ workdir, command: ["bash", "-c", `${activate}; env -0 > real`] }), "succeeded");
  await lab.until(await lab.submit({ workdir, conda: prefix, command: ["bash", "-c", "env -0 > ours"] }), "succeeded");
  const [real, ours] = ["real", "ours"].map((name) => parse(fs.readFileSync(lab.path(name), "utf8")));
  expect(real).toMatchObject({ SEEN: `a b ${prefix}`, ONLY: "package" });
  expect(ours).toEqual(real);
});
