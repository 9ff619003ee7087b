import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

/** A folder that goes when the test ends, with helpers for the files in it. */
export class Scratch {
  dir = fs.mkdtempSync(path.join(fs.realpathSync(os.tmpdir()), "labq-test-"));

  path = (name) => path.join(this.dir, name);
  exists = (name) => fs.existsSync(this.path(name));
  lines = (name) => (this.exists(name) ? fs.readFileSync(this.path(name), "utf8").split("\n").filter(Boolean) : []);

  write(name, content = "", mode = 0o644) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(`${name}.new`), content, { mode });
    fs.renameSync(this.path(`${name}.new`), this.path(name));
    return this.path(name);
  }

  /** Shell text that waits until the file is written, or the folder is gone. */
  gate = (name = "gate") => `while [ -d ${this.dir} ] && [ ! -e ${this.path(name)} ]; do sleep 0.05; done`;
  open = (name = "gate") => this.write(name);

  /** Jobs outlive their agents, so this also ends the processes that work in the folder. */
  remove() {
    for (const pid of fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      try {
        if (fs.readlinkSync(`/proc/${pid}/cwd`).startsWith(this.dir)) process.kill(Number(pid), "SIGKILL");
      } catch {
        // It has ended.
      }
    }
    // An agent's copies of datasets are read-only, which stops any user but root.
    if (process.getuid() !== 0) spawnSync("chmod", ["-R", "u+rwX", this.dir]);
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 10 });
  }
}

export function scratchFor({ onTestFinished }) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.remove());
  return scratch;
}

export function isAlive(pid) {
  try {
    return !/^State:\s+Z/m.test(fs.readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch {
    return false;
  }
}

/** Resolves with the probe's first truthy answer. */
export async function eventually(what, probe, timeoutMs = 60_000) {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; ) {
    const answer = await probe();
    if (answer) return answer;
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
  throw new Error(`timed out waiting for ${typeof what === "function" ? what() : what}`);
}
