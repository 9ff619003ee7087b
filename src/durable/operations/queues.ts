import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { isoTime, plural } from "../../protocol/format.ts";
import { QUEUES_MAX } from "../../protocol/limits.ts";
import type { QueueView } from "../../protocol/queue.ts";
import { amountsOf, sumAmounts } from "../../scheduling/model/fleet.ts";
import { type Boosted, withBoost, withChange, withoutBoost } from "../../scheduling/sharing/boosts.ts";
import { dominantShare } from "../../scheduling/sharing/fair-share.ts";
import { activeQueuesOf, activeWeightOf } from "../../scheduling/sharing/turns.ts";
import type { Actor } from "../access/actor.ts";
import type { Parts } from "../state/cluster.ts";
import { saveSettings } from "../state/queue-settings.ts";
import { DEFAULT_QUEUE_SETTINGS, type Queue } from "../storage/queues.ts";
import { countJobs } from "../views/counts.ts";

export function listQueues(cluster: Parts<"stores" | "scheduling" | "notices">, actor: Actor): AnswerOf<"listQueues"> {
  const queues = cluster.stores.queues.all().filter(({ isRemoved }) => !isRemoved);
  return { queues: queues.sort((a, b) => (a.name < b.name ? -1 : 1)).map(viewer(cluster, actor)) };
}

export function getQueue(
  cluster: Parts<"stores" | "scheduling" | "notices">,
  actor: Actor,
  { params }: InputOf<"getQueue">,
): QueueView {
  return viewer(cluster, actor)(requireQueue(cluster, params.queue));
}

type ChangeParts = Parts<"stores" | "scheduling" | "offers" | "deadlines" | "notices" | "step">;
type PutInput = InputOf<"putQueue"> & { onlyIfAbsent: boolean };

export function putQueue(
  cluster: ChangeParts,
  actor: Actor,
  { params, body, onlyIfAbsent }: PutInput,
): { queue: QueueView; isNew: boolean } {
  const { stores } = cluster;
  const existing = stores.queues.find(params.queue);
  if (existing && onlyIfAbsent) return { queue: viewer(cluster, actor)(existing), isNew: false };
  if (!existing && stores.queues.size >= QUEUES_MAX)
    throw new ApiError("conflict", `a cluster has at most ${QUEUES_MAX} queues`);
  const changed = withChange(existing ?? { settings: DEFAULT_QUEUE_SETTINGS }, body);
  const { defaultTimeLimitSeconds, maxTimeLimitSeconds, webhookUrl } = changed.settings;
  if ((defaultTimeLimitSeconds ?? 0) > (maxTimeLimitSeconds ?? Number.POSITIVE_INFINITY)) {
    throw new ApiError("invalid_request", "defaultTimeLimitSeconds: must not be more than maxTimeLimitSeconds");
  }
  if (webhookUrl !== existing?.settings.webhookUrl) cluster.notices.forgetFailure(params.queue);
  return { queue: save(cluster, actor, params.queue, changed), isNew: !existing };
}

export function changeQueue(cluster: ChangeParts, actor: Actor, input: InputOf<"changeQueue">): QueueView {
  requireQueue(cluster, input.params.queue);
  return putQueue(cluster, actor, { ...input, onlyIfAbsent: false }).queue;
}

export function boostQueue(cluster: ChangeParts, actor: Actor, { params, body }: InputOf<"boostQueue">): QueueView {
  const { forSeconds, ...values } = body;
  const untilMs = cluster.step.nowMs + Math.ceil(forSeconds * 1000);
  return save(cluster, actor, params.queue, withBoost(requireQueue(cluster, params.queue), values, untilMs));
}

export function endBoost(cluster: ChangeParts, actor: Actor, { params }: InputOf<"endBoost">): QueueView {
  return save(cluster, actor, params.queue, withoutBoost(requireQueue(cluster, params.queue)));
}

function save(cluster: ChangeParts, actor: Actor, name: string, changed: Boosted): QueueView {
  const queue = saveSettings(cluster, name, changed);
  return viewer(cluster, actor)(queue);
}

export function removeQueue(
  cluster: ChangeParts,
  _: Actor,
  { params }: InputOf<"removeQueue">,
): AnswerOf<"removeQueue"> {
  const unfinished = requireQueue(cluster, params.queue).unfinished.reduce((sum, [, count]) => sum + count, 0);
  if (unfinished > 0)
    throw new ApiError("conflict", `queue ${params.queue} still has ${plural(unfinished, "unfinished job")}`);
  saveSettings(cluster, params.queue, { settings: DEFAULT_QUEUE_SETTINGS }).isRemoved = true;
  cluster.notices.forgetFailure(params.queue);
  return {};
}

function requireQueue({ stores }: Parts<"stores">, name: string): Queue {
  const queue = stores.queues.find(name);
  if (!queue) throw new ApiError("not_found", `there is no queue ${name}`);
  return queue;
}

function viewer({ scheduling, notices }: Parts<"scheduling" | "notices">, actor: Actor): (queue: Queue) => QueueView {
  const { fleet } = scheduling;
  const active = activeQueuesOf(scheduling);
  const activeWeight = activeWeightOf(scheduling);
  const liveByQueue = Map.groupBy(scheduling.liveJobs.values(), ({ queue }) => queue);
  const allocationsByQueue = Map.groupBy(fleet.allocations.values(), ({ queue }) => queue);
  return (queue) => {
    const { webhookUrl, idleLimitSeconds = null, shareLogs = false, ...settings } = queue.settings;
    const allocations = allocationsByQueue.get(queue.name) ?? [];
    const shared = sumAmounts(allocations.map((each) => fleet.sharedAmountsOf(fleet.connectedPartOf(each))));

    return {
      name: queue.name,
      ...settings,
      idleLimitSeconds,
      shareLogs,
      boost: queue.boost && { until: isoTime(queue.boost.untilMs), before: queue.boost.before },
      hasWebhook: Boolean(webhookUrl),
      lastWebhookFailure: actor.role === "admin" ? notices.lastFailureOf(queue.name) : undefined,
      counts: countJobs([queue], liveByQueue.get(queue.name) ?? []).byState,
      gpus: sumAmounts(allocations.map(amountsOf)).milliGpus / 1000,
      share: dominantShare(shared, fleet.sharedCapacity),
      fairShare: active.has(queue.name) ? queue.settings.weight / activeWeight : 0,
    };
  };
}
