// job.sh, which a shell reads to become a part of a job.

import { spawnSync } from "node:child_process";
import path from "node:path";
import { writeWhole } from "../../src/node/files.ts";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { findProgram } from "./programs.ts";
import { assignments, isExportable, quote, words } from "./shell-text.ts";

export const SETSID = findProgram("setsid", SYSTEM_PATH);
const ENV = "/usr/bin/env";
let hasSplittingEnv: boolean | undefined;

/** The command's output is appended to these files, as its user, and goes to the log as well. */
export interface StreamFiles {
  stdin?: string;
  stdout?: string;
  stderr?: string;
  /** Starts the line that `stderr` gets when the job is stopped. The time follows. */
  stopNotice: string;
}

/** How to run a command. */
export interface Launch {
  argv: string[];
  workDir: string;
  /** All of it: nothing is inherited. */
  env: Record<string, string>;
  /** Absent for a command that reads nothing and writes to the log. A terminal comes with a session of its own. */
  input?: "pipe" | "terminal";
  files?: StreamFiles;
  /** In octal. */
  umask?: string;
  /** Makes the job another user's. It runs before any of the job's variables are set, since some make programs load code. */
  dropPrivileges?: string[];
  /** Shell text that prints the state of the job's container as a line of JSON, removes it, and prints `removed`. */
  removeContainer?: string;
}

export function writeJobScript(dir: string, launch: Launch): void {
  const { env, input, dropPrivileges } = launch;
  writeWhole(path.join(dir, dropPrivileges ? "enter.sh" : "job.sh"), enterScriptOf(launch));
  if (!dropPrivileges) return;
  // The job's user can open neither enter.sh nor the pipe of the log, so both are handed over open.
  const handOver = [
    ...(input ? [] : ["chmod a+w /proc/self/fd/1 /proc/self/fd/2"]),
    `export ${assignments({ LABQ_RUN: env.LABQ_RUN ?? "" })}`,
    `exec 3<${quote(path.join(dir, "enter.sh"))}`,
  ];
  const asUser = [...dropPrivileges, "/bin/sh", "-c", 'eval "$(cat <&3)" || exit 126; exec "$@" 3<&-'];
  writeWhole(path.join(dir, "job.sh"), `${handOver.join("; ")} && set -- ${words(asUser)}\n`);
}

/** Enters the job's folder and environment, and leaves the command in "$@". */
export function enterScriptOf({ argv, workDir, env, input, files, umask }: Launch): string {
  const { carriers, prefix } = handOverUnexportable(env);
  const command = [...prefix, ...(SETSID && input !== "terminal" ? [SETSID, "--"] : []), ...argv];
  const steps = [
    ...(umask ? [`umask ${umask}`] : []),
    `cd ${quote(workDir)}`,
    ...(files?.stdin ? [`exec <${quote(files.stdin)}`] : []),
    `export ${assignments({ ...env, ...carriers })}`,
    `set -- ${words(command)}`,
  ];
  return `${steps.join(" && ")}\n`;
}

/**
 * Variables that no shell can export, such as bash's functions, go through `env`. Anybody on the machine can read its
 * arguments, so they name other variables that carry the values. BusyBox's `env` cannot do that.
 */
function handOverUnexportable(env: Launch["env"]): { carriers: Launch["env"]; prefix: string[] } {
  const others = Object.entries(env).filter(([name]) => !isExportable(name));
  if (others.length === 0) return { carriers: {}, prefix: [] };
  if (!canHideVariables()) return { carriers: {}, prefix: [ENV, "--", ...others.map((pair) => pair.join("="))] };
  const carrierOf = (index: number) => `_LABQ_${index}`;
  const unsets = others.map((_, index) => `-u ${carrierOf(index)}`);
  const sets = others.map(([name], index) => `'${name.replace(/['\\]/g, "\\$&")}='"\${${carrierOf(index)}}"`);
  return {
    carriers: Object.fromEntries(others.map(([, value], index) => [carrierOf(index), value])),
    prefix: [ENV, "-S", [...unsets, "--", ...sets].join(" ")],
  };
}

export function canHideVariables(): boolean {
  hasSplittingEnv ??= spawnSync(ENV, ["-S", "-i"], { stdio: "ignore" }).status === 0;
  return hasSplittingEnv;
}
