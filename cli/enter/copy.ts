// Copies a file or a folder between this machine and a running job, as a tar archive on a visit's streams.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { Transform } from "node:stream";
import type { Client } from "../../src/client/client.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { Visit, type VisitPlan } from "../../src/node/visit.ts";
import { formatBytes, messageOf } from "../../src/protocol/format.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { say, sayLines } from "../terminal/output.ts";
import { ProgressLine, progressBar } from "../terminal/progress.ts";
import { untilInterrupted } from "../terminal/signals.ts";
import { type Destination, unpack } from "./unpack.ts";

/** A copy that is over by then shows no progress. */
const QUIET_MS = 500;

export interface Remote {
  jobId: number;
  rank: number;
  path: string;
}

export async function download(client: Client, { path: from, ...job }: Remote, to: string): Promise<void> {
  const destination = destinationOf(nameOf(path.posix.basename(from)), to);
  requireSuccess(await receiveArchive(client, { ...job, request: { path: from } }, destination));
}

/** Resolves with the exit code of the tar that sent it, or with null after an interrupt. */
export async function receiveArchive(
  client: Client,
  plan: Pick<VisitPlan, "jobId" | "rank" | "request" | "connect">,
  destination: Destination,
): Promise<number | null> {
  using meter = new Meter();
  const visit = startCopy(client, { ...plan, kind: "download", stdout: meter });
  const unpacked = unpack(meter, destination, (bytes) => (meter.totalBytes = bytes));
  let isRefused = false;
  unpacked.catch(() => {
    isRefused = !meter.writableEnded;
    visit.hangUp();
  });
  const [ran, written] = await Promise.allSettled([visit.run().finally(() => meter.end()), unpacked]);
  if (ran.status === "rejected") throw ran.reason;
  if (written.status === "rejected" && (isRefused || ran.value !== null))
    throw new SetupError(`the copy is not complete: ${messageOf(written.reason)}`);
  return ran.value;
}

export async function upload(client: Client, from: string, { path: to, ...job }: Remote): Promise<void> {
  const stat = fs.statSync(from, { throwIfNoEntry: false });
  if (!stat) throw new SetupError(`there is no ${from}`);
  const source = { name: nameOf(path.basename(from)), isFolder: stat.isDirectory() };
  if (!source.isFolder && !stat.isFile()) throw new SetupError(`${from} is not a file or a folder`);
  const [cwd, ...args] = source.isFolder
    ? [from, "-cf", "-", "."]
    : [path.dirname(from), "-chf", "-", `./${source.name}`];
  // The second variable keeps macOS's tar from adding a "._" file beside each.
  const env = { ...process.env, TAR_OPTIONS: "", COPYFILE_DISABLE: "1" };
  const packer = spawn("tar", args, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  await once(packer, "spawn");
  const packed = once(packer, "exit");
  using meter = new Meter();
  if (!source.isFolder) meter.totalBytes = stat.size;
  const plan = { ...job, kind: "upload", request: { path: to, source }, stdout: sayLines() } as const;
  try {
    requireSuccess(await startCopy(client, { ...plan, stdin: packer.stdout.pipe(meter) }).run());
    requireSuccess((await packed)[0]);
  } finally {
    packer.kill();
  }
}

function startCopy(client: Client, plan: Omit<VisitPlan, "stderr">): Visit {
  const visit = new Visit(client, {
    ...plan,
    stderr: sayLines(),
    onOutage: (message) => say(`${message}; trying again`),
  });
  void untilInterrupted().then(() => visit.hangUp());
  return visit;
}

/** "." for a path that has no name of its own, whose contents are copied. */
function nameOf(basename: string): string {
  return basename === "" || basename === ".." ? "." : basename;
}

/** As cp -r has it: into a folder that exists, and else under the name given. */
function destinationOf(name: string, to: string): Destination {
  if (to.endsWith("/")) fs.mkdirSync(to, { recursive: true });
  const found = fs.statSync(to, { throwIfNoEntry: false });
  if (found?.isDirectory()) return { dir: to, name };
  if (found && !found.isFile())
    throw new SetupError(`${to} is not a file; to print one, use: labq exec JOB -- cat PATH`);
  if (!fs.existsSync(path.dirname(to))) throw new SetupError(`there is no folder ${path.dirname(to)}`);
  const real = fs.existsSync(to) ? fs.realpathSync(to) : to;
  return { dir: path.dirname(real), name: path.basename(real) };
}

export function requireSuccess(code: number | null): void {
  if (code !== 0) throw new SetupError(code === null ? "the copy was interrupted" : "the copy is not complete");
}

/** Passes bytes on, and shows how many have gone by. */
class Meter extends Transform {
  totalBytes: number | undefined;
  readonly #line = new ProgressLine(process.stderr);
  #beganMs: number | undefined;
  #bytes = 0;

  constructor() {
    super({ highWaterMark: MIB });
  }

  override _transform(bytes: Buffer, _: string, done: (error: null, bytes: Buffer) => void): void {
    const { totalBytes } = this;
    this.#bytes = Math.min(this.#bytes + bytes.length, totalBytes ?? Number.POSITIVE_INFINITY);
    this.#beganMs ??= performance.now();
    const tookMs = performance.now() - this.#beganMs;
    if (tookMs > QUIET_MS) {
      const amount = formatBytes(this.#bytes);
      const share = totalBytes
        ? `${progressBar(this.#bytes, totalBytes)} ${amount} of ${formatBytes(totalBytes)}`
        : amount;
      this.#line.show(`${share}, ${formatBytes(Math.round((1000 * this.#bytes) / tookMs))}/s`);
    }
    done(null, bytes);
  }

  [Symbol.dispose](): void {
    this.#line.finish();
  }
}
