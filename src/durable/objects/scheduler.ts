import { DurableObject } from "cloudflare:workers";
import type { Caller } from "../../protocol/access.ts";
import { limitInError } from "../../protocol/cloudflare-limits.ts";
import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import type { Outcome, Problem } from "../../protocol/errors.ts";
import { BadMessage, CLOSE, decodeAgentFrames } from "../../protocol/frames.ts";
import type { JobView } from "../../protocol/job.ts";
import { isLive } from "../../protocol/job-states.ts";
import { Engine } from "../engine/engine.ts";
import type { Admission } from "../host.ts";
import { type InputFor, type OperationName, type OutputOf, operations } from "../operations/index.ts";
import { type Encoded, encodeAnswer } from "./answers.ts";
import { FolderSearch } from "./folder-search.ts";
import { FreshMetrics } from "./fresh-metrics.ts";
import { type Attachment, attachmentOf, type Bindings, hostOf } from "./object-host.ts";
import { ReadingCollector } from "./readings.ts";
import { Removal, stopLiveJobs } from "./removal.ts";
import { acceptSocket, answerPings, closeSocket, isOpen, sendTo } from "./sockets.ts";

/** RPC cannot carry a socket, so a call that opens one is a fetch with this in its URL. */
export interface SocketCall {
  name: "connectWorker" | "testSocket" | "watchJob" | "listEvents" | "watchCluster";
  caller: Caller;
  input: never;
}

/** Long enough for an agent to dial again, and shorter than the wait that it is then given. */
const LIMIT_MEMORY_MS = 30_000;
const NEED_LAST_ID: OperationName[] = ["submitJob", "submitJobs", "rerunJob", "beginBackup", "beginRestore"];
/** How long a submit waits for R2 to say whether the database has been restored. */
const ID_CHECK_MS_MAX = 3000;

/** One cluster's queue and worker registry. This class only connects the platform's events to the engine. */
export class Scheduler extends DurableObject<Bindings> {
  readonly #readings = new ReadingCollector();
  readonly #folders = new FolderSearch();
  readonly #metrics = new FreshMetrics();
  #engine!: Engine;
  #removal!: Removal;
  /** The limit of Cloudflare's that an agent's message last met. A close frame has no Retry-After, but a refused dial has. */
  #limit: { problem: Problem; untilMs: number } | undefined;

