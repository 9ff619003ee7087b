// The visits of one attempt, and the console of an interactive one.

import fs from "node:fs";
import path from "node:path";
import { sleep } from "../../src/client/backoff.ts";
import { readRecord, withoutDisk, writeRecord } from "../../src/node/files.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import {
  ABANDONED_AFTER_SECONDS,
  VISITS_PER_ATTEMPT_MAX,
  type VisitKind,
  type VisitMessage,
} from "../../src/protocol/visit.ts";
import type { Execution } from "../attempts/execution.ts";
import { appendOutput } from "../logs/attempt-log.ts";
import { commandOf, launchIn } from "../prepare/launch.ts";
import { type LaunchContext, readLaunchContext } from "../prepare/launch-context.ts";
import { findTool } from "../process/programs.ts";
import { handToRunner } from "../steps/runner-process.ts";
import { consoleDirOf, hasConsole } from "./console.ts";
import { signalInContainer } from "./container-signal.ts";
import { launchOfVisit, withTerminal } from "./launches.ts";
import { Visit } from "./visit.ts";
import { VisitProcess } from "./visit-process.ts";

/** A visit's folder is this and its id. */
const PREFIX = "visit-";
const CLIENT_FILE = "client.json";
/** An escaped process could write to a console for ever. */
const DRAIN_MS_MAX = 3000;
const LOST = "what was opened there has gone: it was abandoned, or the job or its agent has started again";

/** Who is connected to a console. */
interface ConsoleClient {
  id: string;
  isPrivate: boolean | undefined;
}

type Open = VisitMessage<"open">;

export class Visits {
  readonly #execution: Execution;
  readonly #sshDir: string;
  readonly #isConnected: () => boolean;
  /** By id. */
  readonly #visits = new Map<string, Promise<Visit>>();
  /** The ids of those that an earlier agent started. */
  readonly #takenOver = new Set<string>();
  readonly #hosted = new Set<Visit>();
  #console: Visit | undefined;
  #consoleClient: ConsoleClient | undefined;
  #isRunning = false;

  constructor(execution: Execution, sshDir: string, isConnected: () => boolean) {
    this.#execution = execution;
    this.#sshDir = sshDir;
    this.#isConnected = isConnected;
  }

