// Runs a visit on this process's own streams, terminal and signals.

import os from "node:os";
import { sleep } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { Visit, type VisitPlan } from "../../src/node/visit.ts";
import { say } from "../terminal/output.ts";
import { onInterrupt } from "../terminal/signals.ts";
import { describeTerminal, enterRawMode, leaveRawMode, sizeOfTerminal, watchForEscape } from "./raw-terminal.ts";

/** Somebody who leaves may be doing so because the network has gone. */
const LEAVE_MS_MAX = 3000;

export interface Attachment extends Pick<VisitPlan, "jobId" | "rank" | "kind" | "request" | "outlivesRestart"> {
  usesTerminal: boolean;
  stderr?: VisitPlan["stderr"];
  /** Awaited before the hang-up, when the person leaves or stdout is closed. */
  onLeave?(): Promise<void>;
}

/** Resolves with the process's exit code. If the person leaves, it is that of a death by the signal that says why. */
export async function attach(client: Client, { usesTerminal, onLeave, ...plan }: Attachment): Promise<number> {
  const { stdin, stdout, stderr } = process;
  let leftBy: NodeJS.Signals | undefined;
  const leave = (signal: NodeJS.Signals) => {
    leftBy ??= signal;
    void Promise.race([onLeave?.(), sleep(LEAVE_MS_MAX)]).then(() => visit.hangUp());
  };
  const keys = usesTerminal ? watchForEscape(() => leave("SIGHUP")) : undefined;
  const visit = new Visit(client, {
    ...{ stdin: keys ?? stdin, stdout, stderr, ...plan },
    onOutage: (message) => say(`${message}; trying again${keys ? ", unless you press Enter and type ~." : ""}`),
    onBack: () => say("connected again"),
    ...(keys && {
      request: { ...plan.request, terminal: describeTerminal() },
      outlivesRestart: () => true,
      onOpened() {
        enterRawMode();
        stdin.on("error", () => leave("SIGHUP")).pipe(keys);
      },
    }),
  });

  // In the place of main.ts's listener, which would exit before the agent has been told.
  stdout.removeAllListeners("error").on("error", () => leave("SIGPIPE"));
  stderr.on("error", () => {});
  if (keys) stdout.on("resize", () => visit.instruct({ type: "resize", ...sizeOfTerminal() }));
  process.on("SIGHUP", leave);
  for (const signal of ["INT", "TERM"] as const) {
    onInterrupt([`SIG${signal}`], (times) => {
      if (keys || times > 1 || !visit.isConnected) leave(`SIG${signal}`);
      // An interactive job is cancelled instead, which gives it its grace period.
      else if (plan.kind !== "console") visit.instruct({ type: "signal", signal });
    });
  }

  let code: number | null = null;
  try {
    code = await visit.run();
    return code ?? 128 + os.constants.signals[leftBy ?? "SIGHUP"];
  } finally {
    stdin.unpipe().pause();
    if (keys) leaveRawMode(code === null || code > 128);
  }
}
