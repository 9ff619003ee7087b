// The agent's handle on supervisor.sh, which describes the files that the two share.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { readIfExists, writeWhole } from "../../src/node/files.ts";
import { isRunning, sinceBootMs } from "../../src/node/processes.ts";
import type { Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { SignalName, SignalTarget } from "../../src/protocol/signals.ts";
import { TASK_VARIABLE } from "../../src/protocol/step.ts";
import { isFollower } from "./follower.ts";
import { type Launch, SETSID, writeJobScript } from "./job-script.ts";
import { assignments, words } from "./shell-text.ts";
import type { ShellPool } from "./shells.ts";
import signalTargets from "./signal-targets.awk" with { type: "text" };
import stopOrder from "./stop-order.awk" with { type: "text" };
import script from "./supervisor.sh" with { type: "text" };

/** A signal for all of a job passes over these, since most signals would end them. */
const HELPER_SCRIPTS = "(^|/)(labq([.]js|-watchdog)?|visit[.]sh|srun|salloc)$";
const WARN_BEFORE_SECONDS = 60;
const START_PERIOD_MS = 10_000;

/** Jobs outlive upgrades, so each version of the script gets a file of its own that never changes. */
export function installSupervisor(dir: string): string {
  const constants = {
    stop_order: stopOrder,
    signal_targets: signalTargets,
    task_variable: TASK_VARIABLE,
    helper_scripts: HELPER_SCRIPTS,
  };
  const source = `${assignments(constants)}\n${script}`;
  const file = path.join(dir, `supervisor-${createHash("sha256").update(source).digest("hex").slice(0, 12)}.sh`);
  if (readIfExists(file) !== source) fs.writeFileSync(file, source);
  return file;
}

export interface Terms {
  order: Order;
  /** Marks the job's processes. */
  run: string;
  cgroup: string | null;
  script: string;
}

export type Cause = "requested" | "time_limit" | "lease" | "failure" | "shutdown" | "orphaned";

/** The part of `docker inspect` that says how a container ended. */
interface ContainerState {
  Status: string;
  ExitCode: number;
  OOMKilled: boolean;
  Error: string;
}

/** What the supervisor has recorded so far. */
export interface Trace {
  isGone: boolean;
  isDone: boolean;
  /** Set only if the limit has been extended. */
  timeLimitSeconds: number | undefined;
  exitCode: number | null;
  /** Empty if the command ended by itself. */
  causes: string[];
  /** Only under Docker or Podman. It has no state if it was never made, or the engine did not answer. */
  container?: { state: ContainerState | undefined; isRemoved: boolean };
}

export class Supervisor {
  readonly #terms: Terms;
  readonly #dir: string;
  readonly #shells: ShellPool;
  #contactFile: string | undefined;

  constructor(terms: Terms, dir: string, shells: ShellPool) {
    this.#terms = terms;
    this.#dir = dir;
    this.#shells = shells;
  }

  writeTerms(contactMs: number): void {
    const { order, run, cgroup } = this.#terms;
    const { image, warnSignal, warnBeforeSeconds = WARN_BEFORE_SECONDS, warnTarget = "command" } = specOf(order);
    const settings = {
      run,
      cgroup: cgroup ?? "",
      setsid: SETSID ?? "",
      grace_cs: centiseconds(order.graceSeconds),
      limit_cs: centiseconds(order.timeLimitSeconds),
      lease_cs: centiseconds(order.leaseSeconds),
      ...(warnSignal && { warn_signal: warnSignal, warn_target: warnTarget, warn_cs: centiseconds(warnBeforeSeconds) }),
      ...(image !== undefined && { in_container: "1" }),
      ...(isFollower(order) && { is_follower: "1" }),
    };
    fs.writeFileSync(this.#file("launch.sh"), `${assignments(settings)}\n`);
    if (order.leaseSeconds !== null) fs.writeFileSync(this.#contactFileFor(contactMs), "");
  }

  run(launch: Launch): Promise<{ finished: Promise<void> }> {
    if (launch.removeContainer) writeWhole(this.#file("remove-container.sh"), `${launch.removeContainer}\n`);
    if (launch.files) {
      const { stdout = "", stderr = "", stopNotice } = launch.files;
      const files = { out_file: stdout, err_file: stderr, stop_notice: stopNotice };
      const tee = words([...(launch.dropPrivileges ?? []), "tee", "-a"]);
      writeWhole(this.#file("files.sh"), `${assignments(files)}\nappend_to() { exec ${tee} "$1"; }\n`);
    }
    const { startedAtMs } = this.#terms.order;
    if (startedAtMs !== undefined)
      fs.appendFileSync(this.#file("launch.sh"), `warn_from=${Math.round(commonStartMs(startedAtMs) / 10)}\n`);
    writeJobScript(this.#dir, launch);
    return this.#shells.supervise(path.basename(this.#dir));
  }

  extend(timeLimitSeconds: number): void {
    this.#mark(`limit.${centiseconds(timeLimitSeconds)}`);
  }

  signal(name: SignalName, target: SignalTarget): Promise<boolean> {
    return this.#shells.signal(this.#dir, name, target);
  }

  /** Resolves with whether the stopper ran to its end. */
  async stop(cause: Cause): Promise<boolean> {
    const hasStopped = await this.#shells.stop(this.#terms.script, this.#dir, cause).catch(() => false);
    // If launch.sh is missing, no stopper can ever run, so there is no point in trying again.
    return hasStopped || !fs.existsSync(this.#file("launch.sh"));
  }

  renewLease(contactMs: number): void {
    const name = this.#contactFile ?? fs.readdirSync(this.#dir).find((each) => each.startsWith("contact."));
    const renewed = this.#contactFileFor(contactMs);
    if (name === undefined || Number(path.extname(name).slice(1)) >= Math.floor(contactMs / 10)) return;
    fs.renameSync(this.#file(name), renewed);
    this.#contactFile = path.basename(renewed);
  }

  /** `unclaimed` means that the command has never run. */
  liveness(): "unclaimed" | "claiming" | "alive" | "dead" {
    const claim = readIfExists(this.#file("claim"))?.trim();
    if (claim === undefined) return "unclaimed";
    if (claim === "") return "claiming";
    return isRunning(claim) ? "alive" : "dead";
  }

  /** The command's own process, as PID:START. */
  main(): string | undefined {
    return readIfExists(this.#file("main"))?.trim();
  }

  trace(): Trace {
    const names = fs.existsSync(this.#dir) ? fs.readdirSync(this.#dir) : [];
    const suffixes = (prefix: string) =>
      names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    const [exitCode] = suffixes("exit.");
    return {
      isGone: names.includes("gone"),
      isDone: names.includes("done"),
      timeLimitSeconds: Math.max(0, ...suffixes("limit.").map(Number)) / 100 || undefined,
      exitCode: exitCode === undefined ? null : Number(exitCode),
      causes: names.includes("by-itself") ? [] : suffixes("cause."),
      ...(names.includes("container") && { container: this.#readContainer() }),
    };
  }

  /** By the wall clock, which is the only one that its files keep. 0 if it has not said that it is done. */
  doneAgoMs(): number {
    const doneAtMs = fs.statSync(this.#file("done"), { throwIfNoEntry: false })?.ctimeMs;
    return Math.max(0, Date.now() - (doneAtMs ?? Number.POSITIVE_INFINITY));
  }

  /** For an attempt of an earlier boot, whose stopped container the engine has kept. */
  async removeContainer(): Promise<void> {
    const file = this.#file("remove-container.sh");
    if (fs.existsSync(file)) await once(spawn("/bin/sh", [file], { stdio: "ignore" }), "exit");
  }

  markDone(): void {
    this.#mark("done");
  }

  /** As `mark` in the script: with no inodes left, it renames one of the agent's spares. */
  #mark(name: string): void {
    try {
      fs.writeFileSync(this.#file(name), "");
    } catch (error) {
      const spares = path.join(this.#dir, "..", "..", "spare");
      const spare = fs.readdirSync(spares).findLast((each) => /^\d/.test(each));
      if (spare === undefined) throw error;
      fs.renameSync(path.join(spares, spare), this.#file(name));
    }
  }

  #readContainer(): Trace["container"] {
    const lines = (readIfExists(this.#file("container")) ?? "").split("\n");
    const json = lines.find((line) => /^\{.*\}$/.test(line));
    return { state: json ? (JSON.parse(json) as ContainerState) : undefined, isRemoved: lines.includes("removed") };
  }

  #contactFileFor(contactMs: number): string {
    return this.#file(`contact.${Math.floor(contactMs / 10)}`);
  }

  #file(name: string): string {
    return path.join(this.#dir, name);
  }
}

/**
 * A time since boot, shortly before now, that is the same moment on each rank of a gang. Their warnings count from it,
 * since a rank that saves while another begins one more step leaves each waiting for the other.
 */
function commonStartMs(attemptStartedAtMs: number): number {
  // Half a period is added, so that ranks which start promptly lie far from the edge of one.
  const lateMs = Date.now() - attemptStartedAtMs + START_PERIOD_MS / 2;
  return sinceBootMs() - (lateMs - Math.floor(lateMs / START_PERIOD_MS) * START_PERIOD_MS);
}

function centiseconds(seconds: number | null): string {
  return seconds === null ? "" : `${Math.ceil(seconds * 100)}`;
}