  /** Call once the attempt's command has been started. Takes up what an earlier agent left. */
  begin(): void {
    this.#isRunning = true;
    const { entry, visitors } = this.#execution;
    // An agent may have died while it removed one of these folders.
    if (hasConsole(entry)) withoutDisk(() => this.#openConsole());
    const names = fs.existsSync(visitors.dir) ? fs.readdirSync(visitors.dir) : [];
    for (const name of names) if (name.startsWith(PREFIX)) withoutDisk(() => this.#takeOver(name.slice(PREFIX.length)));
  }

  /** Call once the attempt's processes have gone. Resolves when the console's last output is in the log. */
  async end(): Promise<void> {
    this.#isRunning = false;
    if (this.#execution.visitors.haveCome) fs.rmSync(this.#sshDir, { recursive: true, force: true });
    for (const visit of this.#visits.values()) visit.then((each) => each.endWithSocket()).catch(() => {});
    if (!this.#console) return;
    const { process, streams } = this.#console;
    process.giveUp();
    streams.widenWindow();
    await Promise.race([process.ended, sleep(DRAIN_MS_MAX)]);
    process.remove();
  }

  get isAnybodyAtWork(): boolean {
    return [this.#console, ...this.#hosted].some((visit) => visit?.isAttended);
  }

  /** The visit that a socket is for, which is started unless it has been. */
  async find(kind: Exclude<VisitKind, "step">, isResumed: boolean, open: Open): Promise<Visit> {
    const known = await (open.id === this.#consoleClient?.id ? this.#console : this.#visits.get(open.id));
    // Its client has no epoch by which to notice that output may have been lost.
    if (this.#takenOver.has(open.id) && !open.resume) await known?.hangUp("its agent restarted as it began");
    if (known && !known.hasClientLeft) return known;
    if (known || isResumed) throw new Error(LOST);
    // It was stopped before anybody came, which its exit tells the client.
    if (kind === "console" && !this.#consoleClient && this.#console?.process.hasExited) return this.#console;
    if (open.terminal && !(await findTool("script")))
      throw new Error("a terminal needs the program script on the worker, from the package util-linux");
    const context = this.#requireContext();
    if (kind === "console") return this.#startConsole(context, open);
    if (this.#visits.size >= VISITS_PER_ATTEMPT_MAX) await this.#dropUnfetched();
    if (this.#visits.size >= VISITS_PER_ATTEMPT_MAX)
      throw new Error(`${VISITS_PER_ATTEMPT_MAX} commands and shells run in it at once, which is the limit`);
    const starting = this.#visits.get(open.id) ?? this.#start(kind, context, open);
    this.#visits.set(open.id, starting);
    starting.catch(() => this.#visits.delete(open.id));
    return starting;
  }

  /** Hands one socket of a step to the attempt's step runner. Rejects if there can be no runner. */
  async admitStep(url: string, ticket: string): Promise<void> {
    await handToRunner(this.#execution.dir, () => this.#requireContext(), url, ticket);
  }

  /** Gives up the oldest visit whose process has exited and whose client has not come back for the result. */
  async #dropUnfetched(): Promise<void> {
    const all = await Promise.all([...this.#visits.values()].map((visit) => visit.catch(() => undefined)));
    await all.find((visit) => visit?.process.hasExited && !visit.isConnected)?.hangUp("its client has left");
  }

  #requireContext(): LaunchContext {
    if (!this.#isRunning) throw new Error("it is not running");
    const context = readLaunchContext(this.#execution.dir);
    if (!context) throw new Error("it was started by labq 0.1.0, which kept no record of how to enter it");
    return context;
  }

  async #start(kind: Exclude<VisitKind, "console" | "step">, context: LaunchContext, open: Open): Promise<Visit> {
    const { visitors } = this.#execution;
    const marker = visitors.markerOf(open.id);
    visitors.admit();
    const launch = launchOfVisit(kind, open, { ...context, env: { ...context.env, LABQ_RUN: marker } }, this.#sshDir);
    const process = await VisitProcess.spawn(path.join(visitors.dir, PREFIX + open.id), marker);
    process.start(launch, { terminal: open.terminal, cgroup: visitors.cgroup, uid: context.account?.uid });
    return this.#host(open.id, process);
  }

  #takeOver(id: string): void {
    const process = new VisitProcess(path.join(this.#execution.visitors.dir, PREFIX + id));
    process.giveUpUnlessAlive();
    this.#takenOver.add(id);
    this.#visits.set(id, Promise.resolve(this.#host(id, process)));
  }

  #host(id: string, process: VisitProcess): Visit {
    const execution = this.#execution;
    const marker = execution.visitors.markerOf(id);
    const visit: Visit = new Visit(process, {
      abandonedAfterSeconds: this.#abandonedAfterSeconds(),
      isSilenceExcused: () => this.#isRunning && !this.#isConnected(),
      // The owner of an interactive job may be at work in another shell, or in an editor over ssh.
      onHeard: () => this.#console?.hear(),
      async signal(name) {
        const context = readLaunchContext(execution.dir);
        if (!context || !(await signalInContainer(context, marker, name))) await process.signal(name);
      },
      explainKill: () => (this.#isRunning ? execution.visitors.whyStopped : "the job has ended"),
      onLeft: () => {
        this.#visits.delete(id);
        this.#hosted.delete(visit);
        withoutDisk(() => process.remove());
      },
    });
    this.#hosted.add(visit);
    return visit;
  }

  #openConsole(): void {
    const execution = this.#execution;
    const process = new VisitProcess(consoleDirOf(execution));
    this.#consoleClient = readRecord<ConsoleClient>(path.join(process.dir, CLIENT_FILE));
    this.#console = new Visit(process, {
      abandonedAfterSeconds: this.#abandonedAfterSeconds(),
      isSilenceExcused: () => this.#isRunning && !this.#isConnected(),
      // When its client leaves, the job is stopped with its grace period, which SIGHUP would cut short.
      signal: async (name) => (name === "HUP" ? undefined : process.signal(name)),
      explainKill: () => undefined,
      onLeft: (message) => process.hasExited || execution.stop({ code: "abandoned", message }),
    });
    const log = (bytes: Buffer) =>
      this.#consoleClient?.isPrivate || withoutDisk(() => appendOutput(execution.dir, bytes));
    for (const output of [process.stdout, process.stderr]) output.on("data", log);
  }

  #startConsole(context: LaunchContext, { id, terminal, isPrivate }: Open): Visit {
    const visit = this.#console;
    if (!visit) throw new Error("it is not interactive");
    if (this.#consoleClient && this.#consoleClient.id !== id) throw new Error("another client has its input");
    if (this.#consoleClient) return visit;
    this.#consoleClient = { id, isPrivate };
    writeRecord(path.join(visit.process.dir, CLIENT_FILE), this.#consoleClient);
    const argv = commandOf(specOf(this.#execution.entry.order), context);
    const launch = launchIn(withTerminal(context, terminal), argv, { input: terminal ? "terminal" : "pipe" });
    visit.process.start(launch, { terminal, cgroup: null, uid: context.account?.uid });
    return visit;
  }

  #abandonedAfterSeconds(): number {
    const { interactive, offlineLimitSeconds } = specOf(this.#execution.entry.order);
    return (interactive && offlineLimitSeconds) || ABANDONED_AFTER_SECONDS;
  }
}
