import fs from "node:fs";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import type { AttemptRef } from "../../src/protocol/frames.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { readRecord, writeRecord } from "../files.ts";
import type { AttemptLog } from "./attempt-log.ts";

const SEGMENT_BYTES_MAX = 4 * MIB;

/** Puts one log in R2. Each method is one try. */
export class LogShipper {
  readonly #client: Client;
  readonly #ref: AttemptRef;
  readonly #log: AttemptLog;
  readonly #shippedFile: string;
  #ticket: string | undefined;

  constructor(client: Client, ref: AttemptRef, log: AttemptLog) {
    this.#client = client.with({ patienceMs: 0 });
    this.#ref = ref;
    this.#log = log;
    this.#shippedFile = `${log.file}.shipped`;
  }

  /** So that most of a log survives the loss of its worker. */
  async shipSegments(): Promise<void> {
    for (let offset = readRecord<number>(this.#shippedFile) ?? 0; offset < this.#log.size && !this.#log.isFinal; ) {
      const bytes = await this.#log.read(offset, SEGMENT_BYTES_MAX);
      await this.#upload(`${TICKET_PATHS.logSegment}?offset=${offset}`, new Blob([bytes]));
      offset += bytes.length;
      writeRecord(this.#shippedFile, offset);
    }
  }

  get hasSegments(): boolean {
    return fs.existsSync(this.#shippedFile);
  }

  async shipWhole(): Promise<void> {
    await this.#upload(`${TICKET_PATHS.log}?hasSegments=${this.hasSegments}`, await fs.openAsBlob(this.#log.file));
  }

  /** A ticket is used until it is refused, since this machine's clock says nothing of when it expires. */
  async #upload(path: string, body: Blob): Promise<void> {
    const isFresh = this.#ticket === undefined;
    this.#ticket ??= (await this.#client.call("createTicket", { body: { ref: this.#ref, use: "log" } })).ticket;
    try {
      await this.#client.with({ token: this.#ticket }).upload(path, body);
    } catch (error) {
      this.#ticket = undefined;
      if (isFresh || !hasStatus(error, 401)) throw error;
      await this.#upload(path, body);
    }
  }
}
