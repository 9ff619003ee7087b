// What one card's samples mean for placement. Pure: time and samples are arguments.
import { formatList } from "../../src/protocol/format.ts";
import type { Card } from "../../src/protocol/worker.ts";
import type { Device, GpuProcess } from "../devices/device.ts";

/** People pause between runs, and a script between its stages. */
const QUIET_MS = 30_000;
/** Below this, a process that both draws and computes is part of a desktop. */
const DESKTOP_PROCESS_MIB = 512;
/** Below this, memory that no listed process explains is a desktop's. */
const DESKTOP_MIB = 2048;
const RETURN_SLACK_MIB = 256;
/** Without a list of processes, a leak cannot be told from a desktop that grew meanwhile. */
const BLIND_RETURN_MS = 60_000;
const NOISE_MIB = 32;
const STEP_MIB = 64;

/** A process on the card that is no running job's. */
export interface Stranger extends GpuProcess {
  /** Its Unix user, if it can be seen from here. */
  user?: string;
  /** The ended job that it was last seen to belong to. */
  leftBy?: number;
}

export interface Sighting {
  device: Device;
  strangers: Stranger[];
  /** What running jobs are known or allowed to use of it. Null when that may be all of it. */
  jobsMiB: number | null;
  /** Whether the tool said how much each job uses. */
  isItemized: boolean;
}

export class CardWatch {
  #byHand: { users: string[]; atMs: number } | undefined;
  #recentForeign: { mebibytes: number; atMs: number }[] = [];
  #reportedForeignMiB = 0;
  /** Memory of no listed process, as it was when the card last had no job. Unknown if this agent has never seen it so. */
  #baselineMiB: number | undefined;
  #returning: { jobId: number; sinceMs: number; isItemized: boolean } | undefined;
  #wasItemized = false;

  /** Call when a job leaves the card, before the next sample. */
  expectReturn(jobId: number, nowMs: number): void {
    this.#returning = { jobId, sinceMs: nowMs, isItemized: this.#wasItemized };
  }

  /** The card as the scheduler should see it. It changes as seldom as is safe, since each change wakes the scheduler. */
  assess({ device, strangers, jobsMiB, isItemized }: Sighting, nowMs: number): Card {
    const listedMiB = sum(strangers);
    const unlistedMiB =
      jobsMiB === null || device.usedMiB === null
        ? (this.#baselineMiB ?? 0)
        : Math.max(0, device.usedMiB - jobsMiB - listedMiB);
    const unreturned = this.#findUnreturned(strangers, unlistedMiB, nowMs);
    if (jobsMiB !== 0) this.#wasItemized = isItemized;
    else if (!unreturned) this.#baselineMiB = unlistedMiB;

    const working = strangers.filter((each) => each.leftBy === undefined && isWorking(each));
    const users = working.flatMap(({ user }) => user ?? []);
    if (users.length > 0) this.#byHand = { users: [...new Set(users)].sort(), atMs: nowMs };
    if (this.#byHand && nowMs - this.#byHand.atMs >= QUIET_MS) this.#byHand = undefined;

    const unknown =
      working.length > 0 || unlistedMiB > DESKTOP_MIB ? "is in use by a process that labq cannot see" : undefined;
    const occupied = this.#byHand ? `is in use by hand, by ${formatList(this.#byHand.users)}` : (unreturned ?? unknown);
    const foreignMiB = this.#steady(
      listedMiB + unlistedMiB,
      sum(strangers.filter(({ user }) => user !== undefined)),
      nowMs,
    );
    return { ...device.card, ...(foreignMiB > 0 && { foreignMiB }), ...(occupied !== undefined && { occupied }) };
  }

  #findUnreturned(strangers: Stranger[], unlistedMiB: number, nowMs: number): string | undefined {
    const returning = this.#returning;
    const isAwaited =
      returning &&
      ((returning.isItemized && this.#baselineMiB !== undefined) || nowMs - returning.sinceMs < BLIND_RETURN_MS);
    if (!isAwaited || unlistedMiB <= (this.#baselineMiB ?? 0) + RETURN_SLACK_MIB) this.#returning = undefined;
    const jobId = strangers.find(({ leftBy }) => leftBy !== undefined)?.leftBy ?? this.#returning?.jobId;
    return jobId === undefined ? undefined : `has not given back the memory of job ${jobId}`;
  }

  /** Rises at once. Falls only by a clear step, and what people used falls only after they have been quiet. */
  #steady(foreignMiB: number, peoplesMiB: number, nowMs: number): number {
    this.#recentForeign = [
      ...this.#recentForeign.filter(({ atMs }) => nowMs - atMs < QUIET_MS),
      { mebibytes: peoplesMiB, atMs: nowMs },
    ];
    const heldMiB = Math.max(foreignMiB, ...this.#recentForeign.map(({ mebibytes }) => mebibytes));
    const roundedMiB = heldMiB <= NOISE_MIB ? 0 : Math.ceil(heldMiB / STEP_MIB) * STEP_MIB;
    const isClearFall =
      roundedMiB === 0 ? heldMiB <= NOISE_MIB / 2 : roundedMiB < this.#reportedForeignMiB - 2 * STEP_MIB;
    if (roundedMiB > this.#reportedForeignMiB || isClearFall) this.#reportedForeignMiB = roundedMiB;
    return this.#reportedForeignMiB;
  }
}

export function isWorking({ kind, usedMiB }: GpuProcess): boolean {
  return kind === "compute" || (kind === "mixed" && (usedMiB ?? 0) >= DESKTOP_PROCESS_MIB);
}

export function sum(processes: GpuProcess[]): number {
  return processes.reduce((total, { usedMiB }) => total + (usedMiB ?? 0), 0);
}
