// One node's tasks of a step, as a caller on another machine sees them.

import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import type { Client } from "../../client/client.ts";
import { LivePace } from "../../client/visit-pace.ts";
import { type NodePlan, taskExit } from "../../protocol/step.ts";
import type { Terminal } from "../../protocol/visit.ts";
import { Visit } from "../visit.ts";
import type { StepSignal, Surroundings } from "./tasks.ts";

export interface StepAddress {
  jobId: number;
  rank: number;
  /** Random. */
  id: string;
}

type Streams = Omit<Surroundings, "own" | "workDir" | "onStarted" | "onGroups">;

export class RemoteTasks {
  readonly ended: Promise<void>;
  readonly #visit: Visit;
  /** TERM and KILL stay here, and are sent on each socket, since repeating them does nothing. */
  #signals: StepSignal[] = [];
  #hasBegun = false;

  constructor(client: Client, address: StepAddress, plan: NodePlan, streams: Streams, onOutage: (why: string) => void) {
    const { stdin, stdout, stderr, terminal, onExit } = streams;
    const events = new PassThrough();
    const lines = createInterface(events).on("line", (line) => onExit(taskExit.parse(JSON.parse(line))));
    this.#visit = new Visit(client, {
      ...{ ...address, kind: "step", request: { step: plan, terminal }, stdout, stderr, events, onOutage },
      stdin: plan.tasks.some((task) => task.stdin === "caller") ? stdin : undefined,
      pace: new LivePace({ acknowledgesSoon: false }),
      patienceMs: Number.POSITIVE_INFINITY,
      onConnected: () => {
        this.#hasBegun = true;
        this.#sendSignals();
      },
    });
    this.ended = this.#visit.run().then(async () => {
      await new Promise((resolve) => {
        lines.on("close", resolve);
        events.end();
      });
    });
  }

  /** A signal waits for a connection. But a kill is not held up by a node that was never reached. */
  async signal(name: StepSignal): Promise<void> {
    if (name === "KILL" && !this.#hasBegun) return this.#visit.hangUp();
    this.#signals.push(name);
    if (this.#visit.isConnected) this.#sendSignals();
  }

  resize(size: Omit<Terminal, "type">): void {
    this.#visit.instruct({ type: "resize", ...size });
  }

  #sendSignals(): void {
    for (const signal of this.#signals) this.#visit.instruct({ type: "signal", signal });
    this.#signals = [...new Set(this.#signals.filter((name) => name === "TERM" || name === "KILL"))];
  }
}

/** Kills the tasks of a caller that has gone. It keeps trying for as long as that rank runs. */
export async function endRemoteTasks(client: Client, address: StepAddress): Promise<void> {
  const ignored = new PassThrough().resume();
  const visit: Visit = new Visit(client, {
    ...{ ...address, kind: "step", request: {}, stdout: ignored, stderr: ignored, events: ignored },
    patienceMs: Number.POSITIVE_INFINITY,
    onOpened: () => visit.hangUp(),
  });
  await visit.run();
}
