// A job that srun or salloc holds for as long as a command runs. Its own command only waits for that one's exit code.

import { PassThrough, Writable } from "node:stream";
import { sleep } from "../../../src/client/backoff.ts";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { ownCommand } from "../../../src/node/steps/step.ts";
import { Watchdog } from "../../../src/node/steps/watchdog.ts";
import { Visit } from "../../../src/node/visit.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { waitForAttempt } from "../../jobs/follow.ts";
import { complain } from "../messages.ts";
import { type Submission, submitRequest } from "../submit/submit.ts";
import { parseWhole } from "../syntax/values.ts";
import { type Allocation, allocationOf, PRINT_VARIABLES, parseVariables } from "./job.ts";

const HOLDER = ["/bin/sh", "-c", `${PRINT_VARIABLES}; read -r code; exit "\${code:-1}"`, "allocation"];
/** A job that starts sooner is not said to wait. */
const QUIET_WAIT_MS = 1000;
/** After this, a release that has not arrived becomes a cancel. */
const RELEASE_MS_MAX = 30_000;
const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface HeldJob {
  job: Allocation;
  /** Resolves if the job ends, as by a cancel or its time limit. */
  revoked: Promise<void>;
}

type Request = Pick<Submission, "given" | "defaultName" | "spec"> & { command: "srun" | "salloc" };

/** The job ends with the exit code that `use` resolves with. It is cancelled if this process dies first. */
export async function withAllocation(
  client: Client,
  request: Request,
  use: (held: HeldJob) => Promise<number>,
): Promise<number> {
  const { immediate } = Object.fromEntries(request.given);
  const patienceMs = immediate === undefined ? undefined : 1000 * parseWhole("--immediate", immediate || "1", 0);
  const submission = {
    ...request,
    kind: "allocation",
    argv: HOLDER,
    spec: { interactive: true, ...request.spec },
  } as const;
  const { id, watchdog } = await submitAndWait(client, submission, patienceMs);

  const stdin = new PassThrough();
  const printed = Promise.withResolvers<string>();
  let text = "";
  const stdout = new Writable({
    write(bytes, _, done) {
      text += bytes;
      if (/(^|\n)\n$/.test(text)) printed.resolve(text);
      done();
    },
  });
  const holder = new Visit(client, {
    ...{ jobId: id, rank: 0, kind: "console", request: { isPrivate: true }, stdin, stdout, stderr: process.stderr },
    outlivesRestart: () => true,
  }).run();
  const gone = holder.then(() => Promise.reject(new SetupError(`Job allocation ${id} has been revoked`)));
  const revoked = gone.catch(() => {});
  let code = 1;
  try {
    const job = allocationOf(id, parseVariables(await Promise.race([printed.promise, gone])));
    code = await use({ job, revoked });
    return code;
  } finally {
    stdin.end(`${code}\n`);
    const hasExited = await Promise.race([holder.then(() => true), sleep(RELEASE_MS_MAX)]).catch(() => false);
    if (hasExited) await watchdog.dismiss();
  }
}

async function submitAndWait(client: Client, submission: Submission, patienceMs: number | undefined) {
  const { command, given } = submission;
  const inform = (message: string) => given.some(([name]) => name === "quiet") || complain(command, message);
  const givenUp = Promise.withResolvers<string>();
  const onInterrupt = () => {
    // A second one has its usual effect.
    for (const signal of INTERRUPTS) process.off(signal, onInterrupt);
    givenUp.resolve("interrupted");
  };
  for (const signal of INTERRUPTS) process.on(signal, onInterrupt);
  const { id } = await submitRequest(client, submission);
  const watchdog = new Watchdog([...ownCommand(), "slurm", "scancel", `${id}`]);

  let hasWaited = false;
  const announcing = setTimeout(() => {
    hasWaited = true;
    inform(command === "srun" ? `job ${id} queued and waiting for resources` : `Pending job allocation ${id}`);
  }, QUIET_WAIT_MS);
  if (patienceMs !== undefined) {
    void sleep(Math.min(2 ** 31 - 1, Math.max(QUIET_WAIT_MS, patienceMs))).then(async () => {
      const job = await client.call("getJob", { params: { id } }).catch(() => undefined);
      if (job?.state === "queued") givenUp.resolve("Requested nodes are busy");
    });
  }
  const job = await Promise.race([waitForAttempt(client, id, 1), givenUp.promise]).finally(() => {
    clearTimeout(announcing);
    for (const signal of INTERRUPTS) process.off(signal, onInterrupt);
  });
  if (typeof job === "string") await client.call("cancelJob", { params: { id } });
  if (typeof job === "string" || hasEnded(job.state)) {
    await watchdog.dismiss();
    const why = typeof job === "string" ? job : job.reason?.message;
    throw new SetupError(`Unable to allocate resources: job allocation ${id} has been revoked: ${why}`);
  }
  if (hasWaited && command === "srun") inform(`job ${id} has been allocated resources`);
  return { id, watchdog };
}
