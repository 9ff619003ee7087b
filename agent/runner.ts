import fs from "node:fs";
import path from "node:path";
import { type AttemptRef, keyOf, type Order } from "../src/protocol/frames.ts";
import { Attempt, type Services } from "./attempt.ts";
import { inheritedEnvironment, jobEnvironment } from "./environment.ts";
import { type Ending, type Entry, Execution, readEntry } from "./execution.ts";
import { messageOf } from "./files.ts";
import { Janitor } from "./janitor.ts";
import { findWritableCgroup } from "./process/cgroup.ts";
import { BOOT_ID, sinceBootMs } from "./process/identity.ts";
import { installSupervisor } from "./process/supervisor.ts";
import type { Identity, StateDir } from "./state-dir.ts";

export interface RunnerOptions {
  env: Record<string, string>;
  sharedDir?: string;
  keepMiB: number;
  useCgroup: boolean;
}

/** The attempts in this worker's journal. */
export class Runner {
  readonly attempts = new Map<string, Attempt>();
  readonly #state: StateDir;
  readonly #identity: Identity;
  readonly #options: RunnerOptions;
  readonly #services: Services;
  readonly #inherited = inheritedEnvironment(process.env);
  readonly #janitor: Janitor;
  readonly #script: string;
  readonly #cgroup: string | undefined;

  constructor(state: StateDir, identity: Identity, options: RunnerOptions, services: Services) {
    this.#state = state;
    this.#identity = identity;
    this.#options = options;
    this.#services = services;
    this.#script = installSupervisor(state.path);
    this.#cgroup = options.useCgroup ? findWritableCgroup() : undefined;
    this.#janitor = new Janitor(
      state,
      options.keepMiB,
      () => this.running().map(({ execution }) => execution.entry),
      services.note,
    );
  }

  /** Picks up what an earlier agent left, running or finished. */
  recover(): void {
    for (const name of fs.readdirSync(this.#state.attempts)) {
      const dir = path.join(this.#state.attempts, name);
      const entry = readEntry(dir);
      if (entry) this.#see(new Execution(entry, dir, this.#identity.name, this.#inherited));
      else fs.rmSync(dir, { recursive: true, force: true });
    }
    this.#janitor.sweepSoon();
  }

  start(order: Order, contactMs: number): void {
    const key = keyOf(order.ref);
    const { sharedDir, env: machineEnv } = this.#options;
    // With the journal's id, since two ranks of a gang can share a machine.
    const run = `${key}-${this.#identity.journalId.slice(0, 6)}`;
    const entry: Entry = {
      order,
      bootId: BOOT_ID,
      startedAtMs: sinceBootMs(),
      run,
      script: this.#script,
      cgroup: this.#cgroup ? path.join(this.#cgroup, `labq-${run}`) : null,
      workDir: path.join(this.#state.work, key),
      checkpointDir: path.join(
        sharedDir ? path.join(sharedDir, "checkpoints") : this.#state.checkpoints,
        `${order.ref.jobId}`,
      ),
    };
    const worker = this.#identity.name;
    const execution = new Execution(entry, path.join(this.#state.attempts, key), worker, this.#inherited);
    const { cards } = this.#services.gpus.condition();
    execution.journal(
      jobEnvironment(order, { worker, run, checkpointDir: entry.checkpointDir, machineEnv, cards }),
      contactMs,
    );
    this.#services.note(`job ${order.ref.jobId}: attempt ${order.ref.attempt} starts, for ${order.owner}`);
    this.#see(execution);
  }

  find(ref: AttemptRef): Attempt | undefined {
    return this.attempts.get(keyOf(ref));
  }

  running(): Attempt[] {
    return [...this.attempts.values()].filter(({ hasExited }) => !hasExited);
  }

  renewLeases(contactMs: number): void {
    for (const { execution, ref } of this.running()) {
      try {
        execution.renewLease(contactMs);
      } catch (error) {
        this.#services.note(`job ${ref.jobId}: cannot renew its lease: ${messageOf(error)}`);
      }
    }
  }

  #see(execution: Execution): void {
    const attempt = new Attempt(execution, this.#services);
    const { ref } = attempt;
    this.attempts.set(keyOf(ref), attempt);
    const onExit = (ending: Ending) => {
      this.#services.note(`job ${ref.jobId}: ${ending.failure?.message ?? `exited with code ${ending.exitCode}`}`);
      this.#janitor.tidyAfter(execution.entry, ending.exitCode === 0 && ending.failure === null);
    };
    attempt.see(onExit).then(
      () => this.attempts.delete(keyOf(ref)),
      (error: unknown) => {
        // Its processes may live on, so it must not be written off. A new agent picks it up from the journal.
        if (!attempt.hasExited) throw error;
        this.#services.note(`job ${ref.jobId}: cannot clear its files: ${messageOf(error)}`);
        this.attempts.delete(keyOf(ref));
      },
    );
  }
}
