// The agent's side of the protocol. It uses no socket, file or clock directly, so the simulation can run it unchanged.

import { dequal } from "dequal/lite";
import type { Socket } from "../../src/client/transport.ts";
import {
  type AgentFrame,
  type AttemptRef,
  decodeSchedulerFrames,
  encodeFrames,
  FRAMES_PER_MESSAGE_MAX,
  type FrameOf,
  keyOf,
  PING,
  PING_INTERVAL_MS,
  PONG,
  type Report,
  type SchedulerFrame,
} from "../../src/protocol/frames.ts";
import { LACKS_MAX, SOCKET_MESSAGE_BYTES_MAX } from "../../src/protocol/limits.ts";
import { type Condition, splitNeed } from "../../src/protocol/worker.ts";
import type { Lack, SessionHost } from "./session-host.ts";

const RESEND_MS = 10_000;
const PINGS_PER_LEASE = 5;
const ANSWER_MS_MIN = 2000;
const OFFER_MEMORY_MS = 60_000;
const ENDED_REMEMBERED_MAX = 10_000;
const UNLISTED_REMEMBERED_MAX = 1000;

type Unnumbered<Each> = Each extends unknown ? Omit<Each, "seq"> : never;

/** One connection, from hello to close. */
interface Connection {
  socket: Pick<Socket, "send" | "terminate">;
  isReconciled: boolean;
  /** When the unanswered hello or ping was sent. Only one is out at a time, so each answer has a known send time. */
  askedAtMs: number | null;
  /** When the latest answered hello or ping was sent. Leases count from here. */
  contactMs: number;
  /** The condition that the scheduler last heard, or null if that is unknown. */
  believed: Condition | null;
  acceptedAtMs: Map<string, number>;
  outgoing: AgentFrame[];
  /** The last report sent, until it is acknowledged. */
  inFlightSeq: number | undefined;
}

export class Session {
  readonly #host: SessionHost;
  readonly #unacknowledged = new Map<number, { report: Report; sentAtMs: number; then?: () => void }>();
  /** Keys of attempts that may have left the journal. A late `start` for one must not run it again. */
  readonly #ended = new Set<string>();
  /** By nonce, the lacks of offers that were accepted only so that their jobs fail. */
  readonly #unlisted = new Map<string, string>();
  #abandoned = new Set<string>();
  #connection: Connection | undefined;
  #seq = 0;

  constructor(host: SessionHost) {
    this.#host = host;
  }

