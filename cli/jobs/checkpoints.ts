// Downloads a job's checkpoints from the workers that have them.

import fs from "node:fs";
import path from "node:path";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { removeIfEmpty, sha256Of } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import type { VisitPlan } from "../../src/node/visit.ts";
import { NO_CHECKPOINTS } from "../../src/protocol/checkpoints.ts";
import type { JobView } from "../../src/protocol/job.ts";
import { receiveArchive, requireSuccess } from "../enter/copy.ts";
import type { JsonOption } from "../parsing/help.ts";
import { plain, print } from "../terminal/output.ts";

/** Nothing under `to` changes until every rank's files have arrived. */
export async function getCheckpoints(
  client: Client,
  { id, spec }: JobView,
  options: JsonOption & { to: string },
): Promise<void> {
  const to = path.resolve(options.to);
  fs.mkdirSync(to, { recursive: true });
  const staging = fs.mkdtempSync(path.join(to, ".labq-checkpoints-"));
  const ranks: number[] = [];
  try {
    for (let rank = 0; rank < spec.nodes; rank++) if (await downloadRank(client, id, rank, staging)) ranks.push(rank);
    const [first, ...others] = ranks;
    if (first === undefined)
      throw new SetupError(
        `job ${id} has no checkpoints: it saved none in LABQ_CHECKPOINT_DIR, or they have been deleted`,
      );
    const merged = path.join(staging, `rank-${first}`);
    for (const rank of others) {
      const own = path.join(staging, `rank-${rank}`);
      await merge(own, merged, dropIfSame);
      if (!removeIfEmpty(own)) await merge(own, path.join(merged, `rank-${rank}`), fs.promises.rename);
    }
    await merge(merged, to, fs.promises.rename);
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
  }
  print(options, { id, ranks, to }, () => plain(`downloaded the checkpoints of job ${id} to ${to}`));
}

/** Resolves with false for a rank that has none. */
async function downloadRank(client: Client, id: number, rank: number, dir: string): Promise<boolean> {
  const connect: VisitPlan["connect"] = (resume, listener) =>
    client.connect("readCheckpoints", { params: { id }, query: { rank, resume: `${resume}` } }, listener);
  try {
    const code = await receiveArchive(client, { jobId: id, rank, request: {}, connect }, { dir, name: `rank-${rank}` });
    if (code === NO_CHECKPOINTS) return false;
    requireSuccess(code);
    return true;
  } catch (error) {
    if (hasStatus(error, 404) && error.code === "no_checkpoints") return false;
    throw error;
  }
}

/** Moves a folder's contents into another folder, and follows no link. Paths are bytes, since a name need not be UTF-8. */
async function merge(
  from: string | Buffer,
  to: string | Buffer,
  onClash: (from: Buffer, to: Buffer) => Promise<void>,
): Promise<void> {
  fs.mkdirSync(to, { recursive: true });
  for (const name of fs.readdirSync(from, "buffer")) {
    const within = (dir: string | Buffer) => Buffer.concat([Buffer.from(dir), Buffer.from("/"), name]);
    const [source, target] = [within(from), within(to)];
    const found = fs.lstatSync(target, { throwIfNoEntry: false });
    if (!found) {
      fs.renameSync(source, target);
    } else if (found.isDirectory() && fs.lstatSync(source).isDirectory()) {
      await merge(source, target, onClash);
      if (fs.readdirSync(source).length === 0) fs.rmdirSync(source);
    } else {
      await onClash(source, target);
    }
  }
}

async function dropIfSame(file: Buffer, other: Buffer): Promise<void> {
  const areFiles = [file, other].every((each) => fs.lstatSync(each).isFile());
  if (areFiles && (await sha256Of(file)) === (await sha256Of(other))) fs.rmSync(file);
}
