// The agent's handle on an attempt's step runner, which it starts when the first step comes. The two share only a FIFO,
// through which the agent hands over Relay tickets. So the agent can restart and no step notices.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { hasCode, readIfExists, writeRecord } from "../../src/node/files.ts";
import { pickVariables, type Variables, withOrigin } from "../../src/node/steps/variables.ts";
import { runSystemTool, SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { inheritedBy } from "../prepare/environment.ts";
import { launchIn } from "../prepare/launch.ts";
import type { LaunchContext } from "../prepare/launch-context.ts";
import { writeJobScript } from "../process/job-script.ts";
import { labqCommand } from "../slurm/own-command.ts";

const { O_NONBLOCK, O_RDWR, O_WRONLY } = fs.constants;

/** A job's SIGUSR1 reaches the runner too, and would open Node's debugger to everybody on the machine. */
const NO_DEBUGGER = "--disable-sigusr1";

const RUNNER_COMMAND = "step-runner";
/** The runner reads its tickets from standard input, and its setting from this descriptor. */
export const SETTING_FD = 4;

export interface RunnerSetting {
  url: string;
  env: Variables;
  workDir: string;
  /** Cloudflare Access's variables, for the runner alone. */
  access: Variables;
}

/** It joins the job's processes before it looks for a stop, since any later stop finds it among them. */
const START = `[ -z "$1" ] || echo 0 >"$1/cgroup.procs" || exit
[ ! -e ../stopping ] || { echo "the job is ending" >&2; exit 1; }
. ./job.sh && exec "$@"`;

/** Rejects if the runner cannot be started. */
export async function handToRunner(
  attemptDir: string,
  requireContext: () => LaunchContext,
  url: string,
  ticket: string,
): Promise<void> {
  const dir = path.join(attemptDir, "steps");
  const fifo = path.join(dir, "tickets");
  if (tryToHand(fifo, ticket)) return;
  const context = requireContext();
  if (context.container) throw new Error("steps do not run in a job that has an image; use labq exec");
  fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  // It fails if an earlier runner, or another step of this moment, has made it.
  await runSystemTool(["mkfifo", "-m", "600", fifo]).catch((error) => fs.existsSync(fifo) || Promise.reject(error));
  if (tryToHand(fifo, ticket)) return;
  const exited = once(startRunner(dir, fifo, context, url, ticket), "exit");
  if ((await exited)[0] === 0) return;
  const lines = (readIfExists(path.join(dir, "log")) ?? "").trim().split("\n");
  throw new Error(
    `its step runner failed: ${(lines.find((line) => /error/i.test(line)) ?? lines.at(-1))?.slice(0, 500)}`,
  );
}

/** False if no runner has the FIFO open. */
function tryToHand(fifo: string, ticket: string): boolean {
  let fd: number | undefined;
  try {
    fd = fs.openSync(fifo, O_WRONLY | O_NONBLOCK);
    fs.writeSync(fd, `${ticket}\n`);
  } catch (error) {
    if (hasCode(error, "ENXIO") || hasCode(error, "ENOENT")) return false;
    // A busy runner has let the FIFO fill up. The client will ask again.
    if (!hasCode(error, "EAGAIN")) throw error;
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
  return true;
}

function startRunner(dir: string, fifo: string, context: LaunchContext, url: string, ticket: string) {
  const { account, workDir, env, cgroup } = context;
  const { LABQ_RUN = "" } = env;
  // Another account must not learn the agent's credentials.
  const access = pickVariables(process.env, (name) => !account && name.startsWith("CF_ACCESS_CLIENT_"));
  const setting: RunnerSetting = { url, env: withOrigin(env, workDir), workDir, access };
  writeRecord(path.join(dir, "setting.json"), setting);
  // The agent's variables, and not the job's, say how Node runs and how the Relay is reached.
  const own = { account, workDir, cgroup, env: { ...inheritedBy(account), LABQ_RUN } };
  writeJobScript(
    dir,
    launchIn(own, [...labqCommand().toSpliced(1, 0, NO_DEBUGGER), RUNNER_COMMAND], { input: "pipe" }),
  );
  const tickets = fs.openSync(fifo, O_RDWR);
  const log = fs.openSync(path.join(dir, "log"), "w");
  const settingFd = fs.openSync(path.join(dir, "setting.json"), "r");
  try {
    fs.writeSync(tickets, `${ticket}\n`);
    const runner = spawn("/bin/sh", ["-c", START, "sh", cgroup ?? ""], {
      ...{ cwd: dir, env: { PATH: SYSTEM_PATH, LABQ_RUN }, detached: true },
      stdio: [tickets, log, log, "ignore", settingFd],
    });
    runner.unref();
    return runner;
  } finally {
    for (const fd of [tickets, log, settingFd]) fs.closeSync(fd);
  }
}
