// Whether an attempt's log and outputs can be had.

import type { FileState } from "../../protocol/job.ts";
import { lastExpiredAttempt } from "../../scheduling/limits/retention.ts";
import type { Attempt, Job, Placement } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";

export function fileStateOfAttempt(
  cluster: Parts<"stores" | "scheduling">,
  job: Job,
  attempt: Attempt | null,
  file: "log" | "outputs",
): FileState {
  const states = attempt?.placements.map((placement, rank) =>
    hasFileExpired(cluster, job, attempt, rank, file) ? "expired" : fileStateOf(cluster, placement, file),
  );
  return (["expired", "pending", "partial"] as const).find((state) => states?.includes(state)) ?? "complete";
}

/** A short log is stored in its job's row, so it expires only with the job. */
export function hasFileExpired(
  { stores }: Parts<"stores">,
  job: Job,
  attempt: Attempt,
  rank: number,
  file: "log" | "outputs",
): boolean {
  const isStored = typeof attempt.placements[rank]?.[file] === "string";
  return isStored && attempt.number <= lastExpiredAttempt(job, file, stores.expired.value[file]);
}

/** A file on a lost worker counts as partial. It can still become complete if the worker comes back. */
function fileStateOf({ scheduling }: Parts<"scheduling">, placement: Placement, file: "log" | "outputs"): FileState {
  if (placement[file] !== "worker") return placement[file] === "partial" ? "partial" : "complete";
  if (placement.finishedAtMs === null) return "pending";
  const record = scheduling.fleet.workers.get(placement.workerId)?.record;
  const isWrittenOff = !record || placement.isGivenUp || (record.lostAtMs ?? 0) >= placement.finishedAtMs;
  return isWrittenOff ? "partial" : "pending";
}
