import type { Stats } from "../../../protocol/queue.ts";
import { amountsOf, sumAmounts } from "../../../scheduling/model/fleet.ts";
import { stateOf } from "../../../scheduling/model/worker.ts";
import type { Parts } from "../../state/cluster.ts";
import { spendingOf } from "../../state/spending.ts";
import { countJobs } from "../../views/counts.ts";

export function getStats(cluster: Parts<"host" | "stores" | "scheduling" | "step">): Stats {
  const { stores, scheduling } = cluster;
  const { fleet } = scheduling;
  const { byState, waitingByPool } = countJobs(stores.queues.all(), scheduling.liveJobs.values());
  const workers = { online: 0, offline: 0, draining: 0, quarantined: 0 };
  for (const { record } of fleet.workers.values()) workers[stateOf(record)]++;
  const allocated = sumAmounts([...fleet.allocations.values()].map((each) => amountsOf(fleet.connectedPartOf(each))));
  const { storageMiB, rowsWrittenToday } = spendingOf(cluster);
  return {
    queueDepth: Object.fromEntries(waitingByPool),
    jobs: byState,
    workers,
    gpus: { total: fleet.capacity.milliGpus / 1000, allocated: allocated.milliGpus / 1000 },
    storageMiB,
    rowsWrittenToday: stores.settings.value.maxRowsWrittenPerDay === null ? null : rowsWrittenToday,
  };
}
