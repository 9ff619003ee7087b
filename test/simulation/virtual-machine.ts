import assert from "node:assert/strict";
import { Session } from "../../agent/connection/session.ts";
import { keyOf, PREPARATION_OVERRAN } from "../../src/protocol/frames.ts";
import { oneWay } from "./cable.ts";
import { InjectedFault } from "./virtual-scheduler.ts";

const PROGRESS_INTERVAL_MS = 3000;

/** The production session, on a machine whose journal, preparation, supervisor and processes are modelled here. */
export class VirtualMachine {
  /** What really runs, whatever anybody believes. */
  running = new Set();
  isCut = false;
  failedStarts = 0;
  declining = null;
  /** A 0.1.0 agent names none. */
  features = undefined;
  #journal = new Map();
  /** Attempts that have ended, and whose outputs the scheduler has not acknowledged. */
  #unstored = new Set();
  #boot;
  #session;
  #hangUp;
  #lab;
  #time;

  constructor(
    lab,
    name,
    { gpus = 0, model = "A10", cardGb = 24, cpus = 8, slots = cpus, site = "lab", features, ...more } = {},
  ) {
    this.#lab = lab;
    this.#time = lab.time;
    this.name = name;
    this.features = features;
    const memoryMiB = cardGb * 1024;
    this.cards = Array.from({ length: gpus }, (_, id) => ({
      id: `${id}`,
      backend: "nvidia",
      model,
      memoryMiB,
      usableMiB: memoryMiB,
      sizeGb: cardGb,
    }));
    this.inventory = {
      cpus,
      memoryMiB: 65_536,
      slots: { batch: slots, service: slots },
      labels: {},
      address: "127.0.0.1",
      site,
      hasSharedDir: false,
      ...more,
    };
    this.id = lab.scheduler.call("joinWorker", { body: { name, journalId: name } }, lab.joiner).workerId;
    this.#boot = { id: this.#time.randomId(), atMs: this.#time.nowMs - this.#time.between(0, 1e9) };
    this.startAgent();
  }

