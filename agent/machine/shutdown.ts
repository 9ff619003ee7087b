import { execFile } from "node:child_process";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { ownCgroup } from "../process/cgroup.ts";

/**
 * Whether systemd is stopping the agent because the machine, or the user's own systemd, is going down.
 * A restart or an upgrade of the agent is not a shutdown, and leaves its jobs running.
 */
export async function isShuttingDown(): Promise<boolean> {
  const cgroup = ownCgroup() ?? "";
  if (!cgroup.endsWith(".service")) return false;
  const managers = cgroup.includes("/user@") ? ["--system", "--user"] : ["--system"];
  return (await Promise.all(managers.map(isStopping))).includes(true);
}

function isStopping(manager: string): Promise<boolean> {
  // The exit code is not zero for any state but "running".
  const options = { timeout: 5000, env: { ...process.env, PATH: SYSTEM_PATH } };
  return new Promise((resolve) =>
    execFile("systemctl", [manager, "is-system-running"], options, (_, stdout) =>
      resolve(stdout.trim() === "stopping"),
    ),
  );
}
