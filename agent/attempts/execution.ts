// One attempt's processes, from the journal entry to the moment when all of them are gone.

import fs from "node:fs";
import path from "node:path";
import {
  discardIfEmpty,
  readIfExists,
  readRecord,
  removeIfEmpty,
  removeTree,
  withoutDisk,
  writeRecord,
} from "../../src/node/files.ts";
import { BOOT_ID, sinceBootMs } from "../../src/node/processes.ts";
import type { Reason } from "../../src/protocol/fields.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { PREPARATION_OVERRAN } from "../../src/protocol/frames.ts";
import type { SignalName, SignalTarget } from "../../src/protocol/signals.ts";
import { Masker } from "../logs/masker.ts";
import { isWorkerFault } from "../machine/worker-fault.ts";
import { ToolFailure } from "../prepare/tool.ts";
import type { Launch } from "../process/job-script.ts";
import { MissingProgram } from "../process/programs.ts";
import type { ShellPool } from "../process/shells.ts";
import { Supervisor, type Trace } from "../process/supervisor.ts";
import { Visitors } from "../process/visitors.ts";
import { type Ending, endingOf } from "./ending.ts";
import { type Entry, writeEntry } from "./entry.ts";

const POLL_MS = 250;
const OWN_POLL_MS = 1000;
const TIMER_MS_MAX = 2 ** 31 - 1;
/** How many more polls a supervisor gets when it is unclear whether it has died. */
const DOUBTS_MAX = 8;

export type Prepare = (stopped: AbortSignal) => Promise<Launch>;

class PreparationAborted extends Error {}

export class Execution {
  readonly entry: Entry;
  readonly dir: string;
  readonly visitors: Visitors;
  readonly #output: string;
  readonly #worker: string;
  readonly #currentScript: string;
  readonly #supervisor: Supervisor;
  #failure: Reason | undefined;
  readonly #stopped = new AbortController();
  #signalled: Promise<unknown> = Promise.resolve();
  #isJournalled = true;
  #isStopping = false;
  #hasEnded = false;

  constructor(entry: Entry, dir: string, worker: string, shells: ShellPool) {
    this.entry = entry;
    this.dir = dir;
    this.visitors = new Visitors(entry, dir, shells);
    this.#output = path.join(dir, "output");
    this.#worker = worker;
    this.#currentScript = shells.script;
    this.#supervisor = new Supervisor(entry, dir, shells);
  }

  /** If this fails, as on a full disk, nothing has run and `run` reports it. */
  journal(contactMs: number): void {
    try {
      fs.mkdirSync(this.dir, { recursive: true, mode: 0o700 });
      this.#supervisor.writeTerms(contactMs);
      writeEntry(this.dir, this.entry);
    } catch (error) {
      this.#isJournalled = false;
      this.#failure = this.#startFailure(error);
    }
  }

  /**
   * Starts the command unless it has been started, by this agent or an earlier one, and waits until nothing of it is left.
   * A stop aborts `prepare`, and the attempt ends only once `prepare` has given up.
   */
  async run(prepare: Prepare, onStarted: () => void): Promise<Ending> {
    try {
      return await this.#run(prepare, onStarted);
    } finally {
      this.#hasEnded = true;
      const { cgroup, tmpDir } = this.entry;
      this.visitors.removeCgroup();
      if (cgroup) removeIfEmpty(cgroup);
      if (tmpDir && !discardIfEmpty(tmpDir)) await removeTree(tmpDir).catch(() => {});
    }
  }

