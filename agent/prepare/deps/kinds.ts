// One row for each kind of `deps` file: what it pulls in, and how its tool builds it.

import path from "node:path";
import type { DepsKind } from "../../../src/protocol/deps.ts";
import { type Contents, within } from "./contents.ts";
import { followCondaFile, followPixiManifest, followRequirements, followUvSettings } from "./references.ts";

/** The scripts run in a copy of the job's folder. $tool is the program, $file the file, and $dir the file's folder. */
export interface Kind {
  follow(contents: Contents, file: string): Promise<void>;
  /** Makes the environment at $prefix. */
  build: string;
  /** For a tool that chooses the place itself: where it puts the environment, from $dir. */
  prefix?: string;
  /** Prints shell text that activates more than the environment's own packages do. */
  printActivation?: string;
}

const SYNC = 'UV_PROJECT_ENVIRONMENT=$prefix "$tool" sync --directory "$dir"';

export const KINDS: Record<DepsKind, Kind> = {
  uvLock: { follow: followUvProject, build: `${SYNC} --locked --all-packages` },
  pyproject: { follow: followUvProject, build: SYNC },
  requirements: {
    async follow(contents, file) {
      await followRequirements(contents, file, ".");
      await followUvSettings(contents, path.dirname(file));
    },
    build: `"$tool" venv --quiet --directory "$dir" "$prefix"
      "$tool" pip install --python "$prefix" --requirement "./$file"`,
  },
  condaFile: {
    follow: followCondaFile,
    // An older pip would install an editable project in a way that cannot be moved to the job's folder.
    build: `CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true CONDA_REGISTER_ENVS=false PIP_USE_PEP517=1 \\
      "$tool" env create --prefix "$prefix" --file "$PWD/$file"`,
  },
  pixiLock: {
    follow: (contents, file) => contents.require(file).then(() => followPixiManifest(contents, path.dirname(file))),
    prefix: ".pixi/envs/default",
    build: `cd "$dir"; mkdir -p .pixi
      "$tool" config set --local detached-environments false 2>/dev/null
      "$tool" install --locked`,
    printActivation: `cd "$dir"
      "$tool" shell-hook --shell bash --frozen --change-ps1 false |
        sed -E -e 1d -e '/^export (CONDA_|PIXI_(EXE|IN_SHELL|PROMPT)=)/d' -e '\\,/etc/conda/activate.d/,d' \\
          -e '/^(# shellcheck|pixi\\(\\))/,$d'`,
  },
};

async function followUvProject(contents: Contents, file: string): Promise<void> {
  const dir = path.dirname(file);
  await followUvSettings(contents, dir);
  for (const needed of [file, within(dir, "pyproject.toml")]) await contents.require(needed);
}
