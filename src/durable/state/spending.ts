import { ApiError } from "../../protocol/errors.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { BATCH_BYTES_MAX, MIB } from "../../protocol/limits.ts";
import {
  type Excess,
  findExcess,
  findPersonsExcess,
  type Spending,
  type Work,
} from "../../scheduling/limits/allowance.ts";
import { findShareExcess, isHalfFull } from "../../scheduling/limits/storage-share.ts";
import { footprintOfSpec } from "../storage/footprints.ts";
import type { Parts } from "./cluster.ts";

/** Who asks for a job to be queued, or for another change. */
export interface Requester {
  name: string;
  role: string;
}

export function spendingOf({ host, stores, step }: Parts<"host" | "stores" | "step">): Spending {
  return {
    storageMiB: host.databaseBytes() / MIB,
    rowsWrittenToday: stores.meter.today(step.nowMs),
    unfinishedJobs: stores.queues.unfinishedJobs,
    dependencies: stores.dependencies.count,
  };
}

/** `countNew` leaves out repeats of a key, and parents that have ended. It reads rows, so it is called only near a limit. */
export function requireAllowance(
  cluster: Parts<"host" | "stores" | "step">,
  requester: Requester,
  atMost: Work,
  countNew = () => atMost,
): void {
  const spent = spendingOf(cluster);
  const excessOf = (work: Work): Excess | null =>
    work.jobs === 0
      ? null
      : (findExcess(cluster.stores.settings.value, spent, work, cluster.step.nowMs) ??
        personsExcessOf(cluster, requester, spent, work));
  refuse(excessOf(atMost) && excessOf(countNew()));
}

/** For a change that adds no job, and that its person could repeat without end. */
export function requireRowsForChange(cluster: Parts<"host" | "stores" | "step">, requester: Requester): void {
  refuse(personsExcessOf(cluster, requester, spendingOf(cluster), null));
}

/** An admin sets the budget, and so has no part of it to keep to. */
function personsExcessOf(
  { stores, step }: Parts<"stores" | "step">,
  { name, role }: Requester,
  spent: Spending,
  work: Work | null,
): Excess | null {
  if (role === "admin") return null;
  const request = { person: name, chargedRows: stores.meter.chargedTo(name, step.nowMs), work };
  return findPersonsExcess(stores.settings.value, spent, request, step.nowMs);
}

function refuse(excess: Excess | null): void {
  if (excess) throw new ApiError("limit_reached", excess.message, excess.retryAfterSeconds);
}

/** `isNew` tells a job from the repeat of a key. It reads a row, so it is called only near the limit. */
export function requireStorageShare(
  { host, stores }: Parts<"host" | "stores">,
  owner: string,
  specs: JobSpec[],
  isNew: (spec: JobSpec) => boolean,
): void {
  const settings = stores.settings.value;
  const databaseBytes = host.databaseBytes();
  if (!isHalfFull(settings, databaseBytes + BATCH_BYTES_MAX)) return;
  const { bytes, isComplete } = stores.footprints.of(owner);
  const excessOf = (heldBytes: number, newSpecs: JobSpec[]) => {
    const newBytes = newSpecs.reduce((sum, spec) => sum + footprintOfSpec(spec), 0);
    return newBytes === 0 ? null : findShareExcess(settings, { owner, databaseBytes, heldBytes, newBytes });
  };
  // Until the count is complete, the whole database may be this person's.
  const heldBytes = isComplete ? bytes + stores.queues.attemptBytesOf(owner) : databaseBytes;
  const excess = excessOf(heldBytes, specs) && excessOf(heldBytes, specs.filter(isNew));
  if (!excess) return;
  if (isComplete) refuse(excess);
  throw new ApiError(
    "unavailable",
    `the database is nearly full, and the jobs of ${owner} are being counted; try again`,
    1,
  );
}