  extend(timeLimitSeconds: number): void {
    // If the disk refuses, the next reminder tries again.
    if (!this.#hasEnded) withoutDisk(() => this.#supervisor.extend(timeLimitSeconds));
  }

  /** Does nothing before the command has started. Signals go out in the order in which they came. */
  signal(name: SignalName, target: SignalTarget): void {
    if (this.#hasEnded || this.entry.bootId !== BOOT_ID) return;
    this.#signalled = this.#signalled.then(() => this.#supervisor.signal(name, target)).catch(() => {});
  }

  /** `failure` is given when the agent itself has decided to stop the job. */
  stop(failure?: Reason): void {
    if (this.#hasEnded || this.#isStopping || !this.#isJournalled || this.entry.bootId !== BOOT_ID) return;
    this.#isStopping = true;
    this.#stopped.abort();
    if (failure) this.#remember(failure);
    // If the stopper could not run, the next reminder tries again.
    void this.#supervisor.stop(failure ? "failure" : "requested").then((hasStopped) => (this.#isStopping = hasStopped));
  }

  renewLease(contactMs: number): void {
    if (!this.#hasEnded && this.#isJournalled && this.entry.order.leaseSeconds !== null)
      this.#supervisor.renewLease(contactMs);
  }

  /** How long ago the attempt ended. That is long only if no agent was running then. */
  endedAgoSeconds(): number {
    return Math.floor(this.#supervisor.doneAgoMs() / 1000);
  }

  /** The command's own process, as PID:START. */
  main(): string | undefined {
    return this.#supervisor.main();
  }

  async #run(prepare: Prepare, onStarted: () => void): Promise<Ending> {
    const supervisor = this.#supervisor;
    if (!this.#isJournalled)
      return { exitCode: null, failure: this.#failure ?? null, neverRan: true, isWorkersFault: true };
    if (this.entry.bootId !== BOOT_ID) {
      const trace = supervisor.trace();
      await supervisor.removeContainer();
      // A death by a signal may have been the shutdown's doing, even if the supervisor did not notice one.
      const hadFinished = trace.isDone && trace.exitCode !== null && trace.exitCode <= 128;
      return hadFinished
        ? this.#endingOf(trace)
        : { exitCode: null, failure: { code: "worker_lost", message: `${this.#worker} rebooted` } };
    }

    let exited: Promise<unknown> | undefined;
    if (supervisor.liveness() === "unclaimed" && !supervisor.trace().isDone) {
      try {
        const launch = await this.#prepare(prepare);
        exited = (await supervisor.run(launch)).finished;
        onStarted();
      } catch (error) {
        return this.#endUnstarted(error);
      }
    } else if (supervisor.main() !== undefined) {
      onStarted();
    }

    await this.#outliveSupervisor(exited);
    if (exited && supervisor.liveness() === "unclaimed")
      return this.#endUnstarted(new Error("its supervisor could not write to the state folder"));
    return this.#endingOf(supervisor.trace());
  }

  async #prepare(prepare: Prepare): Promise<Launch> {
    const { order, startedAtMs } = this.entry;
    const signals = [this.#stopped.signal];
    if (order.prepareSeconds !== undefined) {
      const leftMs = startedAtMs + order.prepareSeconds * 1000 - sinceBootMs();
      signals.push(AbortSignal.timeout(Math.min(TIMER_MS_MAX, Math.max(0, Math.ceil(leftMs)))));
    }
    const signal = AbortSignal.any(signals);
    const launch = await prepare(signal).catch((error: unknown) =>
      signal.aborted ? undefined : Promise.reject(error),
    );
    if (!launch || signal.aborted) throw new PreparationAborted();
    // An earlier agent journalled the attempt, but this agent's script is the one that will run it.
    if (this.entry.script !== this.#currentScript)
      writeEntry(this.dir, Object.assign(this.entry, { script: this.#currentScript }));
    return launch;
  }

  #unstartedReason(error: unknown): Reason {
    if (this.#stopped.signal.aborted) return this.#failure ?? { code: "stopped", message: "stopped before it started" };
    if (!(error instanceof PreparationAborted)) return this.#startFailure(error);
    const message = `its preparation on ${this.#worker} took so long that it would have delayed a job with a reservation, or run into a planned drain`;
    return { code: PREPARATION_OVERRAN, message };
  }

  /** An earlier agent's supervisor may be about to claim the attempt, so it is stopped even though it never ran here. */
  async #endUnstarted(error: unknown): Promise<Ending> {
    const failure = this.#unstartedReason(error);
    if (error instanceof ToolFailure) withoutDisk(() => fs.appendFileSync(this.#output, error.output));
    this.#remember(failure);
    if (await this.#supervisor.stop("failure")) this.#markDone();
    return {
      exitCode: null,
      failure,
      neverRan: true,
      isJobsFault: !(error instanceof MissingProgram || isWorkerFault(error)),
      isWorkersFault: isWorkerFault(error),
    };
  }

  /** `exited` is given for a supervisor that this agent started, whose end need not wait for a poll. */
  async #outliveSupervisor(exited: Promise<unknown> | undefined): Promise<void> {
    const supervisor = this.#supervisor;
    let isOurs = exited !== undefined;
    let wake = () => {};
    void exited?.then(() => {
      isOurs = false;
      wake();
    });
    for (let doubts = 0; ; ) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, isOurs ? OWN_POLL_MS : POLL_MS);
        wake = () => resolve(clearTimeout(timer));
      });
      if (supervisor.trace().isDone) return;
      const liveness = supervisor.liveness();
      if (liveness === "alive" || (liveness === "unclaimed" && isOurs)) continue;
      // The claim, or the end of the output, may still be on its way. An escaped process could delay the latter for ever.
      if ((liveness === "claiming" || supervisor.trace().isGone) && doubts++ < DOUBTS_MAX) continue;
      // The supervisor has died. The attempt's resources are free only once all that it started has been stopped.
      if (!fs.existsSync(this.dir) || (await this.#supervisor.stop("orphaned"))) return this.#markDone();
    }
  }

  #endingOf(trace: Trace): Ending {
    return endingOf({
      entry: this.entry,
      trace,
      worker: this.#worker,
      agentsReason: () => this.#failure ?? readRecord<Reason>(path.join(this.dir, "failure.json")),
      // A container that never started has printed nothing, so the log is its engine's and is short.
      startFailure: (message) => this.#startFailure(message ?? engineErrorIn(readIfExists(this.#output) ?? "")),
    });
  }

  #startFailure(error: unknown): Reason {
    const message =
      error instanceof MissingProgram ? error.message : `${this.#worker} could not start it: ${messageOf(error)}`;
    // A tool may have printed a secret, and everybody can read a job's reason.
    const masked = new Masker(this.#output, this.dir).mask(Buffer.from(message));
    return { code: "start_failed", message: masked.toString().slice(0, 500) };
  }

  #remember(failure: Reason): void {
    this.#failure = failure;
    withoutDisk(() => writeRecord(path.join(this.dir, "failure.json"), failure));
  }

  #markDone(): void {
    withoutDisk(() => this.#supervisor.markDone());
  }
}

function engineErrorIn(log: string): string {
  const lines = log.trim().split("\n");
  return lines.find((line) => /error/i.test(line)) ?? lines[0] ?? "";
}
