import type { AnswerOf } from "../../protocol/endpoints.ts";
import { CLOSE } from "../../protocol/frames.ts";
import { refOf } from "../../scheduling/model/job.ts";
import type { Files } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import { closeSocket } from "./sockets.ts";

const KEY = "removedAtMs";
/** Each is a listing and a deletion, of up to 1,000 files. */
const PAGES_PER_TURN = 2;
const NEXT_TURN_MS = 10_000;
/** A ticket lasts an hour and is not checked by the Scheduler, so an upload can arrive well after the removal. */
const LATER_SWEEPS_MS = [2 * 3_600_000, 24 * 3_600_000];

/** Removes a Scheduler's cluster. The object keeps one value, so that no old token can make it begin afresh. */
export class Removal {
  readonly #state: DurableObjectState;
  readonly #files: Files;
  #removedAtMs: number | undefined;

  constructor(state: DurableObjectState, files: Files) {
    this.#state = state;
    this.#files = files;
    this.#removedAtMs = state.storage.kv.get(KEY);
  }

  get hasBegun(): boolean {
    return this.#removedAtMs !== undefined;
  }

  /** Does a bounded part of the work. The alarm goes on with it if the caller does not. */
  async advance(): Promise<AnswerOf<"removeCluster">> {
    const removedAtMs = this.#removedAtMs ?? (await this.#deleteRecords());
    const { storage } = this.#state;
    const progress = await this.#deleteSomeFiles();
    const sweepAtMs = LATER_SWEEPS_MS.map((delayMs) => removedAtMs + delayMs).find((atMs) => atMs > Date.now());
    const nextMs = progress.isDone ? sweepAtMs : Date.now() + NEXT_TURN_MS;
    if (nextMs !== undefined) await storage.setAlarm(nextMs);
    return progress;
  }

  #deleteRecords(): Promise<number> {
    const { storage } = this.#state;
    return this.#state.blockConcurrencyWhile(async () => {
      const nowMs = Date.now();
      for (const socket of this.#state.getWebSockets())
        closeSocket(socket, CLOSE.revoked, "the cluster has been removed");
      await storage.deleteAll();
      storage.kv.put(KEY, nowMs);
      this.#removedAtMs = nowMs;
      await storage.setAlarm(nowMs + NEXT_TURN_MS);
      return nowMs;
    });
  }

  async #deleteSomeFiles(): Promise<AnswerOf<"removeCluster">> {
    let deletedFiles = 0;
    let cursor: string | undefined;
    for (let pages = 0; pages < PAGES_PER_TURN; pages++) {
      const page = await this.#files.list("", cursor);
      if (page.names.length > 0) await this.#files.delete(page.names);
      deletedFiles += page.names.length;
      cursor = page.cursor;
      if (cursor === undefined) break;
    }
    return { isDone: cursor === undefined, deletedFiles };
  }
}

/** Nobody could stop them afterwards. Nothing is recorded, since the records are about to go. */
export function stopLiveJobs({ scheduling, step }: Parts<"scheduling" | "step">): void {
  for (const worker of scheduling.fleet.workers.values()) {
    for (const { id, attempt } of scheduling.jobsOn(worker))
      if (attempt) step.outbox.tell(worker.record, { type: "stop", ref: refOf(id, attempt) });
  }
}