  startAgent() {
    if (this.#session) return;
    const session = new Session(this.#host());
    this.#session = session;
    for (const attempt of this.#journal.values()) this.#report(attempt);
    for (const attempt of this.#unstored) this.#reportOutputs(attempt);
    const tick = () => {
      if (this.#session !== session) return;
      session.tick();
      session.reportCondition();
      this.#time.after(1000, tick);
    };
    tick();
    this.#dial(session);
  }

  killAgent() {
    this.#session = undefined;
    this.#hangUp?.();
  }

  /** Ends every process, and forgets some of a journal that was never synced. */
  powerOff() {
    this.isCut = true;
    this.killAgent();
    for (const attempt of this.#journal.values())
      this.#end(attempt, null, { code: "worker_lost", message: "rebooted" });
    for (const key of this.#journal.keys()) if (this.#time.chance(0.3)) this.#journal.delete(key);
    this.#boot = { id: this.#time.randomId(), atMs: this.#time.nowMs };
  }

  /** Breaks the connection in a way that both ends notice. */
  resetConnection() {
    this.#hangUp?.();
  }

  /** What each exit carries, in base64. Undefined plays a long log that is never uploaded. */
  inlineLog = "";

  /** Makes a running job exit by itself. */
  finish(jobId, exitCode = 0) {
    const attempt = [...this.running].find(({ order }) => order.ref.jobId === jobId);
    assert.ok(attempt, `job ${jobId} is not running on ${this.name}`);
    this.#end(attempt, exitCode, attempt.failure);
  }

  #dial(session) {
    if (this.#session !== session) return;
    const redial = () =>
      this.#time.after(this.#time.between(100, Math.min(5000, session.pingIntervalMs())), () => this.#dial(session));
    if (this.isCut) return redial();
    let isOpen = true;
    const closed = () => {
      if (!isOpen) return;
      isOpen = false;
      session.closed();
      redial();
    };
    const way = { weather: () => this.#lab.weather, isCut: () => this.isCut };
    const down = oneWay(this.#time, {
      ...way,
      label: `${this.name} <-`,
      deliver: (message) => isOpen && session.received(message),
    });
    let end;
    try {
      const far = { send: down.send, close: () => down.inOrder(closed) };
      end = this.#lab.scheduler.accept(
        "connectWorker",
        { publicAddress: "127.0.0.1" },
        { kind: "worker", id: this.id },
        far,
      );
    } catch (error) {
      if (!(error instanceof InjectedFault)) throw error;
      return redial();
    }
    const up = oneWay(this.#time, { ...way, label: `${this.name} ->`, deliver: end.receive });
    const hangUp = () => {
      up.inOrder(end.closed);
      closed();
    };
    this.#hangUp = hangUp;
    session.opened({ send: up.send, terminate: hangUp });
  }

  /** An attempt leaves its cards idle from its `idleFromMs` on, if a test has given it one. */
  #readingOf(id) {
    const holders = [...this.running].filter(({ order }) => order.gpus.includes(id));
    const idleMs =
      this.#time.nowMs - Math.max(...holders.map(({ idleFromMs }) => idleFromMs ?? Number.POSITIVE_INFINITY));
    const idleSeconds = holders.length > 0 && idleMs >= 0 ? idleMs / 1000 : undefined;
    return { id, usedMiB: 0, utilizationPercent: 0, temperatureCelsius: 0, powerWatts: 0, byHand: [], idleSeconds };
  }

  #clockMs = () => this.#time.nowMs - this.#boot.atMs;

  #host() {
    return {
      nowMs: this.#clockMs,
      defer: (work) => this.#time.after(0, work),
      identity: () => ({
        journalId: this.name,
        bootId: this.#boot.id,
        version: "0",
        features: this.features,
        inventory: this.inventory,
      }),
      condition: () => ({ declining: this.declining, gpuFault: null, cards: this.cards }),
      readings: () => this.cards.map(({ id }) => this.#readingOf(id)),
      attempts: () =>
        [...this.#journal.values()].map(({ order, exit }) => ({
          ref: order.ref,
          hasExited: Boolean(exit),
          leaseSeconds: order.leaseSeconds,
        })),
      has: (ref) => this.#journal.has(keyOf(ref)),
      findMasterPort: (then) => this.#time.after(1, () => then(29_500)),
      start: (order, contactMs) => this.#start(order, contactMs),
      stop: (ref) => this.#stop(this.#journal.get(keyOf(ref)), "stopped"),
      renewLeases: (contactMs) => {
        for (const attempt of this.#journal.values()) attempt.contactMs = Math.max(attempt.contactMs, contactMs);
      },
      serveLog: () => {},
      serveVisit: (frame) => this.#lab.onVisit(frame, this),
      onWelcome: () => {
        for (const attempt of this.#journal.values()) this.#prepare(attempt);
      },
    };
  }

  #start(order, contactMs) {
    const behaviour = this.#lab.behaviourOf(order, this);
    const attempt = { order, contactMs, behaviour, failure: null, exit: undefined, machine: this };
    this.#journal.set(keyOf(order.ref), attempt);
    if (!behaviour.preparation) return this.#spawn(attempt);
    attempt.preparation = {
      overrunsAtMs: this.#time.nowMs + (order.prepareSeconds ?? Number.POSITIVE_INFINITY) * 1000,
    };
    this.#prepare(attempt);
  }

  /** It is the agent's own work, so it dies with the agent. The next one begins it again once it has been welcomed. */
  #prepare(attempt) {
    const { order, preparation, behaviour } = attempt;
    const session = this.#session;
    if (!preparation || attempt.exit || preparation.session === session) return;
    if (preparation.session) this.#time.note(`${this.name} prepares ${keyOf(order.ref)} again`);
    preparation.session = session;
    const readyAtMs = this.#time.nowMs + Math.round(behaviour.preparation.ms);
    const goOn = () => {
      if (this.#session !== session || attempt.exit) return;
      const leftMs = Math.min(readyAtMs, preparation.overrunsAtMs) - this.#time.nowMs;
      if (leftMs >= 1) {
        session.tellProgress(order.ref, `preparing ${keyOf(order.ref)}`);
        this.#time.after(Math.min(leftMs, PROGRESS_INTERVAL_MS), goOn);
      } else if (readyAtMs > preparation.overrunsAtMs) this.#endUnstarted(attempt, PREPARATION_OVERRAN);
      else if (behaviour.preparation.fails) this.#endUnstarted(attempt, "start_failed");
      else this.#spawn(attempt);
    };
    goOn();
  }

  #endUnstarted(attempt, code) {
    this.#end(attempt, null, { code, message: code }, { neverRan: true, isJobsFault: true });
  }

  #spawn(attempt) {
    const { order, behaviour } = attempt;
    const { runMs, exitCode, busyMs } = behaviour;
    attempt.preparation = undefined;
    if (busyMs !== undefined) attempt.idleFromMs = this.#time.nowMs + busyMs;
    if (exitCode === "start_failed") {
      this.failedStarts++;
      return this.#end(attempt, null, { code: exitCode, message: "no such program" });
    }
    if (this.#leaseLeftMs(attempt) <= 0) return this.#end(attempt, 143, { code: "worker_lost", message: "lease" });
    this.running.add(attempt);
    this.#lab.onSpawn(attempt);
    this.#report(attempt);
    if (Number.isFinite(runMs)) this.#time.after(runMs, () => this.#end(attempt, exitCode, attempt.failure));
    if (order.timeLimitSeconds)
      this.#time.after(order.timeLimitSeconds * 1000, () => this.#stop(attempt, "time_limit"));
    if (order.leaseSeconds) this.#watchLease(attempt);
  }

  #leaseLeftMs({ order, contactMs }) {
    return contactMs + (order.leaseSeconds ?? Number.POSITIVE_INFINITY) * 1000 - this.#clockMs();
  }

  #watchLease(attempt) {
    if (attempt.exit) return;
    if (this.#leaseLeftMs(attempt) <= 0) this.#stop(attempt, "worker_lost");
    else this.#time.after(this.#leaseLeftMs(attempt) + this.#time.between(1, 1000), () => this.#watchLease(attempt));
  }

  /** Half of all jobs catch SIGTERM and exit 0; the rest sit out their grace period. */
  #stop(attempt, code) {
    if (!attempt || attempt.exit || attempt.failure) return;
    if (attempt.preparation) return this.#endUnstarted(attempt, code);
    attempt.failure = { code, message: code };
    const graceMs = attempt.order.graceSeconds * 1000;
    const [delayMs, exitCode] = this.#time.chance(0.5) ? [this.#time.between(0, graceMs), 0] : [graceMs, 137];
    this.#time.after(delayMs, () => this.#end(attempt, exitCode, attempt.failure));
  }

  #end(attempt, exitCode, failure, more = {}) {
    if (attempt.exit) return;
    attempt.exit = { exitCode, failure, log: this.inlineLog, ...more };
    attempt.endedAtMs = this.#time.nowMs;
    this.running.delete(attempt);
    this.#report(attempt);
    if (!attempt.order.outputs || more.neverRan) return;
    this.#time.after(this.#lab.uploadMs(), () => {
      attempt.hasStoredOutputs = true;
      this.#unstored.add(attempt);
      this.#reportOutputs(attempt);
    });
  }

  #reportOutputs(attempt) {
    const report = { type: "outputsStored", ref: attempt.order.ref, isPartial: this.#lab.isPartial(attempt.order) };
    this.#session?.report(report, () => this.#unstored.delete(attempt));
  }

  #report({ order: { ref }, preparation, exit, endedAtMs }) {
    const agoSeconds = Math.floor((this.#time.nowMs - endedAtMs) / 1000) || undefined;
    if (exit) this.#session?.report({ type: "exited", ref, exit, agoSeconds }, () => this.#journal.delete(keyOf(ref)));
    else if (!preparation) this.#session?.report({ type: "started", ref });
  }
}
