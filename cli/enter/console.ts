// Stays connected to an interactive job's command, from one attempt to the next.

import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { followLog } from "../../src/client/logs.ts";
import type { JobView } from "../../src/protocol/job.ts";
import { hasEnded } from "../../src/protocol/job-states.ts";
import { sayOutage, waitForAttempt } from "../jobs/follow.ts";
import { printLog } from "../terminal/log-printer.ts";
import { say } from "../terminal/output.ts";
import { attach } from "./attach.ts";
import { hasTerminal } from "./raw-terminal.ts";

interface ConsoleOptions {
  /** Keeps the output out of the log. */
  isPrivate: boolean;
  cancel(): Promise<void>;
}

/** Returns the job when it has ended. */
export async function followConsole(
  client: Client,
  { id, attempt: first }: JobView,
  options: ConsoleOptions,
): Promise<JobView> {
  for (let attempt = Math.max(1, first); ; attempt++) {
    const job = await waitForAttempt(client, id, attempt);
    if (job.attempt < attempt) return job;
    if (attempt > Math.max(1, first)) say(`job ${id} starts attempt ${attempt}; earlier input is not sent again`);
    // An attempt that could not start has the reason in its log.
    if (job.attempt > attempt || job.state === "queued" || hasEnded(job.state))
      await printLog(followLog(client, { id, attempt, rank: 0 }, sayOutage));
    else await connect(client, id, attempt, options);
  }
}

async function connect(
  client: Client,
  id: number,
  attempt: number,
  { isPrivate, cancel }: ConsoleOptions,
): Promise<void> {
  const outlivesRestart = (hasLostInput: boolean) => {
    if (!hasLostInput) say(`the worker's agent has restarted; if output is missing here, see "labq logs ${id}"`);
    return !hasLostInput;
  };
  try {
    const usesTerminal = hasTerminal();
    await attach(client, {
      jobId: id,
      rank: 0,
      kind: "console",
      request: { isPrivate },
      usesTerminal,
      outlivesRestart,
      onLeave: cancel,
    });
  } catch (error) {
    if (hasStatus(error, 401)) throw error;
    if (error instanceof Error && hasStatus(error.cause, 409)) say(error.message);
    const job = await client.call("getJob", { params: { id } });
    // The job's own end says more than this error does.
    if (job.attempt !== attempt || job.state !== "running") return;
    await cancel();
    throw error;
  }
}
