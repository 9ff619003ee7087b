// This agent's own labq, for a job to run.

import fs from "node:fs";
import path from "node:path";
import { isInside } from "../../src/node/files.ts";
import { findProgram } from "../process/programs.ts";
import { quote } from "../process/shell-text.ts";
import { makePublicFolder, writeProgram } from "./public-files.ts";

let copy: string[] | undefined;

/** The words that run it. Under `--run-as`, every user may run them once a Slurm job has been prepared. */
export function labqCommand(): string[] {
  return copy ?? [process.execPath, fs.realpathSync(process.argv[1] ?? "")];
}

/** Copies to `dir` whichever of Node and labq other users cannot reach, as under root's home. */
export async function shareLabq(dir: string): Promise<void> {
  let [node = "", bin = ""] = labqCommand();
  if (!isPublic(node)) node = await copyNode(node, path.join(dir, "node"));
  if (!isPublic(bin)) {
    const root = path.join(bin, "..", "..");
    for (const file of fs.globSync(["package.json", "bin/*.js", "dist/cli.js"], { cwd: root }))
      await copyFile(path.join(root, file), path.join(dir, file));
    bin = path.join(dir, path.relative(root, bin));
  }
  copy = [node, bin];
}

/** With the libraries that it has loaded from its own prefix, as conda's build does. */
async function copyNode(node: string, dir: string): Promise<string> {
  const prefix = path.join(node, "..", "..");
  // The report would otherwise look up the name of each socket's peer.
  Object.assign(process.report, { excludeNetwork: true });
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
  const libraries = sharedObjects.map((file) => path.normalize(file)).filter((file) => isInside(prefix, file));
  for (const file of libraries) await copyFile(file, path.join(dir, path.relative(prefix, file)));
  const binary = await copyFile(node, path.join(dir, path.relative(prefix, node)));
  if (libraries.length === 0) return binary;
  // Such a build would look for OpenSSL's config in the old prefix. With -p, bash hands on exported functions unread.
  const starter = path.join(dir, "start");
  const bash = findProgram("bash", "/bin:/usr/bin");
  writeProgram(
    starter,
    `#!${bash ? `${bash} -p` : "/bin/sh"}\nexec ${quote(binary)} --openssl-config=/dev/null "$@"\n`,
  );
  return starter;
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
