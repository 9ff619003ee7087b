// The experiment of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023): pods arrive one by one, and none leaves.
import { mersenne } from "pure-rand/generator/mersenne";
import type { Fleet } from "../../src/scheduling/model/fleet.ts";
import { NO_JOB_SET } from "../../src/scheduling/model/job.ts";
import type { Shape } from "../../src/scheduling/model/shape.ts";
import type { Worker } from "../../src/scheduling/model/worker.ts";
import { assignmentOf, chooseOptions, listOptions } from "../../src/scheduling/placement/choice.ts";
import { findRefusal } from "../../src/scheduling/placement/fit.ts";
import { Demand } from "../../src/scheduling/placement/packing.ts";
import { mean } from "../statistics.ts";
import { drawArrivals, shuffled } from "./arrivals.ts";
import { fleetOf, type Machine, modelWordOf, POOL } from "./machines.ts";
import { demandOf, type Pod } from "./openb.ts";

const ARRIVED_PERCENT_MAX = 130;

export interface Step {
  pod: Pod;
  isPlaced: boolean;
  arrivedPercent: number;
  allocatedPercent: number;
}

/** `nodeCount` takes that many of the machines at random. */
export function runExperiment(machines: Machine[], pods: Pod[], seed: number, nodeCount?: number): Step[] {
  const random = mersenne(seed);
  const placer = new Placer(fleetOf(shuffled(machines, random).slice(0, nodeCount)));
  const capacity = placer.fleet.capacity.milliGpus;
  let arrived = 0;
  let allocated = 0;
  return drawArrivals(pods, (capacity * ARRIVED_PERCENT_MAX) / 100, random).map((pod) => {
    const isPlaced = placer.offer(pod) !== null;
    arrived += demandOf(pod);
    if (isPlaced) allocated += demandOf(pod);
    return {
      pod,
      isPlaced,
      arrivedPercent: (100 * arrived) / capacity,
      allocatedPercent: (100 * allocated) / capacity,
    };
  });
}

/** On a small cluster one pod can step over a whole percent. The totals then is that before the step. */
export function allocationAt(steps: Step[], percent: number): number {
  const there = steps.filter(({ arrivedPercent }) => Math.round(arrivedPercent) === percent);
  if (there.length > 0) return mean(there.map(({ allocatedPercent }) => allocatedPercent));
  return steps.findLast(({ arrivedPercent }) => arrivedPercent < percent)?.allocatedPercent ?? 0;
}

function shapeOfPod({ gpus, milliPerGpu, models, milliCpus, memoryMiB }: Pod): Shape {
  return {
    nodes: 1,
    gpus,
    vramMiB: milliPerGpu < 1000 ? milliPerGpu : 0,
    minVramGb: 0,
    backend: null,
    models: models.map(modelWordOf),
    milliCpus,
    memoryMiB,
    labels: [],
    pool: POOL,
    needs: [],
    features: [],
    durationMsMax: null,
    isPreemptible: false,
  };
}

export class Placer {
  readonly fleet: Fleet;
  readonly #demand = new Demand();
  /** The worker of each placement so far. */
  readonly #history: Worker[] = [];
  readonly #fittingByShape = new Map<string, { workers: Set<Worker>; placementsSeen: number }>();

  constructor(fleet: Fleet) {
    this.fleet = fleet;
  }

  /** The worker that took the pod, or null if it fits nowhere. */
  offer(pod: Pod): Worker | null {
    const shape = shapeOfPod(pod);
    const { fleet } = this;
    this.#demand.observe(shape, fleet);
    const [option] = chooseOptions(listOptions({ fleet, demand: this.#demand }, shape, this.#fitting(shape)), 1) ?? [];
    if (!option) return null;
    const jobId = this.#history.push(option.worker);
    const assignments = [assignmentOf(shape, option)];
    const job = { jobId, owner: "trace", queue: "trace", jobSetId: NO_JOB_SET, priority: 0, isService: false };
    fleet.setAllocation(jobId, {
      ...job,
      shape,
      assignments,
      startedAtMs: 0,
      runningAtMs: 0,
      status: "running",
    });
    return option.worker;
  }

  /** Room never grows here, so a worker need be asked again only after it has taken a pod. */
  #fitting(shape: Shape): Worker[] {
    const key = JSON.stringify(shape);
    const known = this.#fittingByShape.get(key);
    const workers = known?.workers ?? new Set(this.fleet.workers.values());
    for (const worker of known ? new Set(this.#history.slice(known.placementsSeen)) : workers) {
      if (workers.has(worker) && findRefusal(shape, worker) !== null) workers.delete(worker);
    }
    this.#fittingByShape.set(key, { workers, placementsSeen: this.#history.length });
    return [...workers];
  }
}
