// Messages for queues' webhooks. Each queue has at most one waiting, which gathers whatever happens
// meanwhile, so a sweep of a thousand failures is a few messages and a few rows.

import { isoTime } from "../../protocol/format.ts";
import { ENDED_STATES, LIVE_STATES } from "../../protocol/job.ts";
import type { QueueView } from "../../protocol/queue.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Sql } from "../host.ts";
import type { JobSet } from "../storage/job-sets.ts";
import type { QueueStore } from "../storage/queues.ts";
import { RecordTable } from "../storage/records.ts";
import type { Stores } from "../storage/stores.ts";

const FAILURES_NAMED_MAX = 20;
const LINES_MAX = 50;
/** Longer than a delivery may take, so that a message is not resent while it is in flight. */
const IN_FLIGHT_MS = 30_000;
const GAP_MS = 2000;
const BACKOFF_MS_MAX = 3_600_000;
/** About a day's worth. */
const TRIES_MAX = 35;
/** A Worker may wait on six requests at once. */
const DELIVERIES_PER_STEP_MAX = 4;

interface Notice {
  queue: string;
  lines: string[];
  omitted: number;
  tries: number;
  /** Null when nothing waits, and the row is kept only for its `lastFailure`. */
  dueMs: number | null;
  /** Kept here because each delivery writes this row anyway. */
  lastFailure?: QueueView["lastWebhookFailure"];
}

export interface Delivery extends Pick<Notice, "queue" | "omitted"> {
  url: string;
  text: string;
  lineCount: number;
}

export class Notices {
  readonly #table: RecordTable<Notice>;
  readonly #queues: QueueStore;
  readonly #waiting: Map<string, Notice>;
  readonly #changed = new Set<string>();
  readonly #deliveries: Delivery[] = [];

  constructor(sql: Sql, { queues }: Stores) {
    this.#table = new RecordTable(sql, "notices", "name");
    this.#queues = queues;
    this.#waiting = new Map(this.#table.all().map((notice) => [notice.queue, notice]));
  }

  jobFailed({ id, queue, owner, spec, name = spec.name, reason }: Job): void {
    this.#add(queue, `Job ${id}${name ? ` (${name})` : ""} of ${owner} failed: ${reason?.message}`, FAILURES_NAMED_MAX);
  }

  jobSetChanged({ queue, name, counts }: JobSet): void {
    if (counts.queued > 0 || LIVE_STATES.some((state) => counts[state] > 0)) return;
    const outcome = ENDED_STATES.filter((state) => counts[state] > 0).map((state) => `${counts[state]} ${state}`);
    this.#add(queue, `Job set ${queue}/${name} has finished: ${outcome.join(", ")}`);
  }

  /** A worker belongs to no queue, so every distinct webhook is told. */
  workerQuarantined(name: string, why: string): void {
    const queueByUrl = new Map(this.#queues.all().map(({ name, settings }) => [settings.webhookUrl, name]));
    for (const queue of queueByUrl.values()) this.#add(queue, `Worker ${name} is quarantined: ${why}`);
  }

  workerHeldBack(queue: string, name: string, why: string): void {
    this.#add(queue, `Worker ${name} is ${why}`);
  }

  tellPerson(_person: string, _line: string): void {}

  forgetPerson(_person: string): void {}

  nextDueMs(): number {
    return Math.min(...[...this.#waiting.values()].map(({ dueMs }) => dueMs ?? Number.POSITIVE_INFINITY));
  }

  lastFailureOf(queue: string): Notice["lastFailure"] {
    return this.#waiting.get(queue)?.lastFailure;
  }

  /** Call when a queue's webhook is replaced or removed. */
  forgetFailure(queue: string): void {
    const notice = this.#waiting.get(queue);
    if (!notice?.lastFailure) return;
    notice.lastFailure = undefined;
    notice.dueMs ??= 0;
    this.#changed.add(queue);
  }

  /** Call at the end of a step. Readies the deliveries that are due, and stores the changed notices. */
  flush(nowMs: number): void {
    for (const notice of this.#waiting.values()) {
      if (notice.dueMs === null || notice.dueMs > nowMs || this.#deliveries.length === DELIVERIES_PER_STEP_MAX)
        continue;
      const { queue, lines, omitted } = notice;
      const url = this.#queues.find(queue)?.settings.webhookUrl;
      this.#changed.add(queue);
      if (!url || lines.length + omitted === 0 || notice.tries++ >= TRIES_MAX) {
        if (url && notice.lastFailure) Object.assign(notice, { lines: [], omitted: 0, tries: 0, dueMs: null });
        else this.#waiting.delete(queue);
        continue;
      }
      notice.dueMs = nowMs + IN_FLIGHT_MS;
      const text = [...lines, ...(omitted > 0 ? [`And ${omitted} more.`] : [])].join("\n");
      this.#deliveries.push({ queue, url, text, lineCount: lines.length, omitted });
    }
    for (const queue of this.#changed) {
      const notice = this.#waiting.get(queue);
      if (notice) this.#table.put(queue, notice);
      else this.#table.delete(queue);
    }
    this.#changed.clear();
  }

  /** Call once the step is committed. */
  takeDeliveries(): Delivery[] {
    return this.#deliveries.splice(0);
  }

  recordDelivery({ queue, url, lineCount, omitted }: Delivery, failure: string | null, nowMs: number): void {
    const notice = this.#waiting.get(queue);
    if (!notice) return;
    // A delivered notice stays, empty, until its due time, which keeps messages to one webhook apart.
    if (failure === null)
      Object.assign(notice, { lines: notice.lines.slice(lineCount), omitted: notice.omitted - omitted, tries: 0 });
    else if (url === this.#queues.find(queue)?.settings.webhookUrl)
      notice.lastFailure = { at: isoTime(nowMs), message: failure };
    notice.dueMs = nowMs + Math.min(BACKOFF_MS_MAX, GAP_MS * 2 ** notice.tries);
    this.#changed.add(queue);
  }

  #add(queue: string, line: string, linesMax = LINES_MAX): void {
    if (!this.#queues.find(queue)?.settings.webhookUrl) return;
    const notice = this.#waiting.get(queue) ?? { queue, lines: [], omitted: 0, tries: 0, dueMs: 0 };
    notice.dueMs ??= 0;
    if (notice.lines.length < linesMax) notice.lines.push(escapeForSlack(line.replace(/\s+/g, " ").slice(0, 600)));
    else notice.omitted++;
    this.#waiting.set(queue, notice);
    this.#changed.add(queue);
  }
}

/** Otherwise a job named `<!channel>` would notify the whole channel. */
function escapeForSlack(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
