// Runs a step on this process's own streams and terminal.

import os from "node:os";
import path from "node:path";
import type { Readable } from "node:stream";
import type { Client } from "../../src/client/client.ts";
import { readProc } from "../../src/node/processes.ts";
import { Ledger } from "../../src/node/steps/ledger.ts";
import { ownRankIn, Step, type StepCaller, type StepPlan } from "../../src/node/steps/step.ts";
import { originOf } from "../../src/node/steps/variables.ts";
import { describeTerminal, enterRawMode, leaveRawMode, sizeOfTerminal, watchForEscape } from "./raw-terminal.ts";

/** A command that holds a job from outside gives its children a ledger's folder, which is named for the job. */
export const LEDGER_VARIABLE = "LABQ_STEP_LEDGER";
/** Holds the number of a task's step. */
export const STEP_VARIABLE = "LABQ_STEP";

export interface StepAttachment extends Partial<Omit<StepCaller, "terminal" | "onOutage">> {
  usesTerminal: boolean;
  say(message: string): void;
}

/** USR1 and USR2 are passed on, and TERM begins an orderly stop. The other signals are left to the command. */
export function attachStep(client: Client, plan: StepPlan, { usesTerminal, say, ...given }: StepAttachment): Step {
  const { stdout, stderr } = process;
  const isRead = plan.nodes.some(({ plan }) => plan.tasks.some(({ stdin }) => stdin === "caller"));
  const keys = usesTerminal ? watchForEscape(() => process.exit(128 + 1)) : undefined;
  if (keys) {
    enterRawMode();
    // The watchdog ends the tasks.
    process.on("exit", () => leaveRawMode(true));
    process.stdin.on("error", () => step.signal("KILL")).pipe(keys);
    stdout.on("resize", () => step.resize(sizeOfTerminal()));
  }
  const step = new Step(client, plan, {
    ...{ stdout, stderr, ...given },
    stdin: keys ?? given.stdin ?? (isRead ? readableInput() : undefined),
    terminal: keys && describeTerminal(),
    onOutage: (message) => say(`${message}; the step goes on, and its output follows`),
  });
  for (const stream of [stdout, stderr]) stream.setMaxListeners(0);
  stderr.on("error", () => {});
  for (const name of ["USR1", "USR2", "TERM"] as const) process.on(`SIG${name}`, () => step.signal(name));
  if (keys) void step.ended.finally(() => leaveRawMode(false)).catch(() => {});
  return step;
}

/** A process in the background is suspended if it reads its terminal. */
function readableInput(): Readable | undefined {
  if (!process.stdin.isTTY) return process.stdin.on("error", () => {});
  const stat = readProc(process.pid, "stat");
  const [, , group, , , foreground] = stat?.slice(stat.lastIndexOf(") ") + 2).split(" ") ?? [];
  return group === foreground ? process.stdin : undefined;
}

/**
 * A job's own processes share a ledger on each node. Any other caller knows only the job's records, so its step takes
 * the next number and sees no other step's holdings.
 */
export async function openLedger(client: Client, jobId: number): Promise<Pick<Ledger, "claim" | "release">> {
  const { env } = process;
  if (ownRankIn(jobId) !== undefined) {
    const dir = path.join(originOf(env).TMPDIR ?? os.tmpdir(), `.labq-steps-${env.LABQ_RUN}`);
    return new Ledger(dir, Number(env[STEP_VARIABLE] ?? -1) + 1 || 0);
  }
  const shared = env[LEDGER_VARIABLE];
  if (shared && path.basename(shared) === `${jobId}`) return new Ledger(shared);
  const { steps = [] } = await client.call("getJob", { params: { id: jobId } });
  const number = Math.max(-1, ...steps.map((step) => step.number)) + 1;
  return {
    claim(choose) {
      const choice = choose([]);
      return choice && { ...choice, number };
    },
    release() {},
  };
}
