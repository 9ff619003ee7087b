// Copies one source's checkpoints into an empty folder.

import { type Readable, Writable } from "node:stream";
import { Backoff, sleep, unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { hasStatus, isTransient } from "../../src/client/errors.ts";
import type { SocketListener } from "../../src/client/transport.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { Visit } from "../../src/node/visit.ts";
import { type CheckpointSource, NO_CHECKPOINTS, RECONNECT_MS } from "../../src/protocol/checkpoints.ts";
import { formatBytes } from "../../src/protocol/format.ts";
import type { AttemptRef } from "../../src/protocol/frames.ts";
import type { Account } from "../machine/account.ts";
import type { Waiter } from "../prepare/single-flight.ts";
import { ToolFailure } from "../prepare/tool.ts";
import { Tar } from "./tar.ts";

const ASK_AGAIN_MS_MAX = { briefly: 1000, waiting: 30_000 };
/** A copy starts afresh if the holder's agent restarts. */
const COPIES_MAX = 3;
/** A file can change while it is sent, as when its worker has returned and is still stopping a lost attempt. */
const CHANGED_FILE = /^tar: \.\/.*(changed as|removed before) we read it/m;
const COMPLAINT_CHARACTERS_MAX = 4096;
/** A process that hangs on a dead mount may outlast SIGKILL. */
const KILL_MS_MAX = 2000;

/** The holder cannot send them. The message says where they are, and why not. */
export class Unobtainable extends Error {}

export interface Fetch {
  source: CheckpointSource;
  /** Resolves with an empty folder that the job's user owns. */
  makeFolder(): Promise<string>;
  account: Account | undefined;
  waiter: Waiter;
  connectedForMs(): number;
}

/** Writes an archive to `stdout`, and resolves with the exit code of the tar that made it. */
type Sender = (streams: { stdout: Writable; stderr: Writable; signal: AbortSignal }) => Promise<number | null>;

/** Resolves with false if the source has no files. */
export function copyFrom(pack: () => Promise<Tar>, fetch: Fetch): Promise<boolean> {
  return receive(fetch, async ({ stdout, stderr, signal }) => {
    const tar = await pack();
    tar.stdout.pipe(stdout, { end: false });
    tar.stderr.pipe(stderr, { end: false });
    return unlessAborted(tar.ended, signal).finally(() => tar.kill());
  });
}

/** Resolves with false if the source has no files. With `mustWait`, it waits however long the holder is off. */
export async function fetchFromHolder(
  client: Client,
  query: AttemptRef & { source: number },
  mustWait: boolean,
  fetch: Fetch,
): Promise<boolean> {
  const { source, waiter } = fetch;
  const connect = async (resume: boolean, listener: SocketListener) => {
    const pauses = new Backoff(mustWait ? ASK_AGAIN_MS_MAX.waiting : ASK_AGAIN_MS_MAX.briefly);
    for (; ; await sleep(pauses.nextMs(), waiter.signal)) {
      try {
        return await client.connect("fetchCheckpoints", { query: { ...query, resume: `${resume}` } }, listener);
      } catch (error) {
        if (hasStatus(error, 404)) throw new Unobtainable(error.message);
        if (!hasStatus(error, 409)) throw error;
        // This worker may be the first to return from an outage that cut off both.
        const mayReturn = error.code === "worker_offline" && fetch.connectedForMs() < RECONNECT_MS;
        if (!mustWait && !mayReturn) throw new Unobtainable(error.message);
        waiter.progress(`waiting: ${error.message}`);
      }
    }
  };
  const send: Sender = ({ signal, ...streams }) => {
    const visit = new Visit(client, {
      jobId: source.jobId,
      rank: 0,
      kind: "download",
      request: {},
      ...streams,
      connect,
    });
    return unlessAborted(visit.run(), signal).finally(() => visit.hangUp());
  };
  const backoff = new Backoff();
  for (let copies = 1; ; await sleep(backoff.nextMs(), waiter.signal)) {
    try {
      return await receive(fetch, send);
    } catch (error) {
      const isUnanswered = !mustWait && isTransient(error) && error.code === "dropped";
      if (error instanceof SetupError || isUnanswered) {
        if (copies++ === COPIES_MAX) throw unreadable(source, error.message);
      } else if (!isTransient(error)) throw error;
    }
  }
}

async function receive({ source, makeFolder, account, waiter }: Fetch, send: Sender): Promise<boolean> {
  const tar = Tar.unpack(await makeFolder(), account);
  const [ownComplaints, holdersComplaints] = [new Complaints(tar.stderr), new Complaints()];
  const failure = () => new ToolFailure("unpacking the checkpoints", ownComplaints.text);
  const endedEarly = new AbortController();
  void tar.ended.then(() => endedEarly.abort(failure()));
  let bytes = 0;
  const stdout = new Writable({
    write(chunk: Buffer, _, done) {
      bytes += chunk.length;
      waiter.progress(`fetching the checkpoints from ${source.workerName}: ${formatBytes(bytes)}`);
      tar.stdin.write(chunk, () => done());
    },
    final: (done) => tar.stdin.end(() => done()),
  });
  try {
    const signal = AbortSignal.any([waiter.signal, endedEarly.signal]);
    const code = await send({ stdout, stderr: holdersComplaints, signal });
    if (code === NO_CHECKPOINTS) return false;
    // An archive that is cut short between two files unpacks without an error, so only the sender knows.
    if (code !== 0) throw unreadable(source, holdersComplaints.text.trim() || "tar was killed");
    if (CHANGED_FILE.test(holdersComplaints.text)) throw new SetupError("the checkpoints changed while they were read");
    stdout.end();
    if ((await unlessAborted(tar.ended, waiter.signal)) !== 0) throw failure();
    return true;
  } finally {
    tar.kill();
    await Promise.race([tar.ended, sleep(KILL_MS_MAX)]);
  }
}

function unreadable({ jobId, workerName }: CheckpointSource, why: string): Unobtainable {
  return new Unobtainable(`the checkpoints of job ${jobId} are on ${workerName}, which could not send them (${why})`);
}

class Complaints extends Writable {
  text = "";

  constructor(from?: Readable) {
    super();
    from?.pipe(this);
  }

  override _write(chunk: Buffer, _: string, done: () => void): void {
    this.text = (this.text + chunk).slice(0, COMPLAINT_CHARACTERS_MAX);
    done();
  }
}
