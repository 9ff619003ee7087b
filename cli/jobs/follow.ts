import { Backoff, sleep } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { followLog, type LogAddress } from "../../src/client/logs.ts";
import { JobWatch, waitForJob } from "../../src/client/watch.ts";
import type { JobView } from "../../src/protocol/job.ts";
import { hasEnded } from "../../src/protocol/job-states.ts";
import type { LogChunk } from "../../src/protocol/log-stream.ts";
import { printLog, printWithPrefix } from "../terminal/log-printer.ts";
import { say } from "../terminal/output.ts";

const OFFER_PAUSE_MS = 500;
const PREPARATION_CHECK_MS = 2000;
const PROGRESS_GAP_MS = 15_000;

export function sayOutage(message: string): void {
  say(`${message}; the job is not affected, and labq carries on when the connection is back`);
}

export function sayIfLogIsMissing({ logState }: JobView): void {
  if (logState === "partial") say("the log is partial: its worker was lost before it sent the rest");
  if (logState === "expired") say('the log has expired; "labq settings" shows how long logs are kept');
}

/** One rank's log as it is, or several interleaved behind their ranks. */
export async function printRanks(ranks: number[], read: (rank: number) => AsyncIterable<LogChunk>): Promise<void> {
  await Promise.all(ranks.map((rank) => (ranks.length > 1 ? printWithPrefix(`[${rank}] `) : printLog)(read(rank))));
}

export function allRanks({ spec }: JobView): number[] {
  return Array.from({ length: spec.nodes }, (_, rank) => rank);
}

export function waitForEnd(client: Client, id: number): Promise<JobView> {
  return waitForJob(client, id, ({ state }) => hasEnded(state), sayOutage);
}

/** Reports a slow preparation at each new stage, and now and then within one. A quick one passes in silence. */
function reportPreparation(id: number): { note(job: JobView): void } & Disposable {
  let latest = "";
  let told = { message: "", atMs: 0 };
  let teller: NodeJS.Timeout | undefined;
  const stageOf = (message: string) => message.split(": ")[0];
  const tell = () => {
    const isDue = stageOf(latest) !== stageOf(told.message) || performance.now() - told.atMs > PROGRESS_GAP_MS;
    if (latest === told.message || !isDue) return;
    say(`job ${id}: ${latest}`);
    told = { message: latest, atMs: performance.now() };
  };
  return {
    note({ state, reason }) {
      if (state !== "starting" || !reason) return;
      latest = reason.message;
      teller ??= setInterval(tell, PREPARATION_CHECK_MS);
    },
    [Symbol.dispose]: () => clearInterval(teller),
  };
}

/** Waits for an attempt's command to start, or the job to end, and meanwhile says why the job waits. */
export async function waitForAttempt(client: Client, id: number, attempt: number): Promise<JobView> {
  const watch = new JobWatch(client, id, sayOutage);
  return await watchForAttempt(client, watch, attempt).finally(() => watch.close());
}

async function watchForAttempt(client: Client, watch: JobWatch, attempt: number): Promise<JobView> {
  const { id } = watch;
  let told: string | undefined;
  let isAsking = false;
  let isOver = false;
  using preparation = reportPreparation(id);
  const hasBegun = (job: JobView) =>
    job.attempt > attempt || (job.attempt === attempt && job.state !== "starting") || hasEnded(job.state);
  const isOffered = (job?: JobView) => job?.reason?.code === "offered";
  const tell = (job: JobView) => {
    const { state, reason } = job;
    if (isOver || hasBegun(job) || state !== "queued" || !reason || isOffered(job) || reason.code === told) return;
    say(`job ${id} is waiting: ${reason.message}`);
    told = reason.code;
  };
  // A declined offer changes only the reason, which the watch does not report, so we poll for it.
  const askAfterOffer = async () => {
    isAsking = true;
    const backoff = new Backoff();
    let job: JobView | undefined;
    do {
      await sleep(OFFER_PAUSE_MS + backoff.nextMs());
      job = isOver ? undefined : await client.call("getJob", { params: { id } }).catch(() => undefined);
    } while (isOffered(job));
    if (job) tell(job);
    isAsking = false;
  };
  const isAwaited = (job: JobView) => {
    isOver = hasBegun(job);
    preparation.note(job);
    tell(job);
    if (isOffered(job) && !isAsking) void askAfterOffer();
    return isOver;
  };
  return await watch.until(isAwaited);
}

/** Streams each attempt's log from `first` on, and returns the job when it has ended. */
export async function followJob(client: Client, first: Omit<LogAddress, "rank">, ranks: number[]): Promise<JobView> {
  const { id } = first;
  // One socket serves to the end, since each new one costs three round trips.
  const watch = new JobWatch(client, id, sayOutage);
  try {
    for (let { attempt } = first; ; attempt++) {
      const job = await watchForAttempt(client, watch, attempt);
      if (job.attempt < attempt) {
        // This view may be from before the log was given up.
        sayIfLogIsMissing(job.logState === "pending" ? await waitForJob(client, id, () => true, sayOutage) : job);
        return job;
      }
      if (attempt > first.attempt) say(`job ${id} starts attempt ${attempt}`);
      const isComplete = job.attempt === attempt && job.logState === "complete";
      await printRanks(ranks, (rank) => followLog(client, { id, attempt, rank }, sayOutage, 0, isComplete));
    }
  } finally {
    await watch.close();
  }
}
