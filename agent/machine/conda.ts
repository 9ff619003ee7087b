// Finds a conda environment without running conda, which takes a second to start and is not on a service's PATH.

import path from "node:path";
import { exists, lookUp, readHead } from "../paths/lookup.ts";
import { findTool } from "../process/programs.ts";
import type { CommonUser } from "./account.ts";

const REGISTER_BYTES_MAX = 1024 * 1024;
export const USUAL_ROOTS = [
  "miniforge3",
  "miniconda3",
  "anaconda3",
  "mambaforge",
  "micromamba",
  ".local/share/mamba",
  ".conda",
];

/** By absolute path, or by name among the machine's and those in the user's home. Resolves with its prefix. */
export async function findCondaEnvironment(which: string, user: CommonUser): Promise<string | undefined> {
  if (path.isAbsolute(which)) return (await exists(path.join(which, "conda-meta"), user.account)) ? which : undefined;
  for await (const prefix of prefixesNamed(which, user, process.env)) {
    // `exists` takes a folder that NFS hides from root as present, so it would accept the first guess for any name.
    if ((await lookUp(path.resolve(prefix, "conda-meta"), user.account)).kind === "folder") return prefix;
  }
  return undefined;
}

async function* prefixesNamed(
  name: string,
  { account, home }: CommonUser,
  env: NodeJS.ProcessEnv,
): AsyncGenerator<string> {
  const conda = env.CONDA_EXE ?? (await findTool("conda"));
  const roots = [
    env.MAMBA_ROOT_PREFIX,
    conda && path.resolve(conda, "../.."),
    ...USUAL_ROOTS.map((root) => home && path.join(home, root)),
    "/opt/conda",
  ];
  const known = roots.filter((root): root is string => Boolean(root));
  if (name === "base") return yield* known;
  const folders = [
    ...`${env.CONDA_ENVS_PATH ?? ""}:${env.CONDA_ENVS_DIRS ?? ""}`.split(":").filter(Boolean),
    ...known.map((root) => path.join(root, "envs")),
  ];
  const isNamed = (prefix: string) => path.basename(prefix) === name;
  yield* folders.map((folder) => path.join(folder, name)).filter(isNamed);
  if (!home) return;
  const register = await readHead(path.join(home, ".conda", "environments.txt"), REGISTER_BYTES_MAX, account);
  yield* register.split(/\r?\n/).filter(isNamed);
}
