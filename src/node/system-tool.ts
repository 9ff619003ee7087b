import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** The local disk first, since the rest of PATH may name a dead mount. NixOS has its tools only there. */
export const SYSTEM_PATH = `/usr/bin:/bin:${process.env.PATH}`;

/** Resolves with what the tool printed. It goes through `env`, because Node waits while its own child searches PATH. */
export async function runSystemTool(argv: string[], timeoutMs?: number): Promise<string> {
  const env = { ...process.env, PATH: SYSTEM_PATH };
  const { stdout } = await promisify(execFile)("/usr/bin/env", argv, {
    env,
    timeout: timeoutMs,
    killSignal: "SIGKILL",
  });
  return stdout;
}
