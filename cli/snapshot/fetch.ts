// `labq get --code`: a job's snapshot, unpacked beside whatever the folder already holds.
import fs from "node:fs";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import { type Client, pathOf } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { BadArchive, extractArchive } from "../../src/node/archive.ts";
import { sha256Of } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { formatList } from "../../src/protocol/format.ts";
import type { JobView } from "../../src/protocol/job.ts";
import type { JsonOption } from "../parsing/help.ts";
import { plain, print } from "../terminal/output.ts";

/** Writes nothing if any file in the folder differs from the snapshot's. */
export async function getCode(client: Client, job: JobView, options: JsonOption & { to: string }): Promise<void> {
  const { id, spec } = job;
  if (spec.code === undefined) throw new SetupError(`job ${id} was submitted with no code`);
  const to = path.resolve(options.to);
  fs.mkdirSync(to, { recursive: true });
  // Inside the folder, so that files can be renamed into place.
  const scratch = fs.mkdtempSync(path.join(to, ".labq-code-"));
  try {
    const unpacked = await unpackIn(scratch, client, job);
    const { missing, differing } = compare(unpacked, to);
    if (differing.length > 0) {
      const found = `${to} has files that differ from those of job ${id}: ${formatList(differing, 5)}`;
      throw new SetupError(`${found}. Nothing was written; give another folder with --to`);
    }
    for (const name of missing) fs.renameSync(path.join(unpacked, name), path.join(to, name));
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
  print(options, { id, code: spec.code, git: spec.git, to }, () => plain(`the code of job ${id} is in ${to}`));
}

async function unpackIn(scratch: string, client: Client, { id, spec }: JobView): Promise<string> {
  const [archive, unpacked] = [path.join(scratch, "archive"), path.join(scratch, "files")];
  const route = pathOf("readCode", { params: { id } });
  try {
    await client.retrying(() => pipeline(client.download(route), fs.createWriteStream(archive)));
    if ((await sha256Of(archive)) !== spec.code)
      throw new SetupError(`the code of job ${id} arrived with the wrong checksum; run this again`);
    fs.mkdirSync(unpacked);
    await extractArchive(archive, unpacked);
    return unpacked;
  } catch (error) {
    if (hasStatus(error, 404))
      throw new SetupError(`the code of job ${id} has expired; "labq settings" shows how long code is kept`);
    throw error instanceof BadArchive ? new SetupError(`the code of job ${id}: ${error.message}`) : error;
  }
}

/** The paths of `source` that `target` lacks, and those that it has with other contents. Follows no link. */
function compare(source: string, target: string): { missing: string[]; differing: string[] } {
  const [missing, differing]: [string[], string[]] = [[], []];
  const visit = (folder: string) => {
    for (const entry of fs.readdirSync(path.join(source, folder), { withFileTypes: true })) {
      const name = path.join(folder, entry.name);
      const [theirs, ours] = [path.join(source, name), path.join(target, name)];
      const found = fs.lstatSync(ours, { throwIfNoEntry: false });
      if (!found) missing.push(name);
      // A file added to an existing .git could be a hook, which Git would run.
      else if (entry.isDirectory() && found.isDirectory() && entry.name.toLowerCase() !== ".git") visit(name);
      else if (!isSame(theirs, ours, found)) differing.push(name);
    }
  };
  visit("");
  return { missing, differing };
}

function isSame(file: string, other: string, otherStat: fs.Stats): boolean {
  const stat = fs.lstatSync(file);
  if (stat.isSymbolicLink()) return otherStat.isSymbolicLink() && fs.readlinkSync(file) === fs.readlinkSync(other);
  const isAlike = stat.isFile() && otherStat.isFile() && stat.size === otherStat.size;
  return isAlike && fs.readFileSync(file).equals(fs.readFileSync(other));
}
