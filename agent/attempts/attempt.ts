// One attempt's course on this worker: run it, report it, store its log, metrics and outputs, and forget it.

import fs from "node:fs";
import { Backoff, sleep } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { hasStatus, RequestError } from "../../src/client/errors.ts";
import { removeTree, withoutDisk } from "../../src/node/files.ts";
import { sinceBootMs } from "../../src/node/processes.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { AttemptRef, Exit } from "../../src/protocol/frames.ts";
import type { MetricsSummary } from "../../src/protocol/metrics.ts";
import type { Session } from "../connection/session.ts";
import { withConsole } from "../enter/console.ts";
import { Visits } from "../enter/visits.ts";
import { GpuJob } from "../gpus/gpu-job.ts";
import type { GpuMonitor } from "../gpus/monitor.ts";
import { AttemptLog, appendNotice } from "../logs/attempt-log.ts";
import { LogShipper } from "../logs/shipper.ts";
import { AttemptMetrics } from "../metrics/attempt-metrics.ts";
import { OutputUploader } from "../outputs/uploader.ts";
import { readAccount } from "../prepare/launch-context.ts";
import type { Waiter } from "../prepare/single-flight.ts";
import type { Launch } from "../process/job-script.ts";
import { findShebangFaults } from "../process/shebang.ts";
import type { Ending } from "./ending.ts";
import { type Entry, removeEntry } from "./entry.ts";
import type { Execution } from "./execution.ts";

/** A job that ends within this time reports its start and its exit together, which saves the scheduler a write. */
const START_REPORT_DELAY_MS = 50;
const FIRST_PROGRESS_MS = 1000;
/** Shorter than the 10 s after which the scheduler hibernates and forgets the progress. */
const PROGRESS_INTERVAL_MS = 3000;
const TEND_LOG_MS = 5000;
/** A segment a minute from every job would alone use up Cloudflare's free plan, so an older job ships less often. */
const SEGMENT_INTERVAL_MS = { least: 60_000, most: 600_000, perMsOfAge: 1 / 4 };
const UPLOAD_BACKOFF_MS_MAX = 30_000;
/** A shell's exit code for a command that it could not find. */
const NOT_FOUND = 127;
/** How long an exit waits for a look at files that may be on a hung mount. */
const EXPLAIN_MS_MAX = 2000;

export interface Services {
  client: Client;
  session: Session;
  gpus: GpuMonitor;
  /** Resolves when this agent has first been reconciled. */
  welcomed: Promise<void>;
  note(message: string): void;
  hasNoLocalCheckpoints(entry: Entry): boolean;
  sshDirOf(ref: AttemptRef): string;
  metricsFileOf(ref: AttemptRef): string;
}

export class Attempt {
  readonly ref: AttemptRef;
  readonly execution: Execution;
  readonly log: AttemptLog;
  /** Absent where they do not count: above rank 0, and under a 0.1.0 scheduler, whose orders have no spec. */
  readonly metrics: AttemptMetrics | undefined;
  readonly visits: Visits;
  hasExited = false;
  isDoneWithFolders = false;
  readonly #services: Services;
  readonly #shipper: LogShipper;
  readonly #seriesShipper: LogShipper | undefined;
  #shippedAtMs = performance.now();
  #tending: Promise<void> | undefined;

  constructor(execution: Execution, services: Services) {
    this.ref = execution.entry.order.ref;
    this.execution = execution;
    this.log = new AttemptLog(execution.dir);
    this.visits = new Visits(execution, services.sshDirOf(this.ref), () => services.session.isConnected);
    this.#services = services;
    this.#shipper = new LogShipper(services.client, this.ref, this.log);
    const { gang, spec } = execution.entry.order;
    if (gang?.rank || !spec) return;
    this.metrics = new AttemptMetrics(execution.dir, services.metricsFileOf(this.ref));
    this.#seriesShipper = new LogShipper(services.client, this.ref, this.metrics, "series");
  }

