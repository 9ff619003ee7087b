// The files that a batch script reads and writes in place of its standard streams.

import path from "node:path";
import type { Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import { expandFileName } from "../../src/protocol/slurm/file-names.ts";
import type { SlurmJob } from "../../src/protocol/slurm/job.ts";
import type { Account } from "../machine/account.ts";
import { lookUp, runOnMountOf } from "../paths/lookup.ts";
import type { StreamFiles } from "../process/job-script.ts";
import { quote } from "../process/shell-text.ts";

/** What is written to these goes to labq's log alone. */
const NO_FILE = /^\/dev\/(null|stdout|stderr)$/;

export interface Place {
  order: Order;
  slurm: SlurmJob;
  host: string;
  workDir: string;
  account: Account | undefined;
  umask: string | undefined;
}

/** Makes the files ready, as the job's user. Rejects with a message that names the one that cannot be opened. */
export async function openStreams(place: Place): Promise<StreamFiles> {
  const { order, slurm, host, workDir } = place;
  const { jobId } = order.ref;
  const array = slurm.array && { id: order.jobSetId ?? jobId, index: slurm.array.index };
  const facts = { jobId, jobName: specOf(order).name ?? "", user: slurm.user, array, host };
  const [stdin, stdout, stderr] = [slurm.stdin, slurm.stdout, slurm.stderr ?? slurm.stdout].map((pattern) => {
    const name = pattern && expandFileName(pattern, facts);
    // Not path.resolve, which takes ".." before it has followed a link.
    return name && !NO_FILE.test(name) ? (path.isAbsolute(name) ? name : `${workDir}/${name}`) : undefined;
  });
  const files = {
    stdin: stdin && (await openInput(stdin, place)),
    stdout: stdout && (await openOutput(stdout, place)),
  };
  return {
    ...files,
    stderr: stderr === stdout ? files.stdout : stderr && (await openOutput(stderr, place)),
    stopNotice: `slurmstepd: error: *** JOB ${jobId} ON ${host} CANCELLED AT`,
  };
}

/** For a job that fails before its script runs, since its owner will look in this file. */
export async function writeStartFailure(
  { stderr }: StreamFiles,
  account: Account | undefined,
  message: string,
): Promise<void> {
  if (!stderr) return;
  const line = quote(`slurmstepd: error: ${message}`);
  await runOnMountOf(stderr, account, `[ ! -f ${quote(stderr)} ] || printf '%s\\n' ${line} >>${quote(stderr)}`);
}

async function openInput(file: string, { account }: Place): Promise<string> {
  const { kind, realPath } = await lookUp(file, account);
  if (kind !== "other") await tryOpening("input", file, realPath, account, `true <${quote(realPath)}`);
  return realPath;
}

async function openOutput(file: string, { slurm, account, umask }: Place): Promise<string> {
  const { kind, realPath } = await lookUp(file, account);
  // Opening a FIFO would hold up the shell, which other jobs share.
  if (kind === "other") return realPath;
  const dir = quote(path.dirname(realPath));
  const open = `{ [ -d ${dir} ] || mkdir -p ${dir}; } && true ${slurm.isAppending ? ">>" : ">"}${quote(realPath)}`;
  await tryOpening("output", file, realPath, account, umask ? `(umask ${umask}; ${open})` : open);
  return realPath;
}

async function tryOpening(
  use: string,
  file: string,
  realPath: string,
  account: Account | undefined,
  script: string,
): Promise<void> {
  const complaint = `${await runOnMountOf(realPath, account, `{ ${script}; } 2>&1`)}`.trim();
  if (complaint) throw new Error(`cannot open its ${use} file ${file}: ${complaint.split(": ").at(-1)}`);
}
