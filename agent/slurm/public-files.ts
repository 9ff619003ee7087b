// Files of the agent's that every user may use, whatever the agent's umask.

import fs from "node:fs";
import path from "node:path";

export function makePublicFolder(dir: string): void {
  if (fs.existsSync(dir)) return;
  makePublicFolder(path.dirname(dir));
  fs.mkdirSync(dir);
  fs.chmodSync(dir, 0o755);
}

/** Through a rename, since a job may be running the old one. */
export function writeProgram(file: string, text: string): void {
  makePublicFolder(path.dirname(file));
  fs.writeFileSync(`${file}.new`, text);
  fs.chmodSync(`${file}.new`, 0o755);
  fs.renameSync(`${file}.new`, file);
}
