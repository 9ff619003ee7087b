// A job that a command waits for, and cancels when it is interrupted.

import type { Client } from "../../src/client/client.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { JobView } from "../../src/protocol/job.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { exitCodeFor } from "../terminal/describe.ts";
import { say } from "../terminal/output.ts";
import { onInterrupt } from "../terminal/signals.ts";

const INTERACTIVE_SECONDS = 4 * 3600;

export interface Foreground {
  job: JobView;
  cancel(): Promise<void>;
  /** The exit code for the command, once the job has ended. */
  exitCodeFor(ended: JobView): number;
}

export async function submitInForeground(client: Client, spec: JobSpec): Promise<Foreground> {
  const submitted = client.submit(spec);
  let cancelling: Promise<void> | undefined;
  const cancelOnce = async () => {
    try {
      const { id } = await submitted;
      say(`cancelling job ${id}; Ctrl-C again leaves without waiting`);
      await client.with({ patienceMs: Number.POSITIVE_INFINITY }).call("cancelJob", { params: { id } });
    } catch (error) {
      say(`the job was not cancelled: ${messageOf(error)}`);
    }
  };
  const cancel = () => (cancelling ??= cancelOnce());
  onInterrupt(["SIGINT"], () => (cancelling ? process.exit(130) : void cancel()));
  // Any other job runs on when its terminal closes. An interactive one would only hold its GPUs.
  if (spec.interactive) {
    process.stderr.on("error", () => {});
    onInterrupt(["SIGTERM", "SIGHUP"], (times) => (times > 1 ? process.exit(130) : void cancel()));
  }
  const job = await submitted;
  say(`job ${job.id} submitted`);
  return {
    job,
    cancel,
    exitCodeFor: (ended) => (cancelling && ended.state === "cancelled" ? 130 : exitCodeFor(ended)),
  };
}

/** The time limit of a notebook or a shell: INTERACTIVE_SECONDS, or the queue's limit if that is shorter. */
export async function defaultLimitOf(client: Client, queue: unknown): Promise<number> {
  const name = queue ?? (await client.call("getCaller")).name;
  const settings = (await client.call("listQueues")).queues.find((each) => each.name === name);
  return Math.min(
    INTERACTIVE_SECONDS,
    settings?.defaultTimeLimitSeconds ?? settings?.maxTimeLimitSeconds ?? INTERACTIVE_SECONDS,
  );
}
