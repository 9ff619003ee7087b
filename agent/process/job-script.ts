// job.sh, which a shell reads to become a part of a job.

import path from "node:path";
import { writeWhole } from "../../src/node/files.ts";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { findProgram } from "./programs.ts";
import { assignments, isExportable, quote, words } from "./shell-text.ts";

export const SETSID = findProgram("setsid", SYSTEM_PATH);

/** How to run a command. */
export interface Launch {
  argv: string[];
  workDir: string;
  /** All of it: nothing is inherited. */
  env: Record<string, string>;
  /** Absent for a command that reads nothing and writes to the log. A terminal comes with a session of its own. */
  input?: "pipe" | "terminal";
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
    ...(input ? [] : ["chmod a+w /proc/self/fd/1"]),
    `export ${assignments({ LABQ_RUN: env.LABQ_RUN ?? "" })}`,
    `exec 3<${quote(path.join(dir, "enter.sh"))}`,
  ];
  const asUser = [...dropPrivileges, "/bin/sh", "-c", 'eval "$(cat <&3)" || exit 126; exec "$@" 3<&-'];
  writeWhole(path.join(dir, "job.sh"), `${handOver.join("; ")} && set -- ${words(asUser)}\n`);
}

/**
 * Enters the job's folder and environment, and leaves the command in "$@". Values are in this file and not in
 * arguments, which anybody on the machine can read. Only variables that no shell can export go through `env`.
 */
export function enterScriptOf({ argv, workDir, env, input }: Launch): string {
  const others = Object.entries(env).filter(([name]) => !isExportable(name));
  const command = [
    ...(others.length > 0 ? ["/usr/bin/env", "--", ...others.map((pair) => pair.join("="))] : []),
    ...(SETSID && input !== "terminal" ? [SETSID, "--"] : []),
    ...argv,
  ];
  return `cd ${quote(workDir)} && export ${assignments(env)} && set -- ${words(command)}\n`;
}
