// A Slurm job's variables: the submitter's, and those that depend on where it was placed.

import type { Order } from "../../src/protocol/frames.ts";
import { formatCounts } from "../../src/protocol/slurm/counts.ts";
import type { SlurmJob } from "../../src/protocol/slurm/job.ts";
import type { Variables } from "../prepare/environment.ts";
import { canHideVariables } from "../process/job-script.ts";
import { isExportable } from "../process/shell-text.ts";
import { type CommandFolders, OWN_BASH_ENV } from "./commands.ts";

/** Names the values that a worker chose for a job, so that a job which that one submits gets its own. */
const CHOICES = "_LABQ_CHOICES";
/** Slurm's end time for a job without a limit. */
const YEAR_SECONDS = 365 * 86_400;

const NOT_HANDED_ON = [
  /^(LABQ_|_LABQ_|NODE_CHANNEL_|(_|PWD|OLDPWD)$)/,
  /^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$/,
  // These describe the job that submitted this one.
  /^SLURM_(ARRAY_|STEP_?ID$|(RESTART_COUNT|JOB_GPUS|GPUS_ON_NODE|TASK_PID)$)/,
];
/** Not passed into a container, whose image has its own values. */
const OF_THE_HOST = /^(LD_|BASH_|(PATH|HOME|TMPDIR)$)/;

interface Choices {
  values: Variables;
  /** On PATH. */
  folders: string[];
}

/** What a job takes from its bundle. */
export function submittedVariables(env: Variables, isInContainer: boolean): Variables {
  const { values, folders } = choicesIn(env);
  const unwanted = isInContainer ? [...NOT_HANDED_ON, OF_THE_HOST] : NOT_HANDED_ON;
  const kept = Object.entries(env).filter(
    ([name, value]) =>
      values[name] !== value &&
      !unwanted.some((names) => names.test(name)) &&
      (isExportable(name) || canHideVariables()),
  );
  const variables = Object.fromEntries(kept);
  if (variables.PATH)
    variables.PATH = variables.PATH.split(":")
      .filter((dir) => !folders.includes(dir))
      .join(":");
  const ownBashEnv = env[OWN_BASH_ENV];
  return ownBashEnv && !isInContainer ? { BASH_ENV: ownBashEnv, ...variables } : variables;
}

/** Puts the commands on PATH, and notes which of the `chosen` values the submitter did not give. */
export function withCommands(env: Variables, { first, last, restorer }: CommandFolders, chosen: Variables): Variables {
  const choices: Choices = { values: { ...chosen, BASH_ENV: restorer }, folders: [first, last] };
  return {
    ...env,
    PATH: [first, env.PATH || "/usr/bin:/bin", last].join(":"),
    ...(env.BASH_ENV && { [OWN_BASH_ENV]: env.BASH_ENV }),
    BASH_ENV: restorer,
    [CHOICES]: JSON.stringify(choices),
  };
}

function choicesIn(env: Variables): Choices {
  try {
    const { values, folders } = JSON.parse(env[CHOICES] ?? "{}") as Partial<Choices>;
    return { values: { ...values }, folders: [...(folders ?? [])] };
  } catch {
    return { values: {}, folders: [] };
  }
}

export interface Placement {
  order: Order;
  slurm: SlurmJob;
  ranks: NonNullable<Order["ranks"]>;
  isExclusive: boolean;
  submitted: Variables;
  /** Of this rank's cards, among the worker's. */
  cardIndexes: number[];
  gid: number;
  nowMs: number;
}

export function placementVariables(placement: Placement): Variables {
  const { order, slurm, ranks, submitted, cardIndexes, gid, nowMs } = placement;
  const { jobId, attempt } = order.ref;
  const rank = order.gang?.rank ?? 0;
  const cpus = ranks.map((each) => Math.ceil(each.cpus));
  const tasks = tasksByNode(placement, cpus);
  const firstTask = tasks.slice(0, rank).reduce((sum, count) => sum + count, 0);
  const hosts = ranks.map(({ host }) => host);
  const startSeconds = Math.floor(nowMs / 1000);
  const variables = {
    SLURM_JOB_ID: jobId,
    SLURM_JOBID: jobId,
    SLURM_JOB_NODELIST: hosts.join(","),
    SLURM_NODELIST: hosts.join(","),
    SLURM_JOB_NUM_NODES: ranks.length,
    SLURM_NNODES: ranks.length,
    SLURM_JOB_CPUS_PER_NODE: formatCounts(cpus),
    SLURM_CPUS_ON_NODE: cpus[rank],
    SLURM_TASKS_PER_NODE: submitted.SLURM_TASKS_PER_NODE ?? formatCounts(tasks),
    ...(cardIndexes.length > 0 && { SLURM_JOB_GPUS: cardIndexes.join(","), SLURM_GPUS_ON_NODE: cardIndexes.length }),
    LABQ_NODE_GPUS: ranks.map(({ gpus }) => gpus).join(","),
    SLURMD_NODENAME: hosts[rank],
    HOSTNAME: hosts[rank],
    SLURM_NODEID: rank,
    SLURM_PROCID: firstTask,
    SLURM_GTIDS: firstTask,
    SLURM_LOCALID: 0,
    SLURM_JOB_USER: slurm.user,
    SLURM_JOB_UID: slurm.uid,
    SLURM_JOB_GID: gid,
    SLURM_JOB_START_TIME: startSeconds,
    SLURM_JOB_END_TIME: startSeconds + Math.ceil(order.timeLimitSeconds ?? YEAR_SECONDS),
    ...(attempt > 1 && { SLURM_RESTART_COUNT: attempt - 1 }),
    ...(slurm.kind !== "allocation" && { ENVIRONMENT: "BATCH" }),
    ...(slurm.array && {
      SLURM_ARRAY_JOB_ID: order.jobSetId ?? jobId,
      SLURM_ARRAY_TASK_ID: slurm.array.index,
      SLURM_ARRAY_TASK_COUNT: slurm.array.count,
      SLURM_ARRAY_TASK_MIN: slurm.array.min,
      SLURM_ARRAY_TASK_MAX: slurm.array.max,
      SLURM_ARRAY_TASK_STEP: slurm.array.step,
    }),
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, `${value}`]));
}

/** A whole machine for which no number of tasks was given holds as many as fit. */
function tasksByNode({ slurm, isExclusive, submitted }: Placement, cpus: number[]): number[] {
  if (isExclusive && submitted.SLURM_NTASKS === undefined)
    return cpus.map((count) => Math.max(1, Math.floor(count / slurm.cpusPerTask)));
  return cpus.map((_, rank) => Math.ceil((slurm.tasks - rank) / cpus.length));
}
