// The client's end of a visit. It goes on over a new socket when one is lost.

import { CLOSE } from "../protocol/frames.ts";
import { PAIRED, PAIRING_TIMEOUT_MS } from "../protocol/log-stream.ts";
import {
  agentMessage,
  type ClientMessage,
  STREAM,
  type VisitKind,
  type VisitMessage,
  type VisitRequest,
} from "../protocol/visit.ts";
import { Backoff, sleep } from "./backoff.ts";
import { Channel } from "./channel.ts";
import type { Client } from "./client.ts";
import { hasStatus, isTransient, RequestError } from "./errors.ts";
import { SetupError } from "./setup-error.ts";
import type { SocketListener } from "./transport.ts";
import type { Pace } from "./visit-pace.ts";
import { type Sink, type Source, VisitStreams } from "./visit-streams.ts";

const FIRST_PATIENCE_MS = 15_000;
const RECONNECT_MS_MAX = 3000;
/** How often the agent hears from an idle client, in the time after which it would hang up. */
const KEEP_ALIVES = 5;

export interface VisitPlan {
  jobId: number;
  rank: number;
  kind: VisitKind;
  request: VisitRequest;
  /** Without it, the input is empty. It is not read until the visit has begun. */
  stdin?: Source;
  stdout: Sink;
  stderr: Sink;
  /** Takes a step's events. */
  events?: Sink;
  pace?: Pace;
  /** Random unless given. */
  id?: string;
  /** How long it keeps trying to begin. */
  patienceMs?: number;
  /** Whether to go on after the agent has restarted, which loses any bytes that were on their way. */
  outlivesRestart?(hasLostInput: boolean): boolean;
  /** Opens each socket, for a visit that does not enter the job. */
  connect?(isResumed: boolean, listener: SocketListener): Promise<void>;
  /** Told the size of each buffer that passes through. */
  onBytes?(count: number): void;
  onOpened?(): void;
  /** Called for each socket, once instructions can be sent on it. */
  onConnected?(): void;
  onOutage?(message: string): void;
  onBack?(): void;
}

export class Visit {
  isConnected = false;
  readonly #client: Client;
  readonly #plan: VisitPlan;
  readonly #id: string;
  readonly #streams: VisitStreams;
  readonly #hasLeft = Promise.withResolvers<null>();
  readonly #backoff = new Backoff(RECONNECT_MS_MAX);
  #size: VisitMessage<"resize"> | undefined;
  #channel: Channel | undefined;
  #isLeaving = false;
  #isAway = false;
  #epoch: string | undefined;
  #patienceMs: number;
  #contactMs = Date.now();
  #keepAlive: ReturnType<typeof setInterval> | undefined;

  constructor(client: Client, plan: VisitPlan) {
    this.#client = client;
    this.#plan = plan;
    this.#id = plan.id ?? crypto.randomUUID();
    this.#patienceMs = plan.patienceMs ?? FIRST_PATIENCE_MS;
    const { stdout, stderr, events, pace, onBytes } = plan;
    const sinks: Record<number, Sink> = { [STREAM.stdout]: stdout, [STREAM.stderr]: stderr };
    if (events) sinks[STREAM.events] = events;
    this.#streams = new VisitStreams(sinks, pace, onBytes);
  }

