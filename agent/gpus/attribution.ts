import { statOf } from "../../src/node/processes.ts";
import type { Device } from "../devices/device.ts";
import { type CardSample, type ForeignProcess, isWorking, sum } from "./card-watch.ts";
import type { GpuJob } from "./gpu-job.ts";
import { findJob, findUser } from "./owners.ts";

export interface Attribution extends CardSample {
  /** The MiB that each job holding the card uses, where known. */
  usedByJob: Map<GpuJob, number>;
  /** For each job that computes on the card without holding it, the MiB of its largest process there. */
  strays: Map<GpuJob, number>;
}

/** Splits each card's memory between its jobs and everybody else. */
export class Attributor {
  /** Kept from the last sample, because the driver can go on listing a process that has exited. */
  #jobByPid = new Map<number, GpuJob>();

  async attribute(devices: Device[], jobs: GpuJob[]): Promise<Attribution[]> {
    const jobByPid = new Map<number, GpuJob>();
    const place = async ({ pid }: { pid: number }) => {
      const job = (statOf(pid) && (await findJob(pid, jobs))) ?? (statOf(pid) ? undefined : this.#jobByPid.get(pid));
      if (job) jobByPid.set(pid, job);
    };
    await Promise.all(devices.flatMap(({ processes }) => processes).map(place));
    this.#jobByPid = jobByPid;
    return Promise.all(devices.map((device) => this.#split(device, devices, jobs)));
  }

  async #split(device: Device, devices: Device[], jobs: GpuJob[]): Promise<Attribution> {
    const holders = jobs.filter(({ cardIds }) => cardIds.includes(device.card.id));
    const soleHolder = holders.find(({ shareMiB }) => shareMiB === null);
    const processesOf = Map.groupBy(device.processes, ({ pid, kind }) => {
      // An agent in a container cannot look up the host's pids. On a card held whole, assume they are the holder's.
      const job = this.#jobByPid.get(pid) ?? (kind === "graphics" || statOf(pid) ? undefined : soleHolder);
      return job && holders.includes(job) ? job : "foreign";
    });

    const foreign: ForeignProcess[] = [];
    const strays = new Map<GpuJob, number>();
    for (const process of processesOf.get("foreign") ?? []) {
      const job = this.#jobByPid.get(process.pid);
      if (!job || !jobs.includes(job)) {
        foreign.push({ ...process, user: await findUser(process.pid), leftBy: job?.id });
      } else if (!isOnOwnSlice(process.pid, job, device.boardId, devices)) {
        foreign.push({ ...process, strayedFrom: job.id });
        if (isWorking(process)) strays.set(job, Math.max(strays.get(job) ?? 0, process.usedMiB ?? 0));
      }
    }

    const listsAmounts = device.processes.length > 0 && device.processes.every(({ usedMiB }) => usedMiB !== null);
    const ownedMiB = (job: GpuJob) => sum(processesOf.get(job) ?? []);
    const isItemized =
      listsAmounts || (device.processes.length === 0 && (device.usedMiB ?? Number.POSITIVE_INFINITY) < 32);
    const usedByJob = new Map(isItemized ? holders.map((job) => [job, ownedMiB(job)]) : []);
    if (!isItemized && soleHolder && device.usedMiB !== null) usedByJob.set(soleHolder, device.usedMiB);
    const countedMiB = (job: GpuJob) => (isItemized ? ownedMiB(job) : (job.shareMiB ?? 0));
    const jobsMiB = soleHolder ? null : holders.reduce((total, job) => total + countedMiB(job), 0);
    return { device, foreign, isItemized, usedByJob, strays, jobsMiB };
  }
}

/** MIG compute instances that share memory list each other's processes. */
function isOnOwnSlice(pid: number, job: GpuJob, boardId: string, devices: Device[]): boolean {
  return devices.some(
    (device) =>
      device.boardId === boardId &&
      job.cardIds.includes(device.card.id) &&
      device.processes.some((each) => each.pid === pid),
  );
}
