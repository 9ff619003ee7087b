// What queues' and people's webhooks are told. Each has one mailbox, which gathers whatever happens
// until its next message, so a thousand failures are a few messages.

import { isoTime } from "../../protocol/format.ts";
import type { Notice, WebhookFailure, WebhookFormat, WebhookView } from "../../protocol/webhooks.ts";
import { type Job, NO_JOB_SET } from "../../scheduling/model/job.ts";
import type { PostFailure } from "../../workerd/webhook-requests.ts";
import type { Sql } from "../host.ts";
import type { JobSet } from "../storage/job-sets.ts";
import {
  emptyMailbox,
  keyOfPerson,
  type Mailbox,
  MailboxStore,
  type Personal,
  type StoredNotice,
} from "../storage/mailboxes.ts";
import type { Stores } from "../storage/stores.ts";
import { type Delivery, DeliverySchedule } from "./notices/delivery-schedule.ts";
import {
  describeCounts,
  followInSet,
  hasSetEnded,
  labelOf,
  noticeOfJob,
  noticeOfSet,
  subscriptionOf,
  unsubscribe,
} from "./notices/job-notices.ts";

const LINE_LENGTH_MAX = 600;
/** A notice is only counted if its mailbox has this many. So the last places are kept for what matters most. */
const QUEUE_LINES_MAX = { failure: 20, other: 50 };
const PERSON_LINES_MAX: Record<Notice["kind"], number> = {
  start: 5,
  requeue: 5,
  test: 5,
  end: 10,
  failure: 15,
  warning: 20,
};
/** A set has ended for good once it has had no unfinished job for this long. Until then its submitter may be adding more. */
const SET_QUIET_MS = 8000;
/** Beyond this many, the oldest are announced at once. */
const ENDED_SETS_MAX = 100;

export class Notices {
  readonly #stores: Stores;
  readonly #mailboxes: MailboxStore;
  readonly #schedule: DeliverySchedule;
  #nextSetDueMs = Number.POSITIVE_INFINITY;

  constructor(sql: Sql, stores: Stores) {
    this.#stores = stores;
    this.#mailboxes = new MailboxStore(sql, stores.meter);
    this.#schedule = new DeliverySchedule(this.#mailboxes, stores);
  }

  /** Call when a job's state has changed, and its set has counted that. */
  jobChanged(before: Job | null, job: Job, nowMs: number): void {
    if (job.state === "failed")
      this.#tellQueue(job.queue, "failure", `Job ${labelOf(job)} of ${job.owner} failed: ${job.reason?.message}`);
    const set = job.jobSetId === NO_JOB_SET ? undefined : this.#stores.jobSets.edit(job.jobSetId);
    const notice = set ? followInSet(set, before, job) : noticeOfJob(before, job);
    if (notice) this.#tell(job.owner, notice);
    if (set?.subscriptions && hasSetEnded(set)) this.#awaitQuiet(set, nowMs);
  }

  jobSetChanged(set: JobSet): void {
    const { queue, name, counts } = set;
    if (hasSetEnded(set))
      this.#tellQueue(queue, "end", `Job set ${queue}/${name} has finished: ${describeCounts(counts)}`);
  }

