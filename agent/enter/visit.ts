// Serves one process's streams to its client, over one socket after another.

import { randomUUID } from "node:crypto";
import type { Readable, Writable } from "node:stream";
import type { Channel } from "../../src/client/channel.ts";
import type { Pace } from "../../src/client/visit-pace.ts";
import { VisitStreams } from "../../src/client/visit-streams.ts";
import { countGarbage } from "../../src/node/garbage.ts";
import { formatDuration } from "../../src/protocol/format.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { type AgentMessage, clientMessage, STREAM, type VisitMessage } from "../../src/protocol/visit.ts";
import type { VisitProcess } from "./visit-process.ts";

const KILLED = 128 + 9;
const TIMER_MS_MAX = 2 ** 31 - 1;
/** A person who has sent nothing for this long has left the shell open, and is not at work in it. */
const PAUSE_MS_MAX = 15 * 60_000;

export interface VisitHost {
  abandonedAfterSeconds: number;
  pace?: Pace;
  /** Whether a silent client gets more time. */
  isSilenceExcused(): boolean;
  /** Called for each sign of the client. */
  onHeard?(): void;
  signal(name: string): Promise<void>;
  /** Why a process that was killed did not end by itself, if the agent knows. */
  explainKill(): string | undefined;
  /** Called once the client has left for good, and the process has been sent SIGHUP. */
  onLeft(why: string): void;
}

export interface ServedProcess extends Pick<VisitProcess, "ended" | "hasExited" | "endInput" | "resize"> {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
}

export class Visit<Process extends ServedProcess = VisitProcess> {
  readonly process: Process;
  readonly streams: VisitStreams;
  readonly #host: VisitHost;
  readonly #epoch = randomUUID();
  readonly #silence: NodeJS.Timeout;
  #channel: Channel | undefined;
  #isResumable = true;
  #lastInputMs = performance.now();
  hasClientLeft = false;

  constructor(process: Process, host: VisitHost) {
    this.process = process;
    this.#host = host;
    this.streams = new VisitStreams({ [STREAM.stdin]: process.stdin }, host.pace, countGarbage);
    this.streams.carry(STREAM.stdout, process.stdout);
    this.streams.carry(STREAM.stderr, process.stderr);
    void process.ended.then((code) => {
      const error = code === null || code > 128 ? host.explainKill() : undefined;
      this.streams.finish({ type: "exit", code: code ?? KILLED, error });
    });
    const { abandonedAfterSeconds } = host;
    const onSilence = () => {
      if (host.isSilenceExcused()) this.#silence.refresh();
      else void this.hangUp(`nobody was connected to it for ${formatDuration(abandonedAfterSeconds)}`);
    };
    this.#silence = setTimeout(onSilence, Math.min(TIMER_MS_MAX, abandonedAfterSeconds * 1000)).unref();
  }

  /** Resolves when this socket has closed. It replaces an earlier one, whose end the Relay may not have noticed. */
  async serve(channel: Channel, { resume }: VisitMessage<"open">): Promise<void> {
    this.#channel?.close(CLOSE.retry);
    this.#channel = channel;
    const { streams } = this;
    const { abandonedAfterSeconds } = this.#host;
    const opened: AgentMessage = {
      type: "opened",
      epoch: this.#epoch,
      received: streams.received,
      abandonedAfterSeconds,
    };
    channel.send(JSON.stringify(opened));
    streams.attach(channel, resume?.epoch === this.#epoch ? resume.received : 0);
    this.hear();
    try {
      for (let next = await channel.next(); next !== null && this.#channel === channel; next = await channel.next()) {
        this.hear();
        const { received } = streams;
        if (typeof next === "string") this.#obey(next);
        else streams.receive(next);
        if (streams.received > received) this.#lastInputMs = performance.now();
      }
    } catch {
      channel.close(CLOSE.badMessage);
    }
    if (this.#channel !== channel) return;
    streams.detach();
    const code = channel.closing?.code;
    if (code === CLOSE.revoked) await this.hangUp("the token that opened it has been revoked, or has expired");
    else if (code === CLOSE.done || code === CLOSE.badMessage || !this.#isResumable)
      await this.hangUp("its client has left");
  }

  get isConnected(): boolean {
    return this.#channel !== undefined && !this.#channel.closing;
  }

  get isAttended(): boolean {
    return this.isConnected && performance.now() - this.#lastInputMs < PAUSE_MS_MAX;
  }

  /** Starts the wait for a silent client anew. */
  hear(): void {
    if (!this.hasClientLeft) this.#silence.refresh();
    this.#host.onHeard?.();
  }

  /** For when no new socket could reach it. */
  endWithSocket(): void {
    this.#isResumable = false;
    if (!this.isConnected) void this.hangUp("its client has left");
  }

  #obey(text: string): void {
    // A newer client may send a message that this agent does not know.
    const { data: message } = clientMessage.safeParse(JSON.parse(text));
    if (message?.type === "endOfInput") void this.process.endInput();
    else if (message?.type === "resize") this.process.resize(message);
    else if (message?.type === "signal") void this.#host.signal(message.signal);
  }

  async hangUp(why: string): Promise<void> {
    if (this.hasClientLeft) return;
    this.hasClientLeft = true;
    clearTimeout(this.#silence);
    this.#channel?.close(CLOSE.retry);
    this.streams.discard();
    if (!this.process.hasExited) await this.#host.signal("HUP");
    this.#host.onLeft(why);
  }
}
