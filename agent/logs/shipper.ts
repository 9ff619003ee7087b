import fs from "node:fs";
import type { Client } from "../../src/client/client.ts";
import { readRecord, writeRecord } from "../../src/node/files.ts";
import { TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import type { AttemptRef } from "../../src/protocol/frames.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { TicketHolder } from "../connection/ticket-holder.ts";
import type { Log } from "./attempt-log.ts";

const SEGMENT_BYTES_MAX = 4 * MIB;

const PATHS = {
  log: { whole: TICKET_PATHS.log, segment: TICKET_PATHS.logSegment },
  series: { whole: TICKET_PATHS.series, segment: TICKET_PATHS.seriesSegment },
};

/** Uploads one log, or one series of metrics, to R2. The caller retries a method that throws. */
export class LogShipper {
  readonly #ticketHolder: TicketHolder;
  readonly #log: Log;
  readonly #paths: (typeof PATHS)["log"];
  readonly #shippedFile: string;

  constructor(client: Client, ref: AttemptRef, log: Log, kind: keyof typeof PATHS = "log") {
    this.#paths = PATHS[kind];
    this.#ticketHolder = new TicketHolder(client, ref, "log");
    this.#log = log;
    this.#shippedFile = `${log.file}.shipped`;
  }

  /** Uploads what is new while the job runs, so that most of the log survives the loss of the worker. */
  async shipSegments(): Promise<void> {
    for (let offset = readRecord<number>(this.#shippedFile) ?? 0; offset < this.#log.size && !this.#log.isFinal; ) {
      const bytes = await this.#log.read(offset, SEGMENT_BYTES_MAX);
      await this.#ticketHolder.send("PUT", `${this.#paths.segment}?offset=${offset}`, bytes);
      offset += bytes.length;
      writeRecord(this.#shippedFile, offset);
    }
  }

  async shipWhole(): Promise<void> {
    const hasSegments = fs.existsSync(this.#shippedFile);
    await this.#ticketHolder.send(
      "PUT",
      `${this.#paths.whole}?hasSegments=${hasSegments}`,
      (await fs.openAsBlob(this.#log.file)).slice(0, this.#log.size),
    );
  }
}