  /** Resolves with the process's exit code, after all its output, or with null after `hangUp`. */
  async run(): Promise<number | null> {
    try {
      return await Promise.race([this.#runToExit(), this.#hasLeft.promise]);
    } finally {
      clearInterval(this.#keepAlive);
      this.#streams.discard();
      this.#plan.stdin?.pause();
      this.#channel?.close();
    }
  }

  /** A signal is lost if the socket is. */
  instruct(instruction: VisitMessage<"resize" | "signal">): void {
    if (instruction.type === "resize") this.#size = instruction;
    if (this.isConnected) this.#send(instruction);
  }

  /** Leaves for good. The process gets SIGHUP, as it does when ssh exits. */
  hangUp(): void {
    if (this.#isLeaving) return;
    this.#isLeaving = true;
    void Promise.resolve(this.#channel?.closeAndWait()).then(() => this.#hasLeft.resolve(null));
  }

  async #runToExit(): Promise<number | null> {
    while (!this.#isLeaving) {
      try {
        return await this.#converse();
      } catch (error) {
        if (this.#isLeaving) break;
        if (this.#epoch !== undefined && hasStatus(error, 409))
          throw new SetupError(`${error.message}; the end of the output may be missing`, { cause: error });
        if (!isTransient(error) || Date.now() - this.#contactMs > this.#patienceMs) throw error;
        // Most sockets that drop are replaced at once, and nobody needs to know.
        if (this.#epoch !== undefined && error.code !== "dropped" && !this.#isAway) {
          this.#isAway = true;
          this.#plan.onOutage?.(error.message);
        }
        await sleep(error.retryAfterMs + this.#backoff.nextMs());
      }
    }
    return this.#hasLeft.promise;
  }

  async #converse(): Promise<number> {
    const { jobId, rank, kind, request, connect } = this.#plan;
    const epoch = this.#epoch;
    const query = { kind, rank, resume: `${epoch !== undefined}` };
    const channel = await Channel.open(
      (listener) =>
        connect?.(epoch !== undefined, listener) ??
        this.#client.connect("enterJob", { params: { id: jobId }, query }, listener),
    );
    this.#channel = channel;
    if (this.#isLeaving) channel.close();
    const pairing = setTimeout(() => channel.close(CLOSE.retry), PAIRING_TIMEOUT_MS);
    try {
      for (let next = await channel.next(); next !== null; next = await channel.next()) {
        if (typeof next !== "string") {
          this.#streams.receive(next);
        } else if (next === PAIRED) {
          const resume = epoch === undefined ? undefined : { epoch, received: this.#streams.received };
          this.#send({ type: "open", id: this.#id, ...request, ...(resume && { resume, step: undefined }) });
        } else {
          clearTimeout(pairing);
          const { data: message } = agentMessage.safeParse(JSON.parse(next));
          if (message?.type === "opened") this.#onOpened(channel, message);
          else if (message?.type === "exit") return this.#codeOf(message);
        }
      }
    } finally {
      clearTimeout(pairing);
      if (this.isConnected) this.#contactMs = Date.now();
      this.isConnected = false;
      this.#streams.detach();
    }
    const { code, reason } = channel.closing ?? {};
    if (code === CLOSE.revoked || code === CLOSE.badMessage) throw new SetupError(reason || "the worker has hung up");
    throw new RequestError(0, "dropped", `the worker of job ${jobId} does not answer`);
  }

  #onOpened(channel: Channel, { epoch, received, abandonedAfterSeconds }: VisitMessage<"opened">): void {
    const streams = this.#streams;
    const isFirst = this.#epoch === undefined;
    if (!isFirst && epoch !== this.#epoch) {
      if (!this.#plan.outlivesRestart?.(streams.hasBytesInFlight))
        throw new SetupError("the worker's agent has restarted, and may have lost bytes; the command has been hung up");
      streams.restartCounts();
    }
    if (this.#isAway) this.#plan.onBack?.();
    this.#epoch = epoch;
    this.isConnected = true;
    this.#isAway = false;
    this.#backoff.reset();
    streams.attach(channel, received);
    if (this.#size) this.#send(this.#size);
    this.#plan.onConnected?.();
    if (isFirst) this.#begin(abandonedAfterSeconds * 1000);
  }

  #begin(abandonedAfterMs: number): void {
    const { stdin, onOpened } = this.#plan;
    const streams = this.#streams;
    this.#patienceMs = abandonedAfterMs;
    this.#keepAlive = setInterval(() => streams.acknowledge(), Math.min(abandonedAfterMs / KEEP_ALIVES, 3_600_000));
    onOpened?.();
    const endInput = () => streams.finish({ type: "endOfInput" });
    if (!stdin || stdin.readableEnded) {
      endInput();
    } else {
      stdin.on("end", endInput);
      stdin.on("error", () => this.hangUp());
      streams.carry(STREAM.stdin, stdin);
    }
    stdin?.resume();
  }

  #codeOf({ code, error }: VisitMessage<"exit">): number {
    if (code !== null && error === undefined) return code;
    const { jobId, connect } = this.#plan;
    if (connect) throw new SetupError(`${error}`);
    throw new SetupError(
      this.#epoch === undefined ? `cannot enter job ${jobId}: ${error}` : `left job ${jobId}: ${error}`,
    );
  }

  #send(message: ClientMessage): void {
    this.#channel?.send(JSON.stringify(message));
  }
}
