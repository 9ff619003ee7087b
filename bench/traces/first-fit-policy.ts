import type { TraceJob } from "./philly.ts";
import { type Cluster, layoutOf, type Policy } from "./replay.ts";

/**
 * The two baselines. Both go through the jobs oldest first and take the first nodes with room.
 * At a job that does not fit, "fifo" stops and "greedy" goes on.
 */
export class FirstFitPolicy implements Policy {
  readonly #cluster: Cluster;
  readonly #order: "fifo" | "greedy";
  readonly #nodes: { freeGpus: number }[];
  readonly #nodesByJob = new Map<TraceJob, { freeGpus: number }[]>();
  /** If the first of a size does not fit, none does, so a long backlog costs nothing. */
  readonly #linesBySize = new Map<number, { jobs: TraceJob[]; started: number }>();

  constructor(cluster: Cluster, order: "fifo" | "greedy") {
    this.#cluster = cluster;
    this.#order = order;
    this.#nodes = Array.from({ length: cluster.nodes }, () => ({ freeGpus: cluster.gpusPerNode }));
  }

  submit(job: TraceJob): void {
    const line = this.#linesBySize.get(job.gpus) ?? { jobs: [], started: 0 };
    line.jobs.push(job);
    this.#linesBySize.set(job.gpus, line);
  }

  finish(job: TraceJob): void {
    for (const node of this.#nodesByJob.get(job) ?? []) node.freeGpus += layoutOf(job, this.#cluster).gpus;
    this.#nodesByJob.delete(job);
  }

  start(): TraceJob[] {
    const started: TraceJob[] = [];
    const lines = new Set(this.#linesBySize.values());
    for (;;) {
      const [next] = [...lines]
        .flatMap((line) => line.jobs.slice(line.started, line.started + 1).map((job) => ({ line, job })))
        .sort((a, b) => a.job.id - b.job.id);
      if (!next) return started;
      if (this.#place(next.job)) {
        next.line.started++;
        started.push(next.job);
      } else if (this.#order === "fifo") {
        return started;
      } else {
        lines.delete(next.line);
      }
    }
  }

  #place(job: TraceJob): boolean {
    const { nodes, gpus } = layoutOf(job, this.#cluster);
    const team = this.#nodes.filter(({ freeGpus }) => freeGpus >= gpus).slice(0, nodes);
    if (team.length < nodes) return false;
    for (const node of team) node.freeGpus -= gpus;
    this.#nodesByJob.set(job, team);
    return true;
  }
}
