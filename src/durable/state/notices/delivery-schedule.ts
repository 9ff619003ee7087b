// When each mailbox's message goes out, and what becomes of the mailbox afterwards.

import { isoTime } from "../../../protocol/format.ts";
import { detectFormat, type Message, type WebhookFormat } from "../../../protocol/webhooks.ts";
import { refOf } from "../../../scheduling/model/job.ts";
import type { BodyFormat } from "../../../workerd/webhook-bodies.ts";
import type { PostFailure } from "../../../workerd/webhook-requests.ts";
import { rankPathOf } from "../../storage/file-paths.ts";
import type { LogSource, Mailbox, MailboxStore } from "../../storage/mailboxes.ts";
import type { Stores } from "../../storage/stores.ts";

const NEVER = Number.POSITIVE_INFINITY;
/** Longer than a delivery may take, so that a message is not resent while it is in flight. */
const IN_FLIGHT_MS = 30_000;
/** Slack takes one message a second. */
const GAP_MS = 2000;
const BACKOFF_MS_MAX = 3_600_000;
/** About a day's worth. */
const TRIES_MAX = 35;
/** A Worker may wait on six requests at once. */
const DELIVERIES_PER_STEP_MAX = 4;
/** So webhooks that hang cannot take all six. */
const RETRIES_IN_FLIGHT_MAX = 2;
const PAUSE_MS_MAX = 600_000;
const WARNING_PAUSE_MS_MAX = 30_000;
/** This long without a message ends a streak. */
const STREAK_GAP_MS = 1_800_000;
/** How long a failure waits for its log to reach R2. */
const LOG_WAIT_MS = 60_000;

export interface Delivery {
  key: string;
  sentAtMs: number;
  target: { url: string; format: BodyFormat } | { sealedUrl: string; format: WebhookFormat };
  message: Message;
  log?: LogPlace;
}

export type LogPlace = { jobId: number } & ({ base64: string } | { path: string; expectedUntilMs: number });

export class DeliverySchedule {
  /** As of the last `plan`. */
  nextDueMs = NEVER;
  readonly #mailboxes: MailboxStore;
  readonly #stores: Pick<Stores, "queues" | "jobs" | "attempts">;
  readonly #deliveries: Delivery[] = [];

  constructor(mailboxes: MailboxStore, stores: Pick<Stores, "queues" | "jobs" | "attempts">) {
    this.#mailboxes = mailboxes;
    this.#stores = stores;
  }

