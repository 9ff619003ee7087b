// What a job with `notify` tells its owner. A job in a set says nothing itself: the set speaks once for all of them.

import { formatDuration } from "../../../protocol/format.ts";
import { ENDED_STATES, hasEnded, isLive, progressOf } from "../../../protocol/job-states.ts";
import { type NotifyEvent, notifyEventsOf } from "../../../protocol/notify-events.ts";
import type { Counts } from "../../../protocol/queue.ts";
import { attemptEndMsOf, type Job, nameOf } from "../../../scheduling/model/job.ts";
import type { JobSet, Subscription } from "../../storage/job-sets.ts";
import type { StoredNotice } from "../../storage/mailboxes.ts";

/** More than one, since the first may be retried before its set ends. */
const FAILED_IDS_MAX = 20;

/** For a job that is in no set. */
export function noticeOfJob(before: Job | null, job: Job): StoredNotice | undefined {
  const wanted = notifyEventsOf(job.spec);
  const kind = eventOf(before, job);
  if (!kind || !(wanted.includes(kind) || (kind === "failure" && wanted.includes("end")))) return undefined;
  const state = hasEnded(job.state) ? job.state : undefined;
  return { kind, text: `Job ${describeEvent(kind, job)}`, jobId: job.id, state, log: failedLogOf(job) };
}

/** Keeps the owner's subscription to the set up to date. Returns a notice of the first start, or the first requeue. */
export function followInSet(set: JobSet, before: Job | null, job: Job): StoredNotice | undefined {
  const subscription = subscriptionOf(set, job.owner) ?? subscribe(set, job);
  if (!subscription) return undefined;
  subscription.events = [...new Set([...subscription.events, ...notifyEventsOf(job.spec)])];

  const kind = eventOf(before, job);
  if (kind === "failure") subscription.failedIds = [...(subscription.failedIds ?? []), job.id].slice(0, FAILED_IDS_MAX);
  else if (before && hasEnded(before.state))
    subscription.failedIds &&= subscription.failedIds.filter((id) => id !== job.id);

  if ((kind !== "start" && kind !== "requeue") || !subscription.events.includes(kind)) return undefined;
  if (subscription.posted?.includes(kind)) return undefined;
  subscription.posted = [...(subscription.posted ?? []), kind];
  const text = `${subscription.title}: job ${describeEvent(kind, job)}`;
  return { kind, text, jobId: job.id, jobSet: `${set.queue}/${set.name}` };
}

/** The failure that it names is the subscriber's own, since another person's log is not theirs to read. */
export function noticeOfSet(
  { queue, name, counts }: JobSet,
  { events, title, failedIds }: Subscription,
  findJob: (id: number) => Job | undefined,
): StoredNotice | undefined {
  const hasFailed = failedIds !== undefined && (failedIds.length > 0 || counts.failed > 0);
  if (!events.includes("end") && !(hasFailed && events.includes("failure"))) return undefined;
  const job = failedIds?.[0] === undefined ? undefined : findJob(failedIds[0]);
  const { succeeded, failed, cancelled } = counts;
  return {
    kind: hasFailed ? "failure" : "end",
    text: `${title} has finished: ${describeCounts(counts)}${job ? `. The first failure: job ${describeEvent("failure", job)}` : ""}`,
    jobId: job?.id,
    jobSet: `${queue}/${name}`,
    counts: { succeeded, failed, cancelled },
    log: job && failedLogOf(job),
  };
}

export function subscriptionOf({ subscriptions }: JobSet, person: string): Subscription | undefined {
  return subscriptions?.find((each) => each.person === person);
}

export function unsubscribe(set: JobSet, person: string): void {
  const others = set.subscriptions?.filter((each) => each.person !== person);
  set.subscriptions = others?.length ? others : undefined;
}

export function hasSetEnded({ counts }: JobSet): boolean {
  const { ended, total } = progressOf(counts);
  return ended === total;
}

export function describeCounts(counts: Counts): string {
  return ENDED_STATES.flatMap((state) => (counts[state] > 0 ? `${counts[state]} ${state}` : [])).join(", ");
}

export function labelOf(job: Job, id = job.id): string {
  const name = nameOf(job);
  return name ? `${id} (${name})` : `${id}`;
}

function subscribe(set: JobSet, job: Job): Subscription | undefined {
  if (notifyEventsOf(job.spec).length === 0) return undefined;
  const title = job.spec.slurm?.array ? `Job array ${labelOf(job, set.id)}` : `Job set ${set.queue}/${set.name}`;
  const subscription = { person: job.owner, events: [], title };
  set.subscriptions = [...(set.subscriptions ?? []), subscription];
  return subscription;
}

/** A job that its dependency cancels has gone wrong as surely as one that failed. */
function eventOf(before: Job | null, { state, reason }: Job): NotifyEvent | undefined {
  if (hasEnded(state)) return state === "failed" || reason?.code === "dependency" ? "failure" : "end";
  if (!before || isLive(before.state) === isLive(state)) return undefined;
  return isLive(state) ? "start" : "requeue";
}

function describeEvent(event: NotifyEvent, job: Job): string {
  const { state, attempt, reason } = job;
  const label = labelOf(job);
  const worker = attempt?.placements[attempt.verdict?.rank ?? 0]?.workerName;
  if (event === "start") return `${label} is starting on ${worker}`;
  if (event === "requeue") return `${label} is queued again: ${attempt?.verdict?.reason.message}`;
  if (reason?.code === "cancelled") return `${label} was ${reason.message}`;
  if (state === "cancelled") return `${label} was cancelled${reason ? `: ${reason.message}` : ""}`;
  const seconds = attempt ? ((attemptEndMsOf(attempt) ?? 0) - attempt.startedAtMs) / 1000 : 0;
  return `${label} ${state} on ${worker} after ${formatDuration(seconds)}${reason ? `: ${reason.message}` : ""}`;
}

function failedLogOf({ id, state, attempt }: Job): StoredNotice["log"] {
  return state === "failed" && attempt ? { jobId: id, attempt: attempt.number } : undefined;
}