  async freshMetrics(): Promise<MetricsSummary | undefined> {
    await this.metrics?.catchUp().catch((error) => this.#noteTrouble("metrics", error));
    return this.metrics?.summary();
  }

  /** Resolves once the exit, the log and the outputs have all been acknowledged. */
  async runToEnd(
    prepare: (waiter: Waiter) => Promise<Launch>,
    onDoneWithFolders: (ending: Ending) => void,
  ): Promise<void> {
    const { ref, execution } = this;
    const { session, gpus, note } = this.#services;
    const gpuJob = new GpuJob(
      execution,
      (usage) => session.report({ type: "usage", ref, usage, metrics: this.metrics?.summary() }),
      () => this.visits.isAnybodyAtWork,
    );
    gpus.admit(gpuJob);
    const tender = setInterval(() => {
      this.#tending ??= this.#tendLog().finally(() => (this.#tending = undefined));
    }, TEND_LOG_MS);

    let startTimer: NodeJS.Timeout | undefined;
    const reportStart = () => {
      if (startTimer) session.report({ type: "started", ref });
      clearTimeout(startTimer);
      startTimer = undefined;
    };
    const ending = await execution.run(
      async (signal) => withConsole(execution, await this.#prepareWithProgress(prepare, signal)),
      () => {
        this.visits.begin();
        startTimer = setTimeout(reportStart, START_REPORT_DELAY_MS);
      },
    );
    reportStart();
    await this.visits.end();
    clearInterval(tender);
    if (ending.exitCode === NOT_FOUND) await this.#explainNotFound();
    // Before the exit is reported, so that the scheduler does not hand out a card whose memory has not been freed.
    await gpus.release(gpuJob);
    // Before the log is finished, since a warning about the metrics goes into it.
    await this.metrics?.finish().catch((error) => this.#noteTrouble("metrics", error));
    const exit: Exit = {
      ...ending,
      hasNoCheckpoints: this.#services.hasNoLocalCheckpoints(execution.entry),
      usage: gpuJob.usage(),
      metrics: this.metrics?.summary(),
      log: this.log.finishIfShort()?.toString("base64"),
    };
    this.hasExited = true;
    note(`job ${ref.jobId}: ${ending.failure?.message ?? `exited with code ${ending.exitCode}`}`);
    await Promise.all([
      this.#report({ type: "exited", ref, exit, agoSeconds: execution.endedAgoSeconds() || undefined }),
      exit.log === undefined && this.#storeLog(),
      this.#storeSeries(),
      this.#storeOutputs(ending).then(() => {
        this.isDoneWithFolders = true;
        onDoneWithFolders(ending);
      }),
    ]);

    await this.#tending;
    // An empty file goes synchronously, as the folder below does. Otherwise it may be large, or no longer a file.
    const metricsFile = this.#services.metricsFileOf(ref);
    if (exit.metrics || !this.metrics) await removeTree(metricsFile).catch(() => {});
    else withoutDisk(() => fs.unlinkSync(metricsFile));
    removeEntry(execution.dir);
    // Synchronously if all the files are small, since the thread pool would cost more than the deleting does.
    await (exit.log === undefined ? fs.promises.rm : fs.rmSync)(execution.dir, {
      recursive: true,
      force: true,
      maxRetries: 3,
    });
  }

  /** Prepares, and keeps the scheduler told of the progress. A quick preparation sends nothing. */
  async #prepareWithProgress(prepare: (waiter: Waiter) => Promise<Launch>, signal: AbortSignal): Promise<Launch> {
    let latest = "preparing it";
    const tell = () => {
      this.#services.session.tellProgress(this.ref, latest);
      timer = setTimeout(tell, PROGRESS_INTERVAL_MS);
    };
    let timer = setTimeout(tell, FIRST_PROGRESS_MS);
    return prepare({ signal, progress: (message) => (latest = message) }).finally(() => clearTimeout(timer));
  }

  async #explainNotFound(): Promise<void> {
    const { entry, dir } = this.execution;
    const { command, image } = entry.order;
    const finding = readAccount(dir).then((account) => findShebangFaults(command, entry.workDir, account));
    const faults = await Promise.race([finding.catch(() => []), sleep(EXPLAIN_MS_MAX)]);
    // An image has interpreters that this machine lacks.
    for (const { message, isInterpreterAbsent } of faults ?? [])
      if (!isInterpreterAbsent || image === undefined) withoutDisk(() => appendNotice(dir, message));
  }

  /** Resolves when the report is acknowledged. */
  #report(report: Parameters<Session["report"]>[0]): Promise<void> {
    return new Promise((resolve) => this.#services.session.report(report, resolve));
  }

  async #tendLog(): Promise<void> {
    try {
      await this.freshMetrics();
      await this.log.catchUp();
      const { least, most, perMsOfAge } = SEGMENT_INTERVAL_MS;
      const ageMs = sinceBootMs() - this.execution.entry.startedAtMs;
      if (performance.now() - this.#shippedAtMs < Math.min(most, Math.max(least, ageMs * perMsOfAge))) return;
      this.#shippedAtMs = performance.now();
      await this.#shipper.shipSegments();
      await this.#seriesShipper?.shipSegments();
    } catch (error) {
      this.#noteTrouble("log", error);
    }
  }

  #storeLog(): Promise<void> {
    return this.#persist("log", async () => {
      await this.log.finish();
      await this.#tending;
      await this.#shipper.shipWhole();
      // The metrics count here only if the attempt was given up, so that its exit changed nothing.
      await this.#report({ type: "logStored", ref: this.ref, metrics: this.metrics?.summary() });
    });
  }

  /** No report follows, since it would cost a write. A reader that finds no series in R2 asks this agent. */
  async #storeSeries(): Promise<void> {
    if (!this.metrics?.size) return;
    await this.#tending;
    await this.#persist("metrics", async () => this.#seriesShipper?.shipWhole());
  }

  async #storeOutputs({ neverRan }: Ending): Promise<void> {
    if (neverRan || !this.execution.entry.order.outputs?.length) return;
    let uploader: OutputUploader | undefined;
    await this.#persist("outputs", async () => {
      uploader ??= new OutputUploader(this.#services.client, this.execution);
      const { isPartial } = await uploader.upload();
      await this.#report({ type: "outputsStored", ref: this.ref, isPartial });
    });
  }

  /** Tries until it works, or the scheduler knows no such attempt, as after a database restore. */
  async #persist(what: string, store: () => Promise<void>): Promise<void> {
    const backoff = new Backoff(UPLOAD_BACKOFF_MS_MAX);
    for (;;) {
      try {
        return await store();
      } catch (error) {
        if (hasStatus(error, 404) && error.code === "not_found") return;
        this.#noteTrouble(what, error);
        await sleep((error instanceof RequestError ? error.retryAfterMs : 0) + backoff.nextMs());
      }
    }
  }

  #noteTrouble(what: string, error: unknown): void {
    this.#services.note(`job ${this.ref.jobId}: cannot store its ${what} yet: ${messageOf(error)}`);
  }
}