  /** Readies the deliveries that are due. */
  plan(nowMs: number): void {
    const waiting = [...this.#mailboxes.all()].filter((mailbox) => dueMsOf(mailbox) !== NEVER);
    const isRetrying = ({ tries, sentAtMs, notBeforeMs }: Mailbox) => tries > 1 && sentAtMs && notBeforeMs > nowMs;
    this.nextDueMs = NEVER;
    for (const mailbox of waiting.sort((a, b) => dueMsOf(a) - dueMsOf(b))) {
      let dueMs = dueMsOf(mailbox);
      if (dueMs <= nowMs && this.#deliveries.length < DELIVERIES_PER_STEP_MAX) {
        // The end of a retry that is in flight brings another step.
        const mustWait = mailbox.tries > 0 && waiting.filter(isRetrying).length >= RETRIES_IN_FLIGHT_MAX;
        dueMs = mustWait ? NEVER : this.#send(mailbox, nowMs);
      }
      this.nextDueMs = Math.min(this.nextDueMs, dueMs);
    }
  }

  take(): Delivery[] {
    return this.#deliveries.splice(0);
  }

  record({ key, sentAtMs, message }: Delivery, failure: PostFailure | null, nowMs: number): void {
    const mailbox = this.#mailboxes.get(key);
    // The webhook has been replaced since, or the delivery was given up.
    if (mailbox?.sentAtMs !== sentAtMs) return;
    mailbox.sentAtMs = undefined;
    if (failure) mailbox.lastFailure = { at: isoTime(nowMs), message: failure.message };
    if (!failure || failure.isFinal) {
      mailbox.notices = mailbox.notices.slice(message.notices.length);
      mailbox.omitted -= message.omitted;
      mailbox.omittedFailures -= message.omittedFailures;
      mailbox.tries = 0;
    }
    const { personal } = mailbox;
    if (personal && mailbox.tries === 0) {
      const isInStreak = nowMs - (personal.finishedAtMs ?? 0) < STREAK_GAP_MS;
      Object.assign(personal, { streak: isInStreak ? personal.streak + 1 : 1, finishedAtMs: nowMs });
      if (!failure) personal.deliveredAtMs = nowMs;
    }
    const backoffMs = Math.max(GAP_MS * 2 ** mailbox.tries, failure?.retryAfterMs ?? 0);
    mailbox.notBeforeMs = nowMs + Math.min(BACKOFF_MS_MAX, Math.ceil(backoffMs));
    this.#mailboxes.put(mailbox);
  }

  /** Returns when the mailbox is next due. */
  #send(mailbox: Mailbox, nowMs: number): number {
    const { key, notices, omitted, omittedFailures } = mailbox;
    const target = this.#targetOf(mailbox);
    if (!target || isEmpty(mailbox) || mailbox.tries >= TRIES_MAX) {
      Object.assign(mailbox, { notices: [], omitted: 0, omittedFailures: 0, tries: 0, sentAtMs: undefined });
      if (target && isKeptWhenEmpty(mailbox)) this.#mailboxes.put(mailbox);
      else this.#mailboxes.delete(key);
      return NEVER;
    }
    const source = notices.find((notice) => notice.log)?.log;
    const log = source && this.#locate(source);
    // The log's arrival brings another step.
    if (log && "path" in log && log.expectedUntilMs > nowMs) return log.expectedUntilMs;

    Object.assign(mailbox, { tries: mailbox.tries + 1, sentAtMs: nowMs, notBeforeMs: nowMs + IN_FLIGHT_MS });
    this.#mailboxes.put(mailbox);
    const message = { notices: notices.map(({ log, ...notice }) => notice), omitted, omittedFailures };
    this.#deliveries.push({ key, sentAtMs: nowMs, target, message, log });
    return mailbox.notBeforeMs;
  }

  #targetOf({ key, personal }: Mailbox): Delivery["target"] | undefined {
    if (personal) return { sealedUrl: personal.sealedUrl, format: personal.format };
    const url = this.#stores.queues.find(key)?.settings.webhookUrl;
    if (!url) return undefined;
    const format = detectFormat(url);
    return { url, format: format === "discord" || format === "ntfy" ? format : "slack-text" };
  }

  /** The log of the rank that failed. */
  #locate({ jobId, attempt: number }: LogSource): LogPlace | undefined {
    const job = this.#stores.jobs.getAbridged(jobId);
    const attempt = job && this.#stores.attempts.find(job, number);
    const rank = attempt?.verdict?.rank ?? 0;
    const placement = attempt?.placements[rank];
    if (!attempt || !placement) return undefined;
    if (typeof placement.log === "object") return { jobId, base64: placement.log.inline };
    const isExpected = placement.log === "worker" && !placement.isGivenUp;
    const expectedUntilMs = isExpected ? (attempt.finishedAtMs ?? 0) + LOG_WAIT_MS : 0;
    return { jobId, path: rankPathOf("logs", refOf(jobId, attempt), rank), expectedUntilMs };
  }
}

/** A queue's delivered mailbox stays, empty, until its due time, which keeps messages to one webhook apart. */
function dueMsOf(mailbox: Mailbox): number {
  const { notices, notBeforeMs, personal } = mailbox;
  if (isEmpty(mailbox)) return isKeptWhenEmpty(mailbox) ? NEVER : notBeforeMs;
  if (!personal) return notBeforeMs;
  // The pause grows with a person's streak, so that a thousand separate jobs are a few messages.
  const pauseMsMax = notices.some(({ kind }) => kind === "warning") ? WARNING_PAUSE_MS_MAX : PAUSE_MS_MAX;
  return Math.max(notBeforeMs, (personal.finishedAtMs ?? 0) + Math.min(pauseMsMax, personal.streak ** 2 * 1000));
}

function isEmpty({ notices, omitted }: Mailbox): boolean {
  return notices.length + omitted === 0;
}

function isKeptWhenEmpty({ personal, lastFailure }: Mailbox): boolean {
  return Boolean(personal ?? lastFailure);
}
