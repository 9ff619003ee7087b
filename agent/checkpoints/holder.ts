// Sends this worker's checkpoints to a person or to another worker. No attempt need be running.

import fs from "node:fs";
import type { FrameOf } from "../../src/protocol/frames.ts";
import { ABANDONED_AFTER_SECONDS, type VisitMessage } from "../../src/protocol/visit.ts";
import { Visit } from "../enter/visit.ts";
import { accountFor } from "../machine/account.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { localFolderOf, sharedFolderOf } from "./folders.ts";
import { Tar } from "./tar.ts";

const SENDS_AT_ONCE_MAX = 256;

type Request = FrameOf<"serveCheckpoints">;
type Wanted = Pick<Request, "source" | "isGang" | "owner" | "unixUser">;

export class CheckpointHolder {
  readonly #state: StateDir;
  readonly #options: { runAs?: string; sharedDir?: string };
  /** By job and visit. */
  readonly #visits = new Map<string, Promise<Visit<Tar>>>();
  readonly #folderByReader = new Map<Tar, string>();

  constructor(state: StateDir, options: { runAs?: string; sharedDir?: string }) {
    this.#state = state;
    this.#options = options;
  }

  get hasSharedDir(): boolean {
    return this.#options.sharedDir !== undefined;
  }

  isReading(dir: string): boolean {
    return [...this.#folderByReader.values()].includes(dir);
  }

  /** Reads them as the account of the job that wrote them. */
  async pack(wanted: Wanted): Promise<Tar> {
    const account = await accountFor(this.#options.runAs, wanted);
    const dir = this.#folderOf(wanted);
    const tar = Tar.pack(dir, !wanted.source.isShared && fs.existsSync(dir), account);
    this.#folderByReader.set(tar, dir);
    void tar.ended.then(() => this.#folderByReader.delete(tar));
    return tar;
  }

  /** The visit that a socket is for, which is started unless it has been. */
  async find(request: Request, { id }: VisitMessage<"open">): Promise<Visit<Tar>> {
    const key = `${request.source.jobId} ${id}`;
    const known = this.#visits.get(key);
    if (known) return known;
    if (request.isResumed) throw new Error("the copy was abandoned, or the worker's agent has restarted");
    if (this.#visits.size >= SENDS_AT_ONCE_MAX)
      throw new Error(`its worker is sending ${SENDS_AT_ONCE_MAX} checkpoint folders already, which is the limit`);
    const forget = () => this.#visits.delete(key);
    const starting = this.pack(request).then(
      (tar) =>
        new Visit(tar, {
          abandonedAfterSeconds: ABANDONED_AFTER_SECONDS,
          isSilenceExcused: () => false,
          signal: async () => tar.kill(),
          explainKill: () => undefined,
          onLeft: forget,
        }),
    );
    this.#visits.set(key, starting);
    starting.catch(forget);
    return starting;
  }

  #folderOf({ source, isGang }: Wanted): string {
    if (!source.isShared) return localFolderOf(this.#state.checkpoints, source, isGang);
    const { sharedDir } = this.#options;
    if (sharedDir === undefined) throw new Error("they are under --shared-dir, which their worker no longer has");
    return sharedFolderOf(sharedDir, source);
  }
}
