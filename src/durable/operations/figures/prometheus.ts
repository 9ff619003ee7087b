import { MIB } from "../../../protocol/limits.ts";
import type { Parts } from "../../state/cluster.ts";
import { BOUNDS_SECONDS, withTimingsOf } from "../../storage/timings.ts";
import { countJobs } from "../../views/counts.ts";
import { gauge, histogram } from "../../views/prometheus.ts";
import { listWorkers } from "../workers.ts";
import { getStats } from "./stats.ts";

/** All of it comes from memory. */
export function getMetrics(cluster: Parts<"host" | "stores" | "scheduling" | "step">): string {
  return [...describeJobs(cluster), ...describeWorkers(cluster)].join("");
}

function describeJobs(cluster: Parts<"host" | "stores" | "scheduling" | "step">): string[] {
  const liveByQueue = Map.groupBy(cluster.scheduling.liveJobs.values(), ({ queue }) => queue);
  const queues = cluster.stores.queues
    .all()
    .filter(({ isRemoved }) => !isRemoved)
    .map((queue) => {
      const live = liveByQueue.get(queue.name) ?? [];
      return { queue: queue.name, ...countJobs([queue], live), ...live.reduce(withTimingsOf, queue.timings) };
    });
  return [
    gauge(
      "labq_queue_depth",
      "Waiting jobs.",
      queues.flatMap(({ queue, waitingByPool }) => [...waitingByPool].map(([pool, jobs]) => [{ pool, queue }, jobs])),
    ),
    gauge(
      "labq_jobs",
      "Jobs by state.",
      Object.entries(getStats(cluster).jobs).map(([state, jobs]) => [{ state }, jobs]),
    ),
    histogram(
      "labq_job_wait_seconds",
      "Time from a job's submission to its first attempt.",
      BOUNDS_SECONDS.wait,
      queues.map(({ queue, wait }) => [{ queue }, wait]),
    ),
    histogram(
      "labq_scheduling_latency_seconds",
      "Time from the decision to place a job until all its ranks are running.",
      BOUNDS_SECONDS.latency,
      queues.map(({ queue, latency }) => [{ queue }, latency]),
    ),
  ];
}

function describeWorkers(cluster: Parts<"host" | "stores" | "scheduling" | "step">): string[] {
  const cards = listWorkers(cluster).workers.flatMap(({ name, gpus }) =>
    gpus.map(({ model, memoryMiB, jobs }) => ({
      labels: { worker: name, model },
      memoryMiB,
      reservedMiB: jobs.reduce((sum, { reservedMiB }) => sum + reservedMiB, 0),
    })),
  );
  const groups = [...Map.groupBy(cards, ({ labels }) => JSON.stringify(labels)).values()];
  const overCards = (name: string, help: string, amountOf: (card: (typeof cards)[number]) => number) =>
    gauge(
      name,
      help,
      groups.map((group) => [group[0]?.labels ?? {}, group.reduce((sum, card) => sum + amountOf(card), 0)]),
    );
  return [
    gauge(
      "labq_workers",
      "Workers by state.",
      Object.entries(getStats(cluster).workers).map(([state, workers]) => [{ state }, workers]),
    ),
    overCards("labq_gpus", "Cards installed.", () => 1),
    overCards(
      "labq_gpus_allocated",
      "Cards held by jobs. A share counts as its fraction.",
      ({ reservedMiB, memoryMiB }) => reservedMiB / memoryMiB,
    ),
    overCards("labq_gpu_memory_bytes", "GPU memory installed.", ({ memoryMiB }) => memoryMiB * MIB),
    overCards("labq_gpu_memory_allocated_bytes", "GPU memory held by jobs.", ({ reservedMiB }) => reservedMiB * MIB),
  ];
}
