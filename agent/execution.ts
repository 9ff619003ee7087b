// One attempt's processes, from the journal entry to the moment when all of them are gone.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { sleep } from "../src/client/backoff.ts";
import type { Reason } from "../src/protocol/fields.ts";
import { formatDuration } from "../src/protocol/format.ts";
import type { Exit, Order } from "../src/protocol/frames.ts";
import { hasCode, messageOf, readRecord, removeIfEmpty, writeRecord } from "./files.ts";
import { BOOT_ID } from "./process/identity.ts";
import { describeMissing, findProgram } from "./process/programs.ts";
import { type Cause, Supervisor, type Trace } from "./process/supervisor.ts";

const POLL_MS = 250;

/** The journal's record of an attempt. It is written before anything is spawned. */
export interface Entry {
  order: Order;
  bootId: string;
  /** Since that boot. */
  startedAtMs: number;
  /** Marks the attempt's processes. */
  run: string;
  script: string;
  cgroup: string | null;
  workDir: string;
  checkpointDir: string;
}

export type Ending = Pick<Exit, "exitCode" | "failure">;

export function readEntry(dir: string): Entry | undefined {
  return readRecord<Entry>(path.join(dir, "entry.json"));
}

export class Execution {
  readonly entry: Entry;
  readonly dir: string;
  readonly #worker: string;
  readonly #inherited: NodeJS.ProcessEnv;
  readonly #supervisor: Supervisor;
  #failure: Reason | undefined;
  #isJournalled = true;
  #isStopping = false;
  #hasEnded = false;

  constructor(entry: Entry, dir: string, worker: string, inherited: NodeJS.ProcessEnv) {
    this.entry = entry;
    this.dir = dir;
    this.#worker = worker;
    this.#inherited = inherited;
    this.#supervisor = new Supervisor(entry.script, dir, inherited);
  }

  /** If this fails, as on a full disk, nothing has run and `run` reports it. */
  journal(env: Record<string, string>, contactMs: number): void {
    try {
      fs.mkdirSync(this.dir, { recursive: true, mode: 0o700 });
      this.#supervisor.prepare({ ...this.entry, env }, contactMs);
      writeRecord(path.join(this.dir, "entry.json"), this.entry);
    } catch (error) {
      this.#isJournalled = false;
      this.#failure = this.#startFailure(error);
    }
  }

  /** Starts the command unless it has been started, by this agent or an earlier one, and waits until nothing of it is left. */
  async run(onStarted: () => void): Promise<Ending> {
    try {
      return await this.#run(onStarted);
    } finally {
      this.#hasEnded = true;
      if (this.entry.cgroup) removeIfEmpty(this.entry.cgroup);
    }
  }

