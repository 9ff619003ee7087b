// Does what `conda activate` does, without running conda. The environment's files are a user's,
// so they are read and run as the job's user.

import path from "node:path";
import * as z from "zod";
import { assignments, quote } from "../process/shell-text.ts";
import type { Variables } from "./environment.ts";
import { runTool, ToolFailure, type ToolRun } from "./tool.ts";

const UNSET_MARKER = "***unset***";
/** What the shell that runs the scripts sets for itself. */
const SHELL_LEFTOVERS = /^(_|PWD|OLDPWD|SHLVL)$/;
const variables = z.record(z.string(), z.unknown());

export interface Activation extends Pick<ToolRun, "account" | "signal"> {
  prefix: string;
  workDir: string;
  /** The agent's own variables, which are safe to set before privileges are dropped. */
  inherited: Variables;
  /** All of the job's variables so far. */
  env: Variables;
  /** Shell text to run after the environment's own scripts. */
  script?: string;
}

/** Resolves with the job's whole environment after activation. */
export async function activate(activation: Activation): Promise<Variables> {
  const { prefix, workDir, inherited, env } = activation;
  const { configured, isBase } = await readEnvironment(activation);
  const level = Number(env.CONDA_SHLVL) || 0;
  const active = level > 0 ? env.CONDA_PREFIX : undefined;
  const name = isBase ? "base" : path.basename(path.dirname(prefix)) === "envs" ? path.basename(prefix) : prefix;
  const activated = {
    ...configured,
    CONDA_PREFIX: prefix,
    CONDA_DEFAULT_ENV: name,
    CONDA_PROMPT_MODIFIER: `(${name}) `,
    ...(active !== prefix && { CONDA_SHLVL: `${level + 1}` }),
    ...(active !== undefined && active !== prefix && { [`CONDA_PREFIX_${level}`]: active }),
  };
  const oldBin = active === undefined ? "" : path.join(active, "bin");
  // One function, so that bash has read all of this before a script can read its standard input or run `set --`.
  const script = `labq_activate() {
    export ${assignments(env)}
    cd ${quote(workDir)} || exit
    ${active === undefined ? "" : `labq_scripts=(${quote(active)}/etc/conda/deactivate.d/*.sh)`}
    for ((labq_at = \${#labq_scripts[@]} - 1; labq_at >= 0; labq_at--)); do labq_source "\${labq_scripts[labq_at]}"; done
    labq_path=:$PATH: labq_old=${quote(`:${oldBin}:`)}
    labq_path=\${labq_path/"$labq_old"/:}
    export ${assignments(activated)} PATH=${quote(path.join(prefix, "bin"))}\${labq_path%:}
    for labq_script in ${quote(prefix)}/etc/conda/activate.d/*.sh; do labq_source "$labq_script"; done
    ${activation.script ?? ""}
  }
  labq_source() { [ ! -f "$1" ] || { labq_file=$1; set --; . "$labq_file"; }; }
  labq_activate </dev/null >&2; exec /usr/bin/env -0`;
  const { stdout, output } = await runTool({ ...activation, env: inherited, argv: ["bash"], input: script });
  if (stdout === "") throw new ToolFailure(`activating the conda environment ${prefix}`, output);
  const pairs = stdout
    .split("\0")
    .filter(Boolean)
    .map((pair): [string, string] => [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)]);
  return Object.fromEntries(pairs.filter(([variable]) => !SHELL_LEFTOVERS.test(variable)));
}

/** The variables that its packages and `conda env config vars` set, and whether it is conda's own installation. */
async function readEnvironment(activation: Activation): Promise<{ configured: Variables; isBase: boolean }> {
  const { prefix } = activation;
  const script = `cd "$1" || exit
    [ ! -d condabin ] || printf base; printf '\\0'
    for file in etc/conda/env_vars.d/* conda-meta/state; do [ ! -f "$file" ] || { printf '%s\\0' "$file"; cat "$file"; printf '\\0'; }; done`;
  const argv = ["/bin/sh", "-c", script, "sh", prefix];
  const { isOk, stdout, output } = await runTool({ ...activation, env: { PATH: "/usr/bin:/bin" }, argv });
  if (!isOk) throw new ToolFailure(`reading the conda environment ${prefix}`, output);
  const [base, ...files] = stdout.split("\0");
  const merged = new Map<string, unknown>();
  for (let at = 0; at + 1 < files.length; at += 2) {
    const found = parseVariables(path.join(prefix, files[at] ?? ""), files[at + 1] ?? "");
    for (const [variable, value] of Object.entries(found)) merged.set(variable.toUpperCase(), value);
  }
  const kept = [...merged].filter(([variable, value]) => value !== UNSET_MARKER && variable !== "PATH");
  return {
    configured: Object.fromEntries(kept.map(([variable, value]) => [variable, `${value}`])),
    isBase: base !== "",
  };
}

function parseVariables(file: string, text: string): Record<string, unknown> {
  try {
    const parsed = variables.parse(JSON.parse(text.trim() || "{}"));
    return file.endsWith("/conda-meta/state") ? variables.parse(parsed.env_vars ?? {}) : parsed;
  } catch {
    throw new Error(`${file} is not a JSON object of variables`);
  }
}

/** Puts back what labq and the job assigned. A search path that activation has only added to is left so. */
export function withAssigned(activated: Variables, assigned: Variables): Variables {
  const isExtended = ([name, value]: [string, string]) =>
    name === "PATH" || (name.endsWith("PATH") && `:${activated[name]}:`.includes(`:${value}:`));
  return { ...activated, ...Object.fromEntries(Object.entries(assigned).filter((pair) => !isExtended(pair))) };
}
