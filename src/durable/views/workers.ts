import { AGENT_FEATURES } from "../../protocol/features.ts";
import { isoTime } from "../../protocol/format.ts";
import type { WorkerView } from "../../protocol/worker.ts";
import { hostOf, isDrained, stateOf, type Worker } from "../../scheduling/model/worker.ts";
import type { Parts } from "../state/cluster.ts";
import { timeOrNull } from "./jobs.ts";

export function viewWorker({ scheduling }: Parts<"scheduling">, worker: Worker): WorkerView {
  const { record, room } = worker;
  const { inventory, condition, plannedDrain: drain } = record;
  const jobs = scheduling.jobsOn(worker);
  const gpus = condition.cards.map(({ id, backend, model, memoryMiB, sizeGb, withheld, occupied }, index) => ({
    id,
    backend,
    model,
    memoryMiB,
    sizeGb,
    jobs: jobs.flatMap((job) => {
      const occupant = worker.occupants.get(job.id);
      return occupant?.assignment.cardIds.includes(id)
        ? { id: job.id, owner: job.owner, reservedMiB: occupant.allocation.shape.vramMiB || memoryMiB }
        : [];
    }),
    freeMiB: withheld === undefined ? Math.max(0, room.cards[index]?.freeMiB ?? 0) : 0,
    reason: withheld ?? occupied ?? null,
  }));
  return {
    name: record.name,
    state: stateOf(record),
    reason:
      record.quarantine ??
      (worker.isUnresponsive ? "it has not answered an offer" : (condition.declining ?? condition.gpuFault)) ??
      record.failingSets?.findLast(({ heldBack }) => heldBack)?.heldBack ??
      null,
    version: record.version,
    site: record.site,
    address: inventory.address,
    host: hostOf(record),
    labels: inventory.labels,
    cpus: inventory.cpus,
    freeCpus: Math.max(0, room.milliCpus) / 1000,
    memoryMiB: inventory.memoryMiB,
    freeMemoryMiB: Math.max(0, room.memoryMiB),
    slots: inventory.slots,
    freeSlots: Object.fromEntries([...room.slots].map(([pool, free]) => [pool, Math.max(0, free)])),
    gpus,
    jobs: jobs.map(({ id }) => id),
    offlineSince: timeOrNull(record.offlineSinceMs),
    owners: [...(record.owners ?? [])],
    isDrained: isDrained(record),
    plannedDrain: drain && {
      at: isoTime(drain.atMs),
      until: timeOrNull(drain.untilMs),
      reason: drain.reason,
      by: drain.by,
    },
    needsUpgrade: record.version !== "" && AGENT_FEATURES.some((feature) => !record.features?.includes(feature)),
  };
}
