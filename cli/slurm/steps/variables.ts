// The SLURM_* variables that a step adds to its job's.

import type { Variables } from "../../../src/node/steps/variables.ts";
import { formatCounts } from "../../../src/protocol/slurm/counts.ts";
import { STEP_VARIABLE } from "../../enter/step.ts";
import type { NodeLayout } from "./layout.ts";
import type { SrunOptions } from "./options.ts";

export interface LaidOutStep {
  number: number;
  holdings: NodeLayout[];
}

/** Those of the task at `local` on the step's node at `node`. `hosts` are the job's. */
export function stepVariables(
  { number, holdings }: LaidOutStep,
  options: SrunOptions,
  hosts: string[],
  launchHost: string | undefined,
): (node: number, local: number) => Variables {
  const counts = holdings.map(({ tasks }) => tasks.length);
  const tasks = counts.reduce((sum, count) => sum + count);
  const tasksPerNode = formatCounts(counts);
  const common = {
    [STEP_VARIABLE]: number,
    SLURM_STEP_ID: number,
    SLURM_STEPID: number,
    SLURM_STEP_NODELIST: holdings.map(({ rank }) => hosts[rank]).join(","),
    SLURM_STEP_NUM_NODES: holdings.length,
    SLURM_STEP_NUM_TASKS: tasks,
    SLURM_STEP_TASKS_PER_NODE: tasksPerNode,
    SLURM_TASKS_PER_NODE: tasksPerNode,
    ...(!("preserve-env" in options) && { SLURM_NTASKS: tasks, SLURM_NPROCS: tasks, SLURM_NNODES: holdings.length }),
    SLURM_JOB_NAME: options["job-name"],
    SLURM_CPUS_PER_TASK: options["cpus-per-task"],
    SLURM_LAUNCH_NODE_IPADDR: launchHost,
    SLURM_SRUN_COMM_HOST: launchHost,
  };
  return (node, local) => {
    const { rank, cpus, cards, tasks } = holdings[node] as NodeLayout;
    const all = {
      ...common,
      SLURMD_NODENAME: hosts[rank],
      SLURM_TOPOLOGY_ADDR: hosts[rank],
      SLURM_NODEID: node,
      SLURM_CPUS_ON_NODE: cpus,
      // The task's shell unsets an empty one.
      SLURM_GPUS_ON_NODE: cards.length || "",
      SLURM_GTIDS: tasks.map(({ id }) => id).join(","),
      SLURM_PROCID: tasks[local]?.id,
      SLURM_LOCALID: local,
    };
    return Object.fromEntries(
      Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]])),
    );
  };
}
