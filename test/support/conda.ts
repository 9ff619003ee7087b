import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

/** A conda-forge environment with these packages, made once for each user. Returns its prefix. */
export function condaEnvironment(...packages) {
  const name = createHash("sha256").update(packages.join(" ")).digest("hex").slice(0, 10);
  const prefix = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq", `test-${name}`);
  const stamp = path.join(prefix, ".complete");
  if (!fs.existsSync(stamp)) {
    fs.rmSync(prefix, { recursive: true, force: true });
    const args = ["create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages];
    execFileSync("micromamba", args, { stdio: ["ignore", "ignore", "inherit"] });
    fs.writeFileSync(stamp, "");
  }
  return prefix;
}