  constructor(state: DurableObjectState, env: Bindings) {
    super(state, env);
    answerPings(state);
    void state.blockConcurrencyWhile(async () => {
      const host = hostOf(state, env);
      this.#engine = new Engine(host, await state.storage.getAlarm());
      this.#removal = new Removal(state, host.files);
      if (this.#removal.hasBegun) this.#engine.stop();
    });
  }

  call<Name extends OperationName>(
    name: Name,
    caller: Caller,
    input: InputFor<Name>,
    form?: "encoded",
  ): Outcome<OutputOf<Name>> | Encoded | Promise<Outcome<OutputOf<Name>> | Encoded> {
    if (!Object.hasOwn(operations, name)) {
      const message = "the scheduler is still being upgraded; try again in a few minutes";
      return { error: { code: "unavailable", message } };
    }
    if (name === "checkJob") return this.#checkJob(caller, input as InputOf<"checkJob">);
    const idCheck = NEED_LAST_ID.includes(name) ? this.#engine.checkIds() : undefined;
    if (!idCheck) return this.#answer(name, caller, input, form);
    return withinMs(ID_CHECK_MS_MAX, idCheck).then(() => this.#answer(name, caller, input, form));
  }

  #answer<Name extends OperationName>(
    name: Name,
    caller: Caller,
    input: InputFor<Name>,
    form?: "encoded",
  ): Outcome<OutputOf<Name>> | Encoded | Promise<Outcome<OutputOf<Name>> | Encoded> {
    const outcome = this.#engine.call(name, caller, input);
    const answer = () => (form ? encodeAnswer(outcome) : outcome);
    const running = "error" in outcome ? [] : jobsShownBy(name, outcome.value).filter(({ state }) => isLive(state));
    if (running.length === 0) return answer();
    return this.#engine.step((cluster) => this.#metrics.refresh(cluster, running, name === "listJobs")).then(answer);
  }

  async #checkJob(caller: Caller, input: InputOf<"checkJob">): Promise<Outcome<never> | Encoded> {
    const requestId = crypto.randomUUID();
    const outcome = this.#engine.call("checkJob", caller, { ...input, requestId });
    return encodeAnswer("error" in outcome ? outcome : { value: await this.#folders.finish(requestId, outcome.value) });
  }

  /** Does nothing, but the first call to an object decides where it runs. */
  touch(): void {}

  /** Deletes the records, and then some of the files at each call. The Worker has checked who asks. */
  remove(): Promise<AnswerOf<"removeCluster">> {
    try {
      if (!this.#removal.hasBegun) this.#engine.step(stopLiveJobs);
    } catch {
      // A cluster that cannot take a step, as in a restore, must be removable too.
    }
    this.#engine.stop();
    return this.#removal.advance();
  }

  async listGpus(caller: Caller, form?: "encoded"): Promise<Outcome<AnswerOf<"listGpus">> | Encoded> {
    const input = { requestId: crypto.randomUUID(), askedIds: this.#readings.askedIds };
    const outcome = this.#engine.call("listGpus", caller, input);
    if ("error" in outcome) return outcome;
    const value = { gpus: await this.#readings.collect(outcome.value.workers, outcome.value.asked) };
    return form ? encodeAnswer({ value }) : { value };
  }

  override fetch(request: Request): Response {
    const { name, caller, input } = JSON.parse(new URL(request.url).searchParams.get("call") ?? "") as SocketCall;
    if (name === "connectWorker" && this.#limit && Date.now() < this.#limit.untilMs)
      return Response.json({ error: this.#limit.problem });
    const outcome = this.call(name, caller, input) as Outcome<Admission>;
    if ("error" in outcome) return Response.json(outcome);
    const { tags, connection, expiresAtMs, greetings, isPartial } = outcome.value;
    const { socket, response } = acceptSocket(this.ctx, tags);
    socket.serializeAttachment({ openedAtMs: Date.now(), connection, expiresAtMs } satisfies Attachment);
    for (const greeting of greetings) sendTo(socket, greeting);
    if (isPartial) closeSocket(socket, CLOSE.retry, "there is more; connect again from the last seq");
    return response;
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    const { connection } = attachmentOf(socket);
    if (!connection || !isOpen(socket)) return;
    try {
      if (typeof message !== "string") throw new BadMessage("messages must be text");
      const frames = decodeAgentFrames(message);
      for (const frame of frames) {
        if (frame.type === "readings") this.#readings.receive(connection.workerId, frame);
        else if (frame.type === "metrics") this.#metrics.receive(connection.workerId, frame);
        else if (frame.type === "looked") this.#folders.receive(connection.workerId, frame);
      }
      this.#engine.receive(connection, frames);
    } catch (error) {
      // The frames were not applied. Closing the socket makes the agent reconnect and reconcile.
      const problem = limitInError(error);
      if (error instanceof BadMessage) {
        closeSocket(socket, CLOSE.badMessage, error.message);
      } else if (problem) {
        this.#limit = { problem, untilMs: Date.now() + LIMIT_MEMORY_MS };
        closeSocket(socket, CLOSE.retry, "the scheduler has met a limit of Cloudflare's");
      } else {
        console.error(error);
        closeSocket(socket, CLOSE.retry, "the scheduler could not apply a message");
      }
      this.#engine.closed(connection);
    }
  }

  override webSocketClose(socket: WebSocket): void {
    closeSocket(socket, CLOSE.done, "");
    const { connection } = attachmentOf(socket);
    if (connection) this.#engine.closed(connection);
  }

  override webSocketError(socket: WebSocket): void {
    this.webSocketClose(socket);
  }

  override async alarm(): Promise<void> {
    await (this.#removal.hasBegun ? this.#removal.advance() : this.#engine.alarm());
  }
}

/** The timer is cleared, since it would keep the object awake. */
function withinMs(limitMs: number, work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(), limitMs);
    void work.finally(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}

function jobsShownBy(name: OperationName, output: unknown): JobView[] {
  if (name === "getJob") return [output as OutputOf<"getJob">];
  return name === "listJobs" ? (output as OutputOf<"listJobs">).jobs : [];
}
