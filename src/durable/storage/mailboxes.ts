import type { Message, Notice, WebhookFailure, WebhookFormat } from "../../protocol/webhooks.ts";
import type { Sql } from "../host.ts";
import { RecordTable } from "./records.ts";
import type { WriteMeter } from "./write-meter.ts";

/** Which log goes with a failure. */
export interface LogSource {
  jobId: number;
  attempt: number;
}

export interface StoredNotice extends Notice {
  log?: LogSource;
}

/** What waits for one webhook, and how its deliveries have gone. It is one row, however much happens. */
export interface Mailbox extends Pick<Message, "omitted" | "omittedFailures"> {
  /** A queue's name, or `keyOfPerson`. */
  key: string;
  notices: StoredNotice[];
  /** Of the message that waits. */
  tries: number;
  /** The end of a backoff, or of the time that the delivery under way may take. */
  notBeforeMs: number;
  /** When the delivery under way began. */
  sentAtMs?: number;
  lastFailure?: WebhookFailure;
  /** Absent for a queue, whose URL is among its settings. */
  personal?: Personal;
}

export interface Personal {
  name: string;
  sealedUrl: string;
  format: WebhookFormat;
  updatedAtMs: number;
  deliveredAtMs?: number;
  /** When the last message was delivered, or refused for good. */
  finishedAtMs?: number;
  /** How many messages have come in close succession. */
  streak: number;
  /** The person's job sets that have ended, and are announced at `dueMs` unless they get more jobs. */
  endedSets: { id: number; dueMs: number }[];
}

/** A queue's row, as 0.1.0 stored it. Its lines are escaped for Slack. */
interface FirstFormat {
  queue: string;
  lines: string[];
  omitted: number;
  tries: number;
  dueMs: number | null;
  lastFailure?: WebhookFailure;
}

/** No queue's name starts with `@`. */
export function keyOfPerson(name: string): string {
  return `@${name}`;
}

export function emptyMailbox(key: string): Mailbox {
  return { key, notices: [], omitted: 0, omittedFailures: 0, tries: 0, notBeforeMs: 0 };
}

/** All mailboxes, in memory. A mailbox is written once at the end of a step that changed it. */
export class MailboxStore {
  readonly #table: RecordTable<Mailbox | FirstFormat>;
  readonly #meter: WriteMeter;
  readonly #mailboxes: Map<string, Mailbox>;
  readonly #changed = new Set<string>();

  constructor(sql: Sql, meter: WriteMeter) {
    this.#table = new RecordTable(sql, "notices", "name");
    this.#meter = meter;
    const mailboxes = this.#table.all().map((row) => ("queue" in row ? upgrade(row) : row));
    this.#mailboxes = new Map(mailboxes.map((mailbox) => [mailbox.key, mailbox]));
  }

  get(key: string): Mailbox | undefined {
    return this.#mailboxes.get(key);
  }

  all(): Iterable<Mailbox> {
    return this.#mailboxes.values();
  }

  put(mailbox: Mailbox): void {
    this.#mailboxes.set(mailbox.key, mailbox);
    this.#changed.add(mailbox.key);
  }

  delete(key: string): void {
    if (this.#mailboxes.delete(key)) this.#changed.add(key);
  }

  flush(nowMs: number): void {
    for (const key of this.#changed) {
      const mailbox = this.#mailboxes.get(key);
      if (mailbox) this.#table.put(key, mailbox);
      else this.#table.delete(key);
      // The row, and the alarm that a change may set.
      if (mailbox?.personal) this.#meter.charge(mailbox.personal.name, 2, nowMs);
    }
    this.#changed.clear();
  }
}

function upgrade({ queue, lines, dueMs, ...kept }: FirstFormat): Mailbox {
  const texts = lines.map((line) => line.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&"));
  const notices = texts.map((text): Notice => ({ kind: "warning", text }));
  return { ...emptyMailbox(queue), ...kept, notices, notBeforeMs: dueMs ?? 0 };
}
