// How to run a command as a part of an attempt, given its launch context.

import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { dropPrivilegesTo } from "../machine/account.ts";
import type { Launch } from "../process/job-script.ts";
import { findProgram } from "../process/programs.ts";
import { contain } from "./container.ts";
import { inheritedBy } from "./environment.ts";
import type { LaunchContext } from "./launch-context.ts";

/** A visit joins the container that the job's own command has started. */
export function launchIn(
  { account, workDir, env, umask, container }: LaunchContext,
  argv: string[],
  { input, files, isVisit = false }: Pick<Launch, "input" | "files"> & { isVisit?: boolean } = {},
): Launch {
  const launch = { argv, workDir, env, umask, input, files, dropPrivileges: account && dropPrivilegesTo(account) };
  return container ? contain(container, launch, inheritedBy(account), isVisit) : launch;
}

export function commandOf({ command }: Pick<JobSpec, "command">, context: LaunchContext): string[] {
  return typeof command === "string" ? [...shellFor(context), "-c", command] : command;
}

/** Debian's /bin/sh drops exported bash functions, such as `module`. With the option, bash's `echo` is like that shell's. */
function shellFor({ env, container }: LaunchContext): string[] {
  const hasFunctions = !container && Object.keys(env).some((name) => name.startsWith("BASH_FUNC_"));
  const bash = hasFunctions ? findProgram("bash", "/bin:/usr/bin") : undefined;
  return bash ? [bash, "-O", "xpg_echo"] : ["/bin/sh"];
}
