// One attempt's course on this worker: run it, report it, store its log, and forget it.
import fs from "node:fs";
import path from "node:path";
import { Backoff, sleep } from "../src/client/backoff.ts";
import type { Client } from "../src/client/client.ts";
import { hasStatus, RequestError } from "../src/client/errors.ts";
import type { AttemptRef, Exit } from "../src/protocol/frames.ts";
import type { Ending, Execution } from "./execution.ts";
import { messageOf } from "./files.ts";
import type { GpuMonitor } from "./gpus/monitor.ts";
import { GpuTenant } from "./gpus/tenant.ts";
import { AttemptLog } from "./logs/attempt-log.ts";
import { LogShipper } from "./logs/shipper.ts";
import type { Session } from "./session.ts";

const TEND_LOG_MS = 5000;
const SEGMENT_INTERVAL_MS = 60_000;
const UPLOAD_BACKOFF_MS_MAX = 30_000;

export interface Services {
  client: Client;
  session: Session;
  gpus: GpuMonitor;
  note(message: string): void;
}

export class Attempt {
  readonly ref: AttemptRef;
  readonly execution: Execution;
  readonly log: AttemptLog;
  hasExited = false;
  readonly #services: Services;
  readonly #shipper: LogShipper;
  #shippedAtMs = performance.now();
  #tending: Promise<void> | undefined;

  constructor(execution: Execution, services: Services) {
    this.ref = execution.entry.order.ref;
    this.execution = execution;
    this.log = new AttemptLog(execution.dir);
    this.#services = services;
    this.#shipper = new LogShipper(services.client, this.ref, this.log);
  }

  /** Resolves once the scheduler has all that there is to have. `onExit` comes as soon as the processes are gone. */
  async see(onExit: (ending: Ending) => void): Promise<void> {
    const { ref } = this;
    const { session, gpus } = this.#services;
    const tenant = new GpuTenant(this.execution, (usage) => session.report({ type: "usage", ref, usage }));
    gpus.admit(tenant);
    const tender = setInterval(() => {
      this.#tending ??= this.#tendLog().finally(() => (this.#tending = undefined));
    }, TEND_LOG_MS);

    const ending = await this.execution.run(() => session.report({ type: "started", ref }));
    clearInterval(tender);
    // First, so that the scheduler hears of memory that has not come back before it hears that the cards are free.
    await gpus.release(tenant);
    const exit: Exit = { ...ending, usage: tenant.usage(), log: this.log.finishIfShort()?.toString("base64") };
    this.hasExited = true;
    const reported = new Promise<void>((resolve) => session.report({ type: "exited", ref, exit }, resolve));
    onExit(ending);

    if (exit.log === undefined && (await this.#storeLog())) {
      await new Promise<void>((resolve) => session.report({ type: "logStored", ref }, resolve));
    }
    await reported;
    await this.#tending;
    // The entry goes first: without it, what is left is no attempt.
    fs.rmSync(path.join(this.execution.dir, "entry.json"), { force: true });
    await fs.promises.rm(this.execution.dir, { recursive: true, force: true, maxRetries: 3 });
  }

  async #tendLog(): Promise<void> {
    try {
      await this.log.catchUp();
      if (performance.now() - this.#shippedAtMs < SEGMENT_INTERVAL_MS) return;
      this.#shippedAtMs = performance.now();
      await this.#shipper.shipSegments();
    } catch (error) {
      this.#noteTrouble(error);
    }
  }

  /** Tries until it is stored. False if the scheduler knows no such attempt, as after a database restore. */
  async #storeLog(): Promise<boolean> {
    const backoff = new Backoff(UPLOAD_BACKOFF_MS_MAX);
    for (;;) {
      try {
        await this.log.finish();
        await this.#tending;
        await this.#shipper.shipWhole();
        return true;
      } catch (error) {
        if (hasStatus(error, 404) && error.code === "not_found") return false;
        this.#noteTrouble(error);
        await sleep((error instanceof RequestError ? error.retryAfterMs : 0) + backoff.nextMs());
      }
    }
  }

  #noteTrouble(error: unknown): void {
    this.#services.note(`job ${this.ref.jobId}: cannot store its log yet: ${messageOf(error)}`);
  }
}
