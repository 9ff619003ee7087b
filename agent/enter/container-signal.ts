import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { launchIn } from "../prepare/launch.ts";
import type { LaunchContext } from "../prepare/launch-context.ts";

const PATIENCE_MS = 10_000;

/** Signals the group of the process that has the marker $1 and came from outside, so that its parent is 0. */
const SCRIPT = `cd /proc; for pid in [0-9]*; do
  grep -q '^PPid:.0$' "$pid/status" && tr '\\0' '\\n' <"$pid/environ" | grep -qxF "LABQ_RUN=$1" || continue
  kill "-$2" "-$pid" || kill "-$2" "$pid"
done`;

/** `docker exec` passes no signal on, so a second one sends it from inside. Returns false where that cannot be done. */
export async function signalInContainer(context: LaunchContext, marker: string, signal: string): Promise<boolean> {
  if (!context.container || context.container.runtime.name === "apptainer") return false;
  const command = ["/bin/sh", "-c", SCRIPT, "sh", marker, signal];
  const { dropPrivileges = [], argv, env } = launchIn({ ...context, env: {} }, command, { isVisit: true });
  const [file = "", ...args] = [...dropPrivileges, ...argv];
  return promisify(execFile)(file, args, { env, cwd: "/", timeout: PATIENCE_MS }).then(
    () => true,
    () => false,
  );
}
