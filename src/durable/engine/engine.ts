import type { Caller } from "../../protocol/access.ts";
import { endpoints } from "../../protocol/endpoints.ts";
import { type Outcome, outcomeOf } from "../../protocol/errors.ts";
import { type AgentFrame, CLOSE } from "../../protocol/frames.ts";
import { authorize } from "../access/actor.ts";
import { recordIfAdministrative } from "../access/auditing.ts";
import { runCharged } from "../access/charging.ts";
import { type Batch, finishExpiry, planExpiry } from "../expiry/expiry.ts";
import { doFileWork } from "../expiry/files.ts";
import type { Connection, Host } from "../host.ts";
import { takeChoreTurn } from "../jobs/bulk.ts";
import { dispatch, onAccept } from "../jobs/dispatch.ts";
import { type InputFor, type OperationName, type OutputOf, operations } from "../operations/index.ts";
import { callDuringRestore, startRestore } from "../restore/calls.ts";
import { isBeingRestored } from "../restore/loading.ts";
import type { Cluster } from "../state/cluster.ts";
import { type LastingParts, openCluster } from "../state/cluster.ts";
import { Step } from "../state/step.ts";
import { Collector } from "../trees/collector.ts";
import { notifyWatchers } from "../views/watchers.ts";
import { disconnect, onHello } from "../workers/connections.ts";
import { onReadings } from "../workers/idleness.ts";
import { onPreparing, onReport } from "../workers/reports.ts";
import { deliver } from "./deliveries.ts";
import { IdNote } from "./id-note.ts";
import { doTimedDuties, nextDeadlineMs, nextTimerMs } from "./timed-duties.ts";

/** An alarm this late has been dropped by the platform, and is set again. */
const ALARM_OVERDUE_MS = 120_000;
/** An alarm that is not in the future can stall. This gap also lets requests in between a chore's chunks. */
const ALARM_LEAD_MS = 5;

/** Turns each event into one synchronous step: read, decide, write in one transaction, then send. */
export class Engine {
  readonly #host: Host;
  readonly #collector: Collector;
  readonly #idNote: IdNote;
  #parts: LastingParts | undefined;
  #isStopped = false;
  #alarmAtMs: number | null;
  #timerAtMs = Number.POSITIVE_INFINITY;

