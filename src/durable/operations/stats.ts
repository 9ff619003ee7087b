import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { isoTime } from "../../protocol/format.ts";
import type { ClusterSettings, Stats } from "../../protocol/queue.ts";
import { isOpen } from "../../scheduling/job.ts";
import { stateOf } from "../../scheduling/worker.ts";
import type { Actor } from "../actor.ts";
import type { Cluster } from "../cluster.ts";
import { countJobs } from "../counts.ts";
import { tenancyOf } from "../save.ts";
import { type Held, HOUR_MS } from "../storage/usage.ts";

export function getStats(cluster: Cluster): Stats {
  const { fleet } = cluster;
  const { byState, waitingByPool } = countJobs(cluster.queues.all(), cluster.liveJobs.values());
  const workers = { online: 0, offline: 0, draining: 0, quarantined: 0 };
  for (const { record } of fleet.workers.values()) workers[stateOf(record)]++;
  const allocated = [...fleet.activeQueues()].reduce((sum, queue) => sum + fleet.allocationOf(queue).milliGpus, 0);
  return {
    queueDepth: Object.fromEntries(waitingByPool),
    jobs: byState,
    workers,
    gpus: { total: fleet.capacity.milliGpus / 1000, allocated: allocated / 1000 },
  };
}

export function getUsage(cluster: Cluster, _: Actor, { query }: InputOf<"getUsage">): AnswerOf<"getUsage"> {
  const sinceMs = Math.floor(Date.parse(query.since) / HOUR_MS) * HOUR_MS;
  const running = [...cluster.liveJobs.values()].flatMap((job) =>
    (job.attempt?.placements ?? []).filter(isOpen).map((placement): Held => {
      const { owner, queue, gpus, cpus, fromMs, toMs } = tenancyOf(job, placement, cluster.nowMs);
      const heldMs = Math.max(0, toMs - Math.max(fromMs, sinceMs));
      return { owner, queue, gpuMs: gpus * heldMs, cpuMs: cpus * heldMs };
    }),
  );
  const byPair = Map.groupBy([...cluster.usage.since(sinceMs), ...running], ({ owner, queue }) => `${owner} ${queue}`);
  const usage = [...byPair.values()].map((parts) => ({
    owner: parts[0]?.owner ?? "",
    queue: parts[0]?.queue ?? "",
    gpuHours: parts.reduce((sum, { gpuMs }) => sum + gpuMs, 0) / HOUR_MS,
    cpuHours: parts.reduce((sum, { cpuMs }) => sum + cpuMs, 0) / HOUR_MS,
  }));
  return { since: isoTime(sinceMs), usage: usage.sort((a, b) => b.gpuHours - a.gpuHours || b.cpuHours - a.cpuHours) };
}

export function getSettings(cluster: Cluster): ClusterSettings {
  return cluster.settings;
}

export function changeSettings(cluster: Cluster, _: Actor, { body }: InputOf<"changeSettings">): ClusterSettings {
  cluster.changedSettings.set({ ...cluster.changedSettings.value, ...body });
  return cluster.settings;
}