  /** A worker belongs to no queue, so every distinct webhook is told. */
  workerQuarantined(name: string, why: string): void {
    const queueByUrl = new Map(this.#stores.queues.all().map(({ name, settings }) => [settings.webhookUrl, name]));
    for (const queue of queueByUrl.values()) this.#tellQueue(queue, "warning", `Worker ${name} is quarantined: ${why}`);
  }

  workerHeldBack(queue: string, name: string, why: string): void {
    this.#tellQueue(queue, "warning", `Worker ${name} is ${why}`);
  }

  /** Does nothing for a person with no webhook. */
  tellPerson(person: string, line: string): void {
    this.#tell(person, { kind: "warning", text: line });
  }

  /** What waits goes to the new URL. */
  setWebhook(name: string, webhook: { sealedUrl: string; format: WebhookFormat }, nowMs: number): void {
    const key = keyOfPerson(name);
    const mailbox = this.#mailboxes.get(key) ?? emptyMailbox(key);
    const personal = { name, streak: 0, endedSets: [], ...mailbox.personal, ...webhook, updatedAtMs: nowMs };
    this.#restart({ ...mailbox, personal: { ...personal, deliveredAtMs: undefined } });
  }

  /** Drops the person's webhook, and what waits for it. */
  forgetPerson(person: string): void {
    this.#mailboxes.delete(keyOfPerson(person));
  }

  webhookOf(person: string): Personal | undefined {
    return this.#mailboxes.get(keyOfPerson(person))?.personal;
  }

  viewWebhookOf(person: string): WebhookView {
    const mailbox = this.#mailboxes.get(keyOfPerson(person));
    if (!mailbox?.personal) return { isSet: false };
    const { format, updatedAtMs, deliveredAtMs, endedSets } = mailbox.personal;
    return {
      isSet: true,
      format,
      updatedAt: isoTime(updatedAtMs),
      lastDeliveredAt: deliveredAtMs === undefined ? undefined : isoTime(deliveredAtMs),
      lastFailure: mailbox.lastFailure,
      waitingNotices: mailbox.notices.length + mailbox.omitted + endedSets.length,
    };
  }

  lastFailureOf(queue: string): WebhookFailure | undefined {
    return this.#mailboxes.get(queue)?.lastFailure;
  }

  /** Call when a queue's webhook is replaced or removed. */
  forgetFailure(queue: string): void {
    const mailbox = this.#mailboxes.get(queue);
    if (mailbox) this.#restart(mailbox);
  }

  /** Call at the end of a step. Readies the deliveries that are due, and stores the changed mailboxes. */
  flush(nowMs: number): void {
    this.#nextSetDueMs = Number.POSITIVE_INFINITY;
    for (const mailbox of this.#mailboxes.all())
      if (mailbox.personal?.endedSets.length) this.#announceSets(mailbox, mailbox.personal, nowMs);
    this.#schedule.plan(nowMs);
    this.#mailboxes.flush(nowMs);
  }

  /** As of the last `flush`. */
  nextDueMs(): number {
    return Math.min(this.#nextSetDueMs, this.#schedule.nextDueMs);
  }

  /** Call once the step is committed. */
  takeDeliveries(): Delivery[] {
    return this.#schedule.take();
  }

  recordDelivery(delivery: Delivery, failure: PostFailure | null, nowMs: number): void {
    this.#schedule.record(delivery, failure, nowMs);
  }

  #restart(mailbox: Mailbox): void {
    this.#mailboxes.put({ ...mailbox, tries: 0, notBeforeMs: 0, sentAtMs: undefined, lastFailure: undefined });
  }

  /** The time goes in the set's row, which is written anyway. So a set that ends again and again costs no more rows. */
  #awaitQuiet(set: JobSet, nowMs: number): void {
    for (const subscription of set.subscriptions ?? []) {
      subscription.endedAtMs = nowMs;
      const mailbox = this.#mailboxes.get(keyOfPerson(subscription.person));
      if (!mailbox?.personal) unsubscribe(set, subscription.person);
      else if (!mailbox.personal.endedSets.some(({ id }) => id === set.id)) {
        mailbox.personal.endedSets.push({ id: set.id, dueMs: nowMs + SET_QUIET_MS });
        this.#mailboxes.put(mailbox);
      }
    }
  }

  #announceSets(mailbox: Mailbox, personal: Personal, nowMs: number): void {
    const { jobSets, jobs, meter } = this.#stores;
    const excess = personal.endedSets.length - ENDED_SETS_MAX;
    personal.endedSets = personal.endedSets.flatMap(({ id, dueMs }, index) => {
      if (dueMs > nowMs && index >= excess) return { id, dueMs };
      this.#mailboxes.put(mailbox);
      const set = jobSets.get(id);
      const subscription = set && subscriptionOf(set, personal.name);
      // A set that has more jobs comes back here when those have ended.
      if (!subscription || !hasSetEnded(set)) return [];
      const quietAtMs = (subscription.endedAtMs ?? 0) + SET_QUIET_MS;
      if (quietAtMs > nowMs && index >= excess) return { id, dueMs: quietAtMs };

      const notice = noticeOfSet(set, subscription, (jobId) => jobs.getAbridged(jobId));
      if (notice) this.#tell(personal.name, notice);
      unsubscribe(jobSets.edit(id) ?? set, personal.name);
      // The step has stored its sets already.
      jobSets.flush();
      meter.charge(personal.name, 1, nowMs);
      return [];
    });
    this.#nextSetDueMs = Math.min(this.#nextSetDueMs, ...personal.endedSets.map(({ dueMs }) => dueMs));
  }

  #tell(person: string, notice: StoredNotice): void {
    const mailbox = this.#mailboxes.get(keyOfPerson(person));
    if (!mailbox) return;
    if (!this.#add(mailbox, notice, PERSON_LINES_MAX[notice.kind]) && notice.kind === "failure")
      mailbox.omittedFailures++;
  }

  #tellQueue(queue: string, kind: Notice["kind"], text: string): void {
    if (!this.#stores.queues.find(queue)?.settings.webhookUrl) return;
    const mailbox = this.#mailboxes.get(queue) ?? emptyMailbox(queue);
    this.#add(mailbox, { kind, text }, QUEUE_LINES_MAX[kind === "failure" ? kind : "other"]);
  }

  /** Returns whether the notice got a line. */
  #add(mailbox: Mailbox, notice: StoredNotice, linesMax: number): boolean {
    const hasRoom = mailbox.notices.length < linesMax;
    const text = notice.text
      .replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " ")
      .slice(0, LINE_LENGTH_MAX)
      .toWellFormed();
    if (hasRoom) mailbox.notices.push({ ...notice, text });
    else mailbox.omitted++;
    this.#mailboxes.put(mailbox);
    return hasRoom;
  }
}