  constructor(host: Host, alarmAtMs: number | null) {
    this.#host = host;
    this.#collector = new Collector(host.files, (work) => this.step(work));
    this.#idNote = new IdNote(host, {
      onBehind: (notedId) => this.step(({ stores }) => stores.ids.skipPast(notedId)),
      onDueChange: () => this.#setTimer(Math.min(this.#timerAtMs, this.#idNote.dueMs)),
    });
    this.#alarmAtMs = alarmAtMs;
  }

  /** What to wait for before a job is given an id, if anything: after a wake, the database may be a restored one. */
  checkIds(): Promise<void> | undefined {
    if (!this.#parts && !this.#isClosed) this.step(() => {});
    return this.#idNote.firstRead;
  }

  call<Name extends OperationName>(name: Name, caller: Caller, input: InputFor<Name>): Outcome<OutputOf<Name>> {
    if (this.#isStopped) return { error: { code: "unauthorized", message: "this cluster has been removed" } };
    if (this.#isClosed) return this.#reopen(() => callDuringRestore(this.#host, name, caller, input) as OutputOf<Name>);
    const outcome = this.#operate(name, caller, input);
    if (name !== "beginRestore" || "error" in outcome) return outcome;
    const lastJobId = this.step(({ stores }) => stores.ids.last);
    return this.#reopen(() => {
      startRestore(this.#host, (input as InputFor<"beginRestore">).body, lastJobId);
      return outcome.value;
    });
  }

  /** While a restore is under way, the engine takes no steps. */
  get #isClosed(): boolean {
    return this.#isStopped || (!this.#parts && isBeingRestored(this.#host.sql));
  }

  /** Work on the tables themselves, after which all that is in memory is out of date. A refusal undoes its writes. */
  #reopen<T>(work: () => T): Outcome<T> {
    this.#parts = undefined;
    const outcome = outcomeOf(() => this.#host.transaction(work));
    if (!this.#isClosed) this.step(() => {});
    return outcome;
  }

  /** For good: the cluster has been removed. */
  stop(): void {
    this.#isStopped = true;
    this.#host.setTimer(null);
  }

  /** An operation refuses before it changes anything, so a refusal needs no rollback. */
  #operate<Name extends OperationName>(name: Name, caller: Caller, input: InputFor<Name>): Outcome<OutputOf<Name>> {
    const operation = operations[name] as (...args: unknown[]) => OutputOf<Name>;
    return this.step((cluster) =>
      outcomeOf(() => {
        const actor = authorize(cluster, caller, name, input);
        if (endpoints[name].route.startsWith("GET")) cluster.announcer.noteRead();
        const output = runCharged(cluster, actor, name, () => operation(cluster, actor, input));
        recordIfAdministrative(cluster, actor, name, input);
        return output;
      }),
    );
  }

  receive(connection: Connection, frames: AgentFrame[]): void {
    if (this.#isClosed) return;
    this.step((cluster) => {
      const worker = cluster.scheduling.fleet.workers.get(connection.workerId);
      if (!worker) return;
      for (const frame of frames) {
        if (frame.type === "hello") onHello(cluster, worker, connection, frame);
        if (worker.record.connectionId !== connection.id) return;
        cluster.scheduling.fleet.setUnresponsive(worker, false);
        if (frame.type === "accept") onAccept(cluster, worker, frame);
        else if (frame.type === "preparing") onPreparing(cluster, worker, frame);
        else if (frame.type === "readings") onReadings(cluster, worker, frame);
        else if ("seq" in frame) onReport(cluster, worker, frame);
      }
    });
  }

  closed(connection: Connection): void {
    if (this.#isClosed) return;
    this.step((cluster) => {
      const worker = cluster.scheduling.fleet.workers.get(connection.workerId);
      if (worker?.record.connectionId === connection.id) disconnect(cluster, worker, CLOSE.retry, "closed");
    });
  }

  alarm(): Promise<void> | null {
    this.#alarmAtMs = null;
    if (this.#isClosed) return null;
    const [expiring, isCollecting] = this.step((cluster) => {
      cluster.chores.grantTurn();
      // Makes dashboards refresh their GPU readings: about once a minute while jobs run, and never when idle.
      cluster.announcer.noteNews();
      return [planExpiry(cluster), this.#collector.plan(cluster)] as const;
    });
    const expiry = expiring && this.#expire(expiring);
    return isCollecting ? this.#collect(expiry) : expiry;
  }

  step<T>(work: (cluster: Cluster) => T): T {
    if (this.#isClosed) throw new Error("the cluster is being restored, or has been removed");
    const nowMs = this.#host.now();
    try {
      const [cluster, result] = this.#host.transaction(() => {
        this.#parts ??= openCluster(this.#host);
        this.#idNote.open(this.#parts.stores.ids.last);
        const cluster = { ...this.#parts, step: new Step(nowMs) };
        doTimedDuties(cluster);
        const done = [cluster, work(cluster)] as const;
        finishStep(cluster);
        return done;
      });
      cluster.step.outbox.deliver(this.#host);
      for (const delivery of cluster.notices.takeDeliveries())
        void deliver(this.#host, (work) => this.step(work), delivery);
      this.#wakeBy(nextDeadlineMs(cluster), nowMs);
      this.#idNote.keepUp(cluster.stores.ids.last);
      this.#setTimer(Math.min(nextTimerMs(cluster), this.#idNote.dueMs));
      return result;
    } catch (error) {
      // The writes are undone, and the cache may show some of them. Whatever was due still has its alarm,
      // and the platform retries an alarm that throws.
      this.#parts = undefined;
      throw error;
    }
  }

  /** If R2 fails, the rows stay, and a later step plans the batch again. */
  async #expire(batch: Batch): Promise<void> {
    const isDone = await doFileWork(this.#host.files, batch).catch((error: unknown) => console.error(error));
    if (isDone !== undefined) this.step((cluster) => finishExpiry(cluster, batch, isDone));
  }

  /** After the expiry, since one alarm may have only a few calls to R2 under way. */
  async #collect(expiry: Promise<void> | null): Promise<void> {
    await expiry;
    if (await this.#collector.advance()) this.#wakeBy(0, this.#host.now());
  }

  /** The timer is only ever moved earlier or cleared. If it rings too soon, that step sets it again. */
  #setTimer(atMs: number): void {
    const isWanted = atMs !== Number.POSITIVE_INFINITY;
    if (isWanted ? atMs >= this.#timerAtMs : atMs === this.#timerAtMs) return;
    this.#timerAtMs = atMs;
    this.#host.setTimer(isWanted ? { atMs, ring: () => this.#onTimer() } : null);
  }

  #onTimer(): void {
    this.#timerAtMs = Number.POSITIVE_INFINITY;
    if (this.#isClosed) return;
    try {
      this.step(() => {});
    } catch (error) {
      // The platform retries an alarm, but not a timer.
      this.#wakeBy(0, this.#host.now());
      throw error;
    }
  }

  #wakeBy(deadlineMs: number, nowMs: number): void {
    if (deadlineMs === Number.POSITIVE_INFINITY) return;
    const atMs = Math.max(deadlineMs, nowMs + ALARM_LEAD_MS);
    if (this.#alarmAtMs !== null && this.#alarmAtMs <= atMs && this.#alarmAtMs > nowMs - ALARM_OVERDUE_MS) return;
    this.#alarmAtMs = atMs;
    this.#host.setAlarm(atMs);
  }
}

function finishStep(cluster: Cluster): void {
  const { stores, scheduling, notices, announcer, step } = cluster;
  stores.openBackup.closeIfLapsed(step.nowMs);
  takeChoreTurn(cluster);
  dispatch(cluster);
  stores.queues.flush();
  stores.dependencies.flush();
  stores.ledger.flush();
  stores.trees.flush(step.nowMs);
  scheduling.flush();
  cluster.workerWriter.flush(step.nowMs);
  const changedSets = stores.jobSets.flush();
  notifyWatchers(cluster, changedSets);
  for (const { set, seqBefore } of changedSets) if (set.lastSeq > seqBefore) notices.jobSetChanged(set);
  notices.flush(step.nowMs);
  stores.meter.flush(stores.settings.value.maxRowsWrittenPerDay !== null, step.nowMs);
  announcer.flush(step.outbox, scheduling.fleet.unresponsiveWorkers);
}
