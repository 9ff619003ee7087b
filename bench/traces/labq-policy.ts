// The production pass, driven as src/durable drives it, but with maps for storage and workers that accept at once.
import { parseJobSpec } from "../../src/protocol/job-spec.ts";
import { createJob } from "../../src/scheduling/lifecycle/transitions.ts";
import { Backlog, type Entry, entryOf, groupKeyOf } from "../../src/scheduling/model/backlog.ts";
import { amountsOf, type Fleet } from "../../src/scheduling/model/fleet.ts";
import { type Job, NO_JOB_SET, shapeOfJob } from "../../src/scheduling/model/job.ts";
import type { QueuePolicy } from "../../src/scheduling/model/queue.ts";
import { type Placing, runPass } from "../../src/scheduling/pass/pass.ts";
import { Demand } from "../../src/scheduling/placement/packing.ts";
import { charge, dominantShare } from "../../src/scheduling/sharing/fair-share.ts";
import type { ReservationRecord, SchedulingState } from "../../src/scheduling/state.ts";
import { fleetOf } from "./machines.ts";
import type { TraceJob } from "./philly.ts";
import { type Cluster, layoutOf, type Policy } from "./replay.ts";

/** The trace gives only GPUs, so nothing else is asked for. */
const BASE_SPEC = parseJobSpec({ command: "true", cpus: 0 });
const SHORTEST_LIMIT_SECONDS = 900;

/** People pick round limits. Doubling from a quarter of an hour also keeps like jobs in one line, as in a real lab. */
function timeLimitSecondsOf({ durationMs }: TraceJob, factor: number): number {
  const doublings = Math.ceil(Math.log2((factor * durationMs) / 1000 / SHORTEST_LIMIT_SECONDS));
  return SHORTEST_LIMIT_SECONDS * 2 ** Math.max(0, doublings);
}

export class LabqPolicy implements Policy, SchedulingState {
  readonly fleet: Fleet;
  readonly backlog = new Backlog((key, limit) => this.#linesByKey.get(key)?.slice(0, limit) ?? []);
  readonly demand = new Demand();
  readonly reservationRecords = new Map<number, ReservationRecord>();
  readonly usageHalfLifeMs = 24 * 3_600_000;

  readonly #cluster: Cluster;
  readonly #timeLimitFactor: number | undefined;
  readonly #jobs = new Map<number, { job: Job; traced: TraceJob }>();
  /** All jobs have one priority and tier, so each line is in order of arrival. */
  readonly #linesByKey = new Map<string, Entry[]>();
  readonly #policiesByQueue = new Map<string, QueuePolicy>();

  /** Without a factor, no job has a time limit. */
  constructor(cluster: Cluster, timeLimitFactor?: number) {
    const machine = { milliCpus: 1000, memoryMiB: 1024, gpus: cluster.gpusPerNode, model: "any" };
    this.fleet = fleetOf(Array.from({ length: cluster.nodes }, () => machine));
    this.#cluster = cluster;
    this.#timeLimitFactor = timeLimitFactor;
  }

  submit(traced: TraceJob, nowMs: number): void {
    const { id, queue } = traced;
    const spec = { ...BASE_SPEC, ...layoutOf(traced, this.#cluster) };
    const timeLimitSeconds = this.#timeLimitFactor ? timeLimitSecondsOf(traced, this.#timeLimitFactor) : null;
    const job = createJob(
      { id, owner: queue, queue, jobSetId: NO_JOB_SET, spec, timeLimitSeconds, unmetDependencies: 0 },
      nowMs,
    );
    const key = groupKeyOf(job);
    const line = this.#linesByKey.get(key) ?? [];
    line.push(entryOf(job));
    this.#linesByKey.set(key, line);
    this.#jobs.set(id, { job, traced });
    this.backlog.add(key, job);
    this.demand.observe(shapeOfJob(job), this.fleet);
  }

  finish({ id, queue, durationMs }: TraceJob, nowMs: number): void {
    const allocation = this.fleet.allocations.get(id);
    if (!allocation) throw new Error(`job ${id} ended without having started`);
    const policy = this.policyOf(queue);
    const share = dominantShare(amountsOf(allocation), this.fleet.capacity);
    policy.recentUsage = charge(policy.recentUsage, { share, durationMs }, this.usageHalfLifeMs, nowMs);
    this.fleet.setAllocation(id, null);
    this.#jobs.delete(id);
  }

  start(nowMs: number): TraceJob[] {
    const started: TraceJob[] = [];
    for (let plan = runPass(this, nowMs); plan; plan = runPass(this, nowMs)) {
      for (const placing of plan.placings) started.push(this.#accept(placing));
    }
    return started;
  }

  policyOf(queue: string): QueuePolicy {
    let policy = this.#policiesByQueue.get(queue);
    if (!policy) {
      policy = { settings: { weight: 1, maxGpus: null }, recentUsage: { seconds: 0, atMs: 0 } };
      this.#policiesByQueue.set(queue, policy);
    }
    return policy;
  }

  getJob(id: number): Job {
    return this.#find(id).job;
  }

  #accept({ group, entry }: Placing): TraceJob {
    const first = this.#linesByKey.get(group.key)?.shift();
    const allocation = this.fleet.allocations.get(entry.id);
    if (first?.id !== entry.id || !allocation)
      throw new Error(`job ${entry.id} was placed out of turn or without assignments`);
    this.backlog.remove(group.key, entry.id);
    this.reservationRecords.delete(entry.id);
    this.fleet.setAllocation(entry.id, { ...allocation, status: "running", runningAtMs: allocation.startedAtMs });
    return this.#find(entry.id).traced;
  }

  #find(id: number): { job: Job; traced: TraceJob } {
    const found = this.#jobs.get(id);
    if (!found) throw new Error(`job ${id} is neither waiting nor running`);
    return found;
  }
}
