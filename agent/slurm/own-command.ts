// This agent's own labq, for a job to run.

import fs from "node:fs";
import path from "node:path";

let copy: string[] | undefined;

/** The words that run it. Under `--run-as`, every user may run them once a Slurm job has been prepared. */
export function labqCommand(): string[] {
  return copy ?? [process.execPath, fs.realpathSync(process.argv[1] ?? "")];
}

/** Copies to `dir` whichever of Node and labq other users cannot reach, as under root's home. */
export async function shareLabq(dir: string): Promise<void> {
  let [node = "", bin = ""] = labqCommand();
  if (!isPublic(node)) node = await copyFile(node, path.join(dir, "node"));
  if (!isPublic(bin)) {
    const root = path.join(bin, "..", "..");
    // Nothing is removed, since an srun that an earlier agent's job started may yet load its own chunks.
    for (const file of fs.globSync(["package.json", "bin/*.js", "dist/cli.js", "dist/chunks/*.js"], { cwd: root }))
      await copyFile(path.join(root, file), path.join(dir, file));
    bin = path.join(dir, path.relative(root, bin));
  }
  copy = [node, bin];
}

function isPublic(file: string): boolean {
  for (let dir = path.dirname(file); dir !== "/"; dir = path.dirname(dir))
    if (!(fs.statSync(dir).mode & 0o001)) return false;
  return (fs.statSync(file).mode & 0o004) !== 0;
}

async function copyFile(source: string, target: string): Promise<string> {
  const { size, mtime } = fs.statSync(source);
  const present = fs.statSync(target, { throwIfNoEntry: false });
  if (present?.size === size && present.mtime.getTime() === mtime.getTime()) return target;
  makePublicFolder(path.dirname(target));
  await fs.promises.copyFile(source, `${target}.new`, fs.constants.COPYFILE_FICLONE);
  fs.chmodSync(`${target}.new`, 0o755);
  fs.utimesSync(`${target}.new`, mtime, mtime);
  fs.renameSync(`${target}.new`, target);
  return target;
}

/** Whatever the agent's umask. */
export function makePublicFolder(dir: string): void {
  if (fs.existsSync(dir)) return;
  makePublicFolder(path.dirname(dir));
  fs.mkdirSync(dir);
  fs.chmodSync(dir, 0o755);
}
