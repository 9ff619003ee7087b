// Runs an attempt's stages one after another: journalled, with progress, and bounded.

import path from "node:path";
import { readRecord, writeRecord } from "../../src/node/files.ts";
import { formatDuration } from "../../src/protocol/format.ts";
import { WorkerFault } from "../machine/worker-fault.ts";
import type { Waiter } from "./single-flight.ts";

const JOURNAL_FILE = "preparation.json";
const STALL_MS = 5 * 60_000;
const STALL_CHECKS = 20;

export interface Stage<Results> {
  /** Its key in the journal. */
  name: string;
  /** What is shown until the stage reports progress. It follows "WORKER is". */
  message: string;
  /** It fails after this long without progress. */
  stallMs?: number;
  /** It waits for nothing but the worker itself, so a stall is the worker's fault. */
  isLocal?: boolean;
  /** Must be safe to repeat after a crash. Once the signal aborts it must end what it started, and then reject. */
  run(results: Partial<Results>, waiter: Waiter): Promise<Partial<Results>>;
}

interface Journal<Results> {
  finished: string[];
  results: Partial<Results>;
}

export interface Supervision extends Waiter {
  attemptDir: string;
  /** An outage only delays a preparation, so time without a connection never counts as a stall. */
  isConnected(): boolean;
}

/** Skips the stages that an earlier agent finished. Resolves with what all of them found, as plain data. */
export async function runStages<Results>(
  stages: Stage<Results>[],
  supervision: Supervision,
): Promise<Partial<Results>> {
  const file = path.join(supervision.attemptDir, JOURNAL_FILE);
  const journal: Journal<Results> = readRecord(file) ?? { finished: [], results: {} };
  for (const stage of stages) {
    if (journal.finished.includes(stage.name)) continue;
    journal.results = { ...journal.results, ...(await runStage(stage, journal.results, supervision)) };
    journal.finished.push(stage.name);
    // The caller records the last stage, by saving the launch context.
    if (stage !== stages.at(-1)) writeRecord(file, journal);
  }
  return journal.results;
}

async function runStage<Results>(
  { message, stallMs = STALL_MS, isLocal, run }: Stage<Results>,
  results: Partial<Results>,
  supervision: Supervision,
): Promise<Partial<Results>> {
  supervision.signal.throwIfAborted();
  const stall = new AbortController();
  const signal = AbortSignal.any([supervision.signal, stall.signal]);
  let idleChecks = 0;
  const progress = (latest: string) => {
    idleChecks = 0;
    supervision.progress(latest);
  };
  const watch = setInterval(() => {
    idleChecks = supervision.isConnected() ? idleChecks + 1 : 0;
    if (idleChecks <= STALL_CHECKS) return;
    stall.abort(
      new (isLocal ? WorkerFault : Error)(`${message} made no progress for ${formatDuration(stallMs / 1000)}`),
    );
  }, stallMs / STALL_CHECKS);
  try {
    progress(message);
    return await run(results, { signal, progress });
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearInterval(watch);
  }
}
