import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

/** A conda-forge environment with these packages, made once for each user. Returns its prefix. */
export function condaEnvironment(...packages) {
  const name = createHash("sha256").update(packages.join(" ")).digest("hex").slice(0, 10);
  const prefix = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq", `test-${name}`);
  if (fs.existsSync(path.join(prefix, ".complete"))) return prefix;
  fs.mkdirSync(path.dirname(prefix), { recursive: true });
  // Test files run at once, so the first makes the environment and the others wait for the lock.
  const script = `prefix=$1; shift
    [ -e "$prefix/.complete" ] && exit
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" && touch "$prefix/.complete"`;
  execFileSync("flock", [`${prefix}.lock`, "sh", "-c", script, "sh", prefix, ...packages], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  return prefix;
}

/** JupyterLab, and the tools that check the Python client. */
export function jupyterEnvironment() {
  return condaEnvironment("python=3.12", "jupyterlab", "nbconvert", "ipykernel", "ruff", "mypy", "pip");
}

/** The oldest Python that the client supports, with what its tests need. */
export function oldestPythonEnvironment() {
  return condaEnvironment("python=3.9", "pytest", "cloudpickle");
}

/** Programs that call Slurm's commands. They bring cloudpickle. */
export function slurmClientsEnvironment() {
  return condaEnvironment("python=3.12", "submitit", "dask-jobqueue", "pysqa");
}

/** The tools that `--deps` drives, and a Python for them. */
export function depsEnvironment() {
  return condaEnvironment("uv", "pixi", "python=3.12", "setuptools");
}

/** The libraries that draw most progress bars. */
export function progressBarsEnvironment() {
  return condaEnvironment("python=3.12", "tqdm", "rich");
}