  opened(socket: Connection["socket"]): void {
    const nowMs = this.#host.nowMs();
    const condition = this.#host.condition();
    this.#connection = {
      socket,
      isReconciled: false,
      askedAtMs: nowMs,
      contactMs: nowMs,
      believed: condition,
      acceptedAtMs: new Map(),
      outgoing: [],
      inFlightSeq: undefined,
    };
    for (const [seq, { report }] of this.#unacknowledged)
      if (report.type === "condition") this.#unacknowledged.delete(seq);
    const attempts = this.#host.attempts().map(({ ref, hasExited }) => ({ ref, hasExited }));
    socket.send(encodeFrames([{ type: "hello", ...this.#host.identity(), condition, attempts }]));
  }

  closed(): void {
    this.#connection = undefined;
  }

  received(message: string): void {
    const connection = this.#connection;
    if (!connection) return;
    if (message === PONG) {
      // Cloudflare answers pings on any socket, so a pong renews leases only once the scheduler has welcomed this one.
      if (connection.isReconciled) this.#answered(connection);
      return;
    }
    for (const frame of decodeSchedulerFrames(message)) {
      if (frame.type === "welcome") this.#onWelcome(connection, frame);
      else if (connection.isReconciled) this.#onFrame(connection, frame);
    }
  }

  /** Call about twice a second. */
  tick(): void {
    const connection = this.#connection;
    if (!connection) return;
    const nowMs = this.#host.nowMs();
    const intervalMs = this.pingIntervalMs();
    if (connection.askedAtMs !== null) {
      const patienceMs = connection.isReconciled ? Math.max(ANSWER_MS_MIN, intervalMs) : 2 * PING_INTERVAL_MS;
      if (nowMs - connection.askedAtMs > patienceMs) connection.socket.terminate();
    } else if (nowMs - connection.contactMs >= intervalMs) {
      connection.askedAtMs = nowMs;
      connection.socket.send(PING);
    }
    this.#resend(nowMs - RESEND_MS);
    this.#resume(connection);
    for (const [nonce, atMs] of connection.acceptedAtMs)
      if (nowMs - atMs > OFFER_MEMORY_MS) connection.acceptedAtMs.delete(nonce);
  }

  /** Several pings fit in the shortest lease. */
  pingIntervalMs(): number {
    const leases = this.#host
      .attempts()
      .flatMap(({ hasExited, leaseSeconds }) => (hasExited ? [] : (leaseSeconds ?? [])));
    return Math.min(PING_INTERVAL_MS, ...leases.map((seconds) => (seconds * 1000) / PINGS_PER_LEASE));
  }

  /** Sends the report until it is acknowledged, then calls `then`. */
  report(unnumbered: Unnumbered<Report>, then?: () => void): void {
    const report = { ...unnumbered, seq: ++this.#seq };
    if (report.type === "usage") this.#dropUsageOf(report.ref);
    this.#unacknowledged.set(report.seq, { report, sentAtMs: this.#host.nowMs(), then });
    this.#send(report);
    if (report.type !== "exited") return;
    const key = keyOf(report.ref);
    this.#ended.add(key);
    if (this.#ended.size > ENDED_REMEMBERED_MAX) this.#ended.delete(this.#ended.values().next().value ?? "");
    if (this.#abandoned.delete(key)) this.reportCondition();
  }

  get isConnected(): boolean {
    return this.#connection?.isReconciled ?? false;
  }

  /** Not resent if it is lost, since a fresher one follows soon. */
  tellProgress(ref: AttemptRef, message: string): void {
    this.#send({ type: "preparing", ref, message: message.slice(0, 500) });
  }

  /** Reports the condition only if it has changed, so that an idle scheduler can hibernate. */
  reportCondition(): void {
    const connection = this.#connection;
    if (!connection?.isReconciled) return;
    const condition = this.#condition();
    if (dequal(condition, connection.believed)) return;
    connection.believed = condition;
    this.report({ type: "condition", condition });
  }

  #condition(): Condition {
    const condition = this.#host.condition();
    // The scheduler counts the resources of abandoned attempts as free, so no job may start until they have stopped.
    return this.#abandoned.size > 0
      ? { ...condition, declining: "it is stopping attempts that were given up" }
      : condition;
  }

  #answered(connection: Connection): void {
    if (connection.askedAtMs === null) return;
    connection.contactMs = connection.askedAtMs;
    connection.askedAtMs = null;
    this.#host.renewLeases(connection.contactMs);
  }

  #onWelcome(connection: Connection, { abandoned }: FrameOf<"welcome">): void {
    if (connection.isReconciled) return;
    connection.isReconciled = true;
    this.#resend(Number.POSITIVE_INFINITY);
    this.#abandoned = new Set(abandoned.map(keyOf).filter((key) => !this.#ended.has(key)));
    for (const ref of abandoned) this.#host.stop(ref);
    if (abandoned.length > 0) connection.believed = null;
    this.#answered(connection);
    this.reportCondition();
    this.#host.onWelcome();
  }

  #onFrame(connection: Connection, frame: Exclude<SchedulerFrame, { type: "welcome" }>): void {
    switch (frame.type) {
      case "offer":
        this.#onOffer(connection, frame);
        break;
      case "start":
        if (this.#knows(frame.order.ref) || this.#failIfLacking(frame.order.ref)) break;
        // A start proves contact at the time of our accept, so the lease counts from then.
        this.#host.start(
          frame.order,
          Math.max(connection.contactMs, connection.acceptedAtMs.get(frame.order.ref.nonce) ?? 0),
        );
        connection.acceptedAtMs.delete(frame.order.ref.nonce);
        break;
      case "stop": {
        const failure = { code: "stopped", message: "stopped before it started" };
        if (this.#knows(frame.ref)) this.#host.stop(frame.ref);
        else
          this.report({ type: "exited", ref: frame.ref, exit: { exitCode: null, failure, log: "", neverRan: true } });
        break;
      }
      case "ack": {
        const acknowledged = this.#unacknowledged.get(frame.seq);
        this.#unacknowledged.delete(frame.seq);
        acknowledged?.then?.();
        if (frame.seq === connection.inFlightSeq) this.#resume(connection);
        break;
      }
      case "probe":
        connection.believed = null;
        this.reportCondition();
        break;
      case "sample":
        this.#send({ type: "readings", requestId: frame.requestId, cards: this.#host.readings() });
        break;
      case "look":
        this.#host.findLack?.(frame.needs, (lack) => this.#send({ type: "looked", requestId: frame.requestId, lack }));
        break;
      case "signal":
        this.#host.signal?.(frame);
        break;
      case "extend":
        this.#host.extend?.(frame.ref, frame.timeLimitSeconds);
        break;
      case "askMetrics":
        this.#host.findMetrics?.(frame.ref, (metrics) => this.#send({ type: "metrics", ref: frame.ref, metrics }));
        break;
      case "serveMetrics":
        this.#host.serveMetrics?.(frame.ref, frame.ticket);
        break;
      case "serveTunnel":
        this.#host.serveTunnel?.(frame);
        break;
      case "serveVisit":
        this.#host.serveVisit?.(frame);
        break;
      case "serveCheckpoints":
        this.#host.serveCheckpoints?.(frame);
        break;
      case "serveLog":
        this.#host.serveLog(frame.ref, frame.ticket);
    }
  }

  #onOffer(connection: Connection, { nonce, needsMasterPort, needs = [] }: FrameOf<"offer">): void {
    const decline = (message: string) => {
      this.report({ type: "decline", nonce, message });
      // The scheduler records a decline as this worker's condition, so the real condition must be reported again.
      connection.believed = null;
    };
    const accept = (masterPort?: number) => {
      if (!connection.acceptedAtMs.has(nonce)) connection.acceptedAtMs.set(nonce, this.#host.nowMs());
      this.#send({ type: "accept", nonce, masterPort });
    };
    const answer = (lack?: Lack) => {
      if (lack && !lack.isListed) this.#rememberUnlisted(nonce, lack.need);
      const { declining } = this.#condition();
      if (this.#connection !== connection) return;
      if (declining !== null) decline(declining);
      // The report names what is lacking, and the scheduler then withdraws the offers that need it.
      else if (lack?.isListed) this.reportCondition();
      else if (!needsMasterPort) accept();
      else
        this.#host.findMasterPort(
          (port) =>
            this.#connection === connection && (port ? accept(port) : decline("it has no free port for a gang")),
        );
    };
    if (needs.length > 0 && this.#host.checkNeeds) this.#host.checkNeeds(needs, answer);
    else answer();
  }

  /** The scheduler would offer a job for ever if its lack cannot be listed. So the job is accepted, and then fails. */
  #rememberUnlisted(nonce: string, need: string): void {
    this.#unlisted.set(nonce, need);
    if (this.#unlisted.size > UNLISTED_REMEMBERED_MAX) this.#unlisted.delete(this.#unlisted.keys().next().value ?? "");
  }

  #failIfLacking(ref: AttemptRef): boolean {
    const need = this.#unlisted.get(ref.nonce);
    if (need === undefined) return false;
    const message = `the worker lacks ${splitNeed(need)[1].slice(0, 400)}, and jobs already wait for ${LACKS_MAX} other things that it lacks`;
    const failure = { code: "start_failed", message };
    this.report({ type: "exited", ref, exit: { exitCode: null, failure, log: "", neverRan: true, isJobsFault: true } });
    return true;
  }

  #knows(ref: AttemptRef): boolean {
    return this.#host.has(ref) || this.#ended.has(keyOf(ref));
  }

  /** Keeps only the newest usage report, so that a long outage does not pile them up. */
  #dropUsageOf(ref: AttemptRef): void {
    for (const [seq, { report }] of this.#unacknowledged) {
      if (report.type === "usage" && keyOf(report.ref) === keyOf(ref)) this.#unacknowledged.delete(seq);
    }
  }

  #resend(sentBeforeMs: number): void {
    for (const pending of this.#unacknowledged.values()) {
      if (pending.sentAtMs >= sentBeforeMs) continue;
      const { report, sentAtMs } = pending;
      pending.sentAtMs = this.#host.nowMs();
      if (report.type === "exited")
        pending.report = { ...report, agoSeconds: (report.agoSeconds ?? 0) + (pending.sentAtMs - sentAtMs) / 1000 };
      this.#send(pending.report);
    }
  }

  /** Frames are batched while a report is unacknowledged, so that a busy scheduler gets fewer, larger messages. */
  #send(frame: AgentFrame): void {
    const connection = this.#connection;
    if (connection?.isReconciled && connection.outgoing.push(frame) === 1 && connection.inFlightSeq === undefined)
      this.#resume(connection);
  }

  #resume(connection: Connection): void {
    connection.inFlightSeq = undefined;
    if (connection.outgoing.length === 0) return;
    this.#host.defer(() => {
      while (this.#connection === connection && connection.outgoing.length > 0) {
        const { frames, message } = takeMessage(connection.outgoing);
        connection.inFlightSeq = frames.findLast((frame) => "seq" in frame)?.seq ?? connection.inFlightSeq;
        connection.socket.send(message);
      }
    });
  }
}

/** Takes fewer frames if they are large, as exits with a short log, usage and metrics all at their limits are. */
function takeMessage(outgoing: AgentFrame[]): { frames: AgentFrame[]; message: string } {
  for (let count = FRAMES_PER_MESSAGE_MAX; ; count = Math.ceil(count / 2)) {
    const message = encodeFrames(outgoing.slice(0, count));
    if (message.length <= SOCKET_MESSAGE_BYTES_MAX || count === 1)
      return { frames: outgoing.splice(0, count), message };
  }
}
