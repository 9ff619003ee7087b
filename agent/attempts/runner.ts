import fs from "node:fs";
import path from "node:path";
import { sleep } from "../../src/client/backoff.ts";
import { BOOT_ID, sinceBootMs } from "../../src/node/processes.ts";
import { messageOf } from "../../src/protocol/format.ts";
import { type AttemptRef, keyOf, type Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import { sharedFolderOf } from "../checkpoints/folders.ts";
import type { CheckpointHolder } from "../checkpoints/holder.ts";
import type { TreeCache } from "../inputs/tree-cache.ts";
import type { DiskGauge } from "../machine/disk.ts";
import { PortFinder } from "../machine/ports.ts";
import type { Identity, StateDir } from "../machine/state-dir.ts";
import { metricsFileOf } from "../metrics/source.ts";
import type { Cache } from "../prepare/cache.ts";
import type { Builds } from "../prepare/deps/builds.ts";
import { chooseTmpDir, isEmptyOrShared } from "../prepare/folders.ts";
import { readPort } from "../prepare/launch-context.ts";
import { type PrepareOptions, Preparer } from "../prepare/preparer.ts";
import { findWritableCgroup } from "../process/cgroup.ts";
import { ShellPool } from "../process/shells.ts";
import { installSupervisor } from "../process/supervisor.ts";
import { BatchJobs } from "../slurm/batch.ts";
import { Attempt, type Services } from "./attempt.ts";
import type { Ending } from "./ending.ts";
import { type Entry, readEntry } from "./entry.ts";
import { Execution } from "./execution.ts";
import { Janitor } from "./janitor.ts";

const SHUTDOWN_POLL_MS = 100;
const SHUTDOWN_REPORT_MS = 15_000;

export interface RunnerOptions extends PrepareOptions {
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
  readonly #shells: ShellPool;
  readonly #janitor: Janitor;
  readonly #preparer: Preparer;
  readonly #batchJobs: BatchJobs;
  readonly #ports = new PortFinder();
  readonly #cgroup: string | undefined;

  constructor(
    state: StateDir,
    identity: Identity,
    options: RunnerOptions,
    services: Omit<Services, "hasNoLocalCheckpoints" | "sshDirOf" | "metricsFileOf"> & {
      cache: Cache;
      builds: Builds;
      trees: TreeCache;
      holder: CheckpointHolder;
      disk: DiskGauge;
      connectedForMs(): number;
    },
  ) {
    this.#state = state;
    this.#identity = identity;
    this.#options = options;
    this.#services = {
      ...services,
      hasNoLocalCheckpoints: ({ checkpointDir }) => isEmptyOrShared(checkpointDir, state),
      // Not in the attempt's own folder, which the job's user cannot open.
      sshDirOf: (ref) => path.join(state.path, `ssh-${keyOf(ref)}`),
      metricsFileOf: (ref) => metricsFileOf(state, ref),
    };
    const batchJobs = new BatchJobs(state, services.client, options.runAs !== undefined);
    this.#batchJobs = batchJobs;
    this.#preparer = new Preparer(state, identity.name, options, {
      ...services,
      batchJobs,
      findPort: () => this.findPort(),
    });
    this.#shells = new ShellPool(installSupervisor(state.path), state.attempts);
    this.#cgroup = options.useCgroup ? findWritableCgroup() : undefined;
    this.#janitor = new Janitor(
      state,
      services.disk,
      options.keepMiB,
      () =>
        [...this.attempts.values()]
          .filter(({ isDoneWithFolders }) => !isDoneWithFolders)
          .map(({ execution }) => execution.entry),
      (dir) => services.holder.isReading(dir),
      services.note,
    );
  }

  /** Picks up what an earlier agent left, running or finished. */
  recover(): void {
    for (const name of fs.readdirSync(this.#state.attempts)) {
      const dir = path.join(this.#state.attempts, name);
      const entry = readEntry(dir);
      if (entry) this.#runToEnd(new Execution(entry, dir, this.#identity.name, this.#shells));
      else fs.rmSync(dir, { recursive: true, force: true });
    }
    this.#batchJobs.recover((key) => this.attempts.has(key));
    this.#state.replenishSpares();
    this.#janitor.cleanSoon();
  }

  start(order: Order, contactMs: number): void {
    const key = keyOf(order.ref);
    const { sharedDir } = this.#options;
    // With the journal's id, since two ranks of a gang can share a machine.
    const run = `${key}-${this.#identity.journalId.slice(0, 6)}`;
    const entry: Entry = {
      order,
      bootId: BOOT_ID,
      startedAtMs: sinceBootMs(),
      run,
      script: this.#shells.script,
      cgroup: this.#cgroup ? path.join(this.#cgroup, `labq-${run}`) : null,
      workDir: specOf(order).workdir ?? path.join(this.#state.work, key),
      checkpointDir:
        sharedDir && order.checkpoints?.isShared !== false
          ? sharedFolderOf(sharedDir, { jobId: order.ref.jobId, clusterId: order.clusterId })
          : path.join(this.#state.checkpoints, `${order.ref.jobId}`),
      tmpDir: order.image === undefined ? chooseTmpDir(this.#options.env) : undefined,
    };
    const execution = new Execution(entry, path.join(this.#state.attempts, key), this.#identity.name, this.#shells);
    execution.journal(contactMs);
    this.#services.note(`job ${order.ref.jobId}: attempt ${order.ref.attempt} starts, for ${order.owner}`);
    this.#runToEnd(execution);
  }

  /** Call while the disk is too full for new jobs. */
  freeRoom(): void {
    this.#janitor.cleanSoon();
  }

  find(ref: AttemptRef): Attempt | undefined {
    return this.attempts.get(keyOf(ref));
  }

  running(): Attempt[] {
    return [...this.attempts.values()].filter(({ hasExited }) => !hasExited);
  }

  /** Stops every job with its grace. Resolves when none is left. */
  async stopForShutdown(): Promise<void> {
    const reason = { code: "worker_lost", message: `${this.#identity.name} shut down` };
    for (; this.running().length > 0; await sleep(SHUTDOWN_POLL_MS))
      for (const { execution } of this.running()) execution.stop(reason);
    // What is not acknowledged by then stays in the journal, and is sent after the next boot.
    for (let polls = SHUTDOWN_REPORT_MS / SHUTDOWN_POLL_MS; polls > 0 && this.attempts.size > 0; polls--)
      await sleep(SHUTDOWN_POLL_MS);
  }

  /** A free port that has not been given to any running job, which may not be listening yet. */
  findPort(): Promise<number | undefined> {
    return this.#ports.find(
      this.running().flatMap(({ execution }) => [
        execution.entry.order.gang?.masterPort ?? 0,
        readPort(execution.dir) ?? 0,
      ]),
    );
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

  #runToEnd(execution: Execution): void {
    const attempt = new Attempt(execution, this.#services);
    const { ref } = attempt;
    this.attempts.set(keyOf(ref), attempt);
    const tidy = ({ exitCode, failure }: Ending) => {
      this.#batchJobs.tidyAfter(execution.entry.order);
      try {
        this.#janitor.tidyAfter(execution.entry, exitCode === 0 && failure === null);
      } catch (error) {
        this.#services.note(`job ${ref.jobId}: cannot tidy up: ${messageOf(error)}`);
      }
    };
    attempt
      .runToEnd((waiter) => this.#preparer.prepare(execution.entry, execution.dir, waiter), tidy)
      .then(
        () => this.attempts.delete(keyOf(ref)),
        (error: unknown) => {
          // Its processes may still be running. Crashing lets the next agent pick the attempt up from the journal.
          if (!attempt.hasExited) throw error;
          this.#services.note(`job ${ref.jobId}: cannot clear its files: ${messageOf(error)}`);
          this.attempts.delete(keyOf(ref));
        },
      );
  }
}
