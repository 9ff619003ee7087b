// The SLURM_* variables that follow from a job's options. The agent adds those that depend on where it runs.

import { formatCounts } from "../../../src/protocol/slurm/counts.ts";
import { CLUSTER_NAME, type SlurmJob } from "../../../src/protocol/slurm/job.ts";
import { DEFAULT_QOS } from "../reports/filters.ts";
import type { Variables } from "./environment.ts";
import type { JobOptions } from "./job-options.ts";
import type { Layout } from "./layouts.ts";

/** Each is set, as it was typed, only if it was given. */
const ECHOED = [
  ...["cpus-per-gpu", "cpus-per-task", "distribution", "gpu-bind", "gpus", "gpus-per-node", "gpus-per-task", "hint"],
  ...["ntasks-per-core", "ntasks-per-gpu", "ntasks-per-node", "ntasks-per-socket", "threads-per-core"],
];
/** Lightning takes SLURM_NTASKS to mean that srun started it, so it is set only after one of these, as Slurm does. */
const FIXING_TASKS = ["ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus-per-task"];

export function variablesOf(
  options: JobOptions,
  layout: Layout,
  job: Omit<SlurmJob, "bundle"> & { name: string },
): Variables {
  const hasTasks = FIXING_TASKS.some((name) => options[name]);
  const variables = {
    ...Object.fromEntries(ECHOED.map((name) => [name.toUpperCase().replaceAll("-", "_"), options[name]])),
    CLUSTER_NAME,
    JOB_NAME: job.name,
    JOB_PARTITION: job.partition,
    JOB_ACCOUNT: job.account,
    JOB_QOS: job.qos ?? DEFAULT_QOS,
    JOB_DEPENDENCY: options.dependency,
    SUBMIT_DIR: process.cwd(),
    SUBMIT_HOST: job.submitHost,
    UMASK: process.umask().toString(8).padStart(4, "0"),
    EXPORT_ENV: job.kind === "allocation" || /^all$/i.test(options.export ?? "") ? undefined : options.export,
    OPEN_MODE: options["open-mode"]?.[0]?.toLowerCase(),
    OVERCOMMIT: options.overcommit === undefined ? undefined : 1,
    ...(job.memory?.sizeMiB && { [`MEM_PER_${job.memory.per.toUpperCase()}`]: job.memory.sizeMiB }),
    ...(hasTasks && { NTASKS: layout.tasks, NPROCS: layout.tasks, TASKS_PER_NODE: describeTasksPerNode(layout) }),
  };
  const given = Object.entries(variables).filter(([, value]) => value !== undefined && value !== "");
  return Object.fromEntries(given.map(([name, value]) => [`SLURM_${name}`, `${value}`]));
}

function describeTasksPerNode({ nodes, tasks }: Layout): string {
  return formatCounts(Array.from({ length: nodes }, (_, rank) => Math.ceil((tasks - rank) / nodes)));
}
