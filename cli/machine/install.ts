import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { enrol } from "../../agent/agent.ts";
import { isRoot } from "../../agent/machine/account.ts";
import { quote } from "../../agent/process/shell-text.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { configHome } from "../login.ts";
import { type AgentFlags, agentOptionsOf, stateDirOf } from "./agent-options.ts";
import { isOnNetworkDisk } from "./disks.ts";
import { environmentFile, launchdPlist, type Service, systemdJobsUnit, systemdUnit } from "./service-files.ts";

/** What the agent and its jobs need of this shell, since a service starts with nothing. Never the token. */
const CARRIED_VARIABLES =
  /^(PATH|LANG|(HTTPS?|NO|ALL)_PROXY|NODE_EXTRA_CA_CERTS|CF_ACCESS_CLIENT_(ID|SECRET)|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|CONDA_(EXE|ENVS_(PATH|DIRS))|MAMBA_(EXE|ROOT_PREFIX))$/i;
/** A proxy's URL can hold a password. */
const SECRET_VARIABLES = /^CF_ACCESS_|_PROXY$/i;

export interface Installed {
  file: string;
  /** What to run to start it. */
  commands: string[];
}

/** Joins, so that the unit needs no token, and writes a unit that runs `labq agent` with these arguments. */
export async function installAgent(flags: AgentFlags, args: string[], unitDir: string | undefined): Promise<Installed> {
  if (isRoot() && flags.runAs === undefined) {
    throw new SetupError(
      "as root, give --run-as USER or --run-as owner; otherwise anybody who may submit would be root on this machine",
    );
  }
  if (isOnNetworkDisk(stateDirOf(flags))) {
    throw new SetupError(
      `${stateDirOf(flags)} is on a network mount, where a stall would stop every job; give a --state on a local disk`,
    );
  }
  const { state, identity } = await enrol(agentOptionsOf(flags));
  const shared = flags.sharedDir === undefined ? [] : ["--shared-dir", flags.sharedDir];
  const service = {
    name: identity.name.replace(/[^\w.-]/g, "_"),
    // The folders come last and in full, since the service starts elsewhere.
    argv: [
      process.execPath,
      fs.realpathSync(process.argv[1] ?? ""),
      "agent",
      ...args,
      "--state",
      state.path,
      ...shared,
    ],
    env: Object.fromEntries(
      Object.entries(process.env).filter((pair): pair is [string, string] => CARRIED_VARIABLES.test(pair[0])),
    ),
    logFile: path.join(state.path, "agent.log"),
  };
  return process.platform === "darwin"
    ? forLaunchd(service, state.path, unitDir)
    : forSystemd(service, state.path, unitDir);
}

function forSystemd(service: Service, stateDir: string, unitDir: string | undefined): Installed {
  const dir = unitDir ?? (isRoot() ? "/etc/systemd/system" : path.join(configHome(), "systemd", "user"));
  const { open = [], secret } = Object.groupBy(Object.entries(service.env), ([name]) =>
    SECRET_VARIABLES.test(name) ? "secret" : "open",
  );
  const secretsFile = secret && write(stateDir, "agent.env", environmentFile(Object.fromEntries(secret)), 0o600);
  write(dir, `labq-jobs-${service.name}.service`, systemdJobsUnit(service), 0o644);
  const unit = `labq-agent-${service.name}.service`;
  const text = systemdUnit({ ...service, env: Object.fromEntries(open) }, isRoot(), secretsFile);
  const systemctl = isRoot() ? "systemctl" : "systemctl --user";
  return {
    file: write(dir, unit, text, 0o644),
    commands: [
      // Without lingering, systemd ends a user's services, jobs included, at their last logout.
      ...(isRoot() ? [] : ["loginctl enable-linger"]),
      `${systemctl} daemon-reload`,
      `${systemctl} enable --now ${unit}`,
    ],
  };
}

/** A user's `gui` domain exists only while they are logged in at the desktop. Without one the agent is a daemon. */
function forLaunchd(service: Service, stateDir: string, unitDir: string | undefined): Installed {
  const name = `labq.agent.${service.name}.plist`;
  const { uid, username } = os.userInfo();
  if (spawnSync("launchctl", ["print", `gui/${uid}`], { stdio: "ignore" }).status === 0) {
    const dir = unitDir ?? path.join(os.homedir(), "Library", "LaunchAgents");
    const file = write(dir, name, launchdPlist(service), 0o600);
    return { file, commands: [`launchctl bootstrap gui/${uid} ${quote(file)}`] };
  }
  const file = write(unitDir ?? stateDir, name, launchdPlist(service, username), 0o600);
  const installed = `/Library/LaunchDaemons/${name}`;
  return {
    file,
    commands: [`sudo install -m 600 ${quote(file)} ${installed}`, `sudo launchctl bootstrap system ${installed}`],
  };
}

function write(dir: string, name: string, text: string, mode: number): string {
  const file = path.join(dir, name);
  fs.mkdirSync(dir, { recursive: true });
  // A file that is there already would keep its old mode.
  fs.rmSync(file, { force: true });
  fs.writeFileSync(file, text, { mode });
  return file;
}
