// A job's steps as Slurm lists them: its script as the step "batch", and then those of srun.

import { hasEnded } from "../../../src/protocol/job-states.ts";
import { cpusOf, exitOf, exitOfJob, type Resources, resourcesOf, type State, stateOf } from "./job-facts.ts";
import type { ListedJob } from "./jobs.ts";

export interface ListedStep extends Resources {
  /** What follows the dot in its id. */
  suffix: string;
  name: string;
  hosts: string[];
  tasks: number;
  state: State;
  exit: [code: number, signal: number];
  startedAtMs: number;
  finishedAtMs: number | undefined;
}

export function stepsOf(job: ListedJob): ListedStep[] {
  const { startedAtMs, finishedAtMs, nodes, memoryMiB } = job;
  if (startedAtMs === undefined) return [];
  const gpusPerNode = Math.ceil(resourcesOf(job).gpus / nodes);
  const on = (ranks: number[]) => ({
    hosts: ranks.flatMap((rank) => job.hosts[rank] ?? []),
    nodes: ranks.length,
    memoryMiB: memoryMiB * ranks.length,
    gpus: gpusPerNode * ranks.length,
  });
  const steps = (job.steps ?? []).map(({ number, name, ranks, tasks, cpus, exitCode, ...times }): ListedStep => {
    const endMs = times.finishedAt === null ? finishedAtMs : Date.parse(times.finishedAt);
    return {
      ...{ suffix: `${number}`, name, tasks, cpus, ...on(ranks) },
      state: endMs === undefined ? "RUNNING" : stateOfExit(exitCode),
      exit: exitOf(exitCode),
      startedAtMs: Date.parse(times.startedAt),
      finishedAtMs: endMs,
    };
  });
  if (job.kind === "allocation") return steps;
  const script = { suffix: "batch", name: "batch", tasks: 1, cpus: Math.ceil(cpusOf(job) / nodes), ...on([0]) };
  return [{ ...script, state: stateOfScript(job), exit: exitOfJob(job), startedAtMs, finishedAtMs }, ...steps];
}

function stateOfExit(exitCode: number | null): State {
  if (exitCode === null || exitOf(exitCode)[1] > 0) return "CANCELLED";
  return exitCode === 0 ? "COMPLETED" : "FAILED";
}

function stateOfScript(job: ListedJob): State {
  if (!hasEnded(job.state)) return "RUNNING";
  const state = stateOf(job);
  if (state === "FAILED") return stateOfExit(job.exitCode || 1);
  return state === "COMPLETED" || state === "OUT_OF_MEMORY" ? state : "CANCELLED";
}