  /** `failure` is the agent's own reason; without one, the scheduler asked. */
  stop(failure?: Reason): void {
    if (this.#hasEnded || this.#isStopping || !this.#isJournalled || this.entry.bootId !== BOOT_ID) return;
    this.#isStopping = true;
    if (failure) this.#remember(failure);
    // If the stopper could not run, the next reminder tries again.
    void this.#stopAndWait(failure ? "failure" : "requested").then((hasStopped) => (this.#isStopping = hasStopped));
  }

  renewLease(contactMs: number): void {
    if (!this.#hasEnded && this.#isJournalled && this.entry.order.leaseSeconds !== null)
      this.#supervisor.renewLease(contactMs);
  }

  /** The command's own process, as PID:START. */
  main(): string | undefined {
    return this.#supervisor.main();
  }

  async #run(onStarted: () => void): Promise<Ending> {
    const supervisor = this.#supervisor;
    if (!this.#isJournalled) return { exitCode: null, failure: this.#failure ?? null };
    if (this.entry.bootId !== BOOT_ID) {
      const trace = supervisor.trace();
      // A shutdown sends SIGTERM first, and what the job exits with then says nothing of its work.
      const hadFinished = trace.isDone && trace.exitCode !== null && trace.exitCode <= 128;
      return hadFinished
        ? this.#endingOf(trace)
        : { exitCode: null, failure: { code: "worker_lost", message: `${this.#worker} rebooted` } };
    }

    if (supervisor.liveness() === "unclaimed" && !supervisor.trace().isDone) {
      try {
        const child = await this.#spawn();
        onStarted();
        await once(child, "exit");
        if (supervisor.liveness() === "unclaimed")
          throw new Error("its supervisor could not write to the state folder");
      } catch (error) {
        return this.#endUnstarted(error);
      }
    } else if (supervisor.main() !== undefined) {
      onStarted();
    }

    await this.#outliveSupervisor();
    return this.#endingOf(supervisor.trace());
  }

  async #spawn(): Promise<ChildProcess> {
    const { order, workDir, checkpointDir, cgroup } = this.entry;
    fs.mkdirSync(workDir, { recursive: true });
    // Not in step with the agent: this one may be on a network mount that hangs.
    await fs.promises.mkdir(checkpointDir, { recursive: true });
    const argv = typeof order.command === "string" ? ["/bin/sh", "-c", order.command] : order.command;
    const [program = ""] = argv;
    if (!findProgram(program, order.env.PATH ?? this.#inherited.PATH, workDir)) {
      throw new MissingProgram(describeMissing(program, workDir, this.#worker));
    }
    if (cgroup) fs.mkdirSync(cgroup, { recursive: true });
    const child = this.#supervisor.run(argv);
    await once(child, "spawn");
    return child;
  }

  /** An earlier agent's supervisor may be about to claim it, so even a start that failed is stopped properly. */
  async #endUnstarted(error: unknown): Promise<Ending> {
    const failure = this.#startFailure(error);
    this.#remember(failure);
    if (await this.#stopAndWait("failure")) this.#markDone();
    return { exitCode: null, failure };
  }

  async #outliveSupervisor(): Promise<void> {
    const supervisor = this.#supervisor;
    for (let claimingPolls = 0; !supervisor.trace().isDone; await sleep(POLL_MS)) {
      const liveness = supervisor.liveness();
      if (liveness === "alive" || (liveness === "claiming" && claimingPolls++ < 8)) continue;
      // Its resources are not free while anything that the dead supervisor started lives.
      if (supervisor.trace().isDone) return;
      if (!fs.existsSync(this.dir) || (await this.#stopAndWait("orphaned"))) {
        this.#markDone();
        return;
      }
    }
  }

  async #stopAndWait(cause: Cause): Promise<boolean> {
    try {
      const [exitCode] = await once(this.#supervisor.stop(cause), "exit");
      return exitCode !== null;
    } catch {
      return false;
    }
  }

  #endingOf({ exitCode, causes }: Trace): Ending {
    const { timeLimitSeconds, leaseSeconds } = this.entry.order;
    const lost = (what: string) => ({ code: "worker_lost", message: `${this.#worker} ${what}` });
    const failures: Record<Cause, () => Reason> = {
      failure: () => this.#failure ?? readRecord<Reason>(path.join(this.dir, "failure.json")) ?? lost("stopped it"),
      time_limit: () => ({
        code: "time_limit",
        message: `stopped at its time limit of ${formatDuration(timeLimitSeconds ?? 0)}`,
      }),
      lease: () => lost(`was out of contact for the job's offline limit of ${leaseSeconds} s, and stopped it`),
      requested: () => ({ code: "stopped", message: "stopped at the scheduler's request" }),
      orphaned: () => lost("lost the job's supervisor, and stopped what was left"),
    };
    const cause =
      (Object.keys(failures) as Cause[]).find((each) => causes.includes(each)) ??
      (exitCode === null ? "orphaned" : undefined);
    return { exitCode, failure: cause ? failures[cause]() : null };
  }

  #startFailure(error: unknown): Reason {
    const hint = hasCode(error, "E2BIG") ? "the command and its variables are too long" : messageOf(error);
    const message = error instanceof MissingProgram ? error.message : `${this.#worker} could not start it: ${hint}`;
    return { code: "start_failed", message: message.slice(0, 500) };
  }

  #remember(failure: Reason): void {
    this.#failure = failure;
    withoutDisk(() => writeRecord(path.join(this.dir, "failure.json"), failure));
  }

  #markDone(): void {
    withoutDisk(() => this.#supervisor.markDone());
  }
}

class MissingProgram extends Error {}

/** For notes to a later agent. This one knows without them, and must carry on when the disk is full. */
function withoutDisk(write: () => void): void {
  try {
    write();
  } catch {
    // A later agent then finds the attempt orphaned, which is safe.
  }
}
