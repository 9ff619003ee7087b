import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { readIfExists, removeIfEmpty } from "../files.ts";

/** The agent's own cgroup v2, if it can put jobs in cgroups below it. Nothing escapes one of those. */
export function findWritableCgroup(): string | undefined {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readIfExists("/proc/self/mounts") ?? "")?.[1];
  const own = /^0::(.*)$/m.exec(readIfExists("/proc/self/cgroup") ?? "")?.[1];
  if (mount === undefined || own === undefined) return undefined;
  const probe = path.join(mount, own, `labq-probe-${process.pid}`);
  try {
    fs.mkdirSync(probe);
    const { status } = spawnSync("/bin/sh", ["-c", 'echo 0 >"$1/cgroup.procs"', "sh", probe], { stdio: "ignore" });
    return status === 0 ? path.dirname(probe) : undefined;
  } catch {
    return undefined;
  } finally {
    removeIfEmpty(probe);
  }
}
