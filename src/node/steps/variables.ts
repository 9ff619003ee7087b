// A task has its caller's variables, except for those that describe a node. For these it has its own node's values.

import path from "node:path";
import type { NodePlan, TaskPlan } from "../../protocol/step.ts";
import { isInside } from "../files.ts";

export type Variables = Record<string, string>;

/** Holds, as JSON, what the agent gave the node's variables, so that a step can tell whether a script has changed one. */
const ORIGIN_VARIABLE = "LABQ_NODE_VARIABLES";

/** Lists with an item for each card. */
const CARD_LISTS = ["LABQ_GPU_IDS", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];
const ALWAYS_OWN = [...CARD_LISTS, "CUDA_DEVICE_ORDER", "SLURM_JOB_GPUS"];
const OWN_UNLESS_CHANGED = [
  ...["PATH", "TMPDIR", "HOSTNAME", "BASH_ENV", "_LABQ_CHOICES", "CONDA_PREFIX", "VIRTUAL_ENV"],
  ...["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "PET_NODE_RANK"],
];

const isAlwaysOwn = (name: string) => name.startsWith("LABQ_") || ALWAYS_OWN.includes(name);

export function pickVariables(env: NodeJS.ProcessEnv, isWanted: (name: string) => boolean = () => true): Variables {
  return Object.fromEntries(
    Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined && isWanted(pair[0])),
  );
}

/** A job's variables on one node, with the record of them. */
export function withOrigin(env: Variables, workDir: string): Variables {
  const origin = pickVariables(env, (name) => ALWAYS_OWN.includes(name) || OWN_UNLESS_CHANGED.includes(name));
  return { ...env, [ORIGIN_VARIABLE]: JSON.stringify({ ...origin, PWD: workDir }) };
}

/** PWD is the job's folder. Empty outside a job. */
export function originOf(env: NodeJS.ProcessEnv): Variables {
  try {
    return JSON.parse(env[ORIGIN_VARIABLE] ?? "{}") as Variables;
  } catch {
    return {};
  }
}

/** `origin` is null for a caller outside the job. */
export function portableVariables(env: Variables, origin: Variables | null): NonNullable<NodePlan["env"]> {
  const portable: NodePlan["env"] = pickVariables(env, (name) => !isAlwaysOwn(name));
  for (const name of OWN_UNLESS_CHANGED) {
    const [value, original] = [env[name], origin?.[name]];
    if (value === undefined || !original) continue;
    const at = name === "PATH" ? `:${value}:`.indexOf(`:${original}:`) : value === original ? 0 : -1;
    if (at >= 0) portable[name] = [value.slice(0, at), value.slice(at + original.length)];
  }
  if (origin) return portable;
  const own: [string, string] = ["", ""];
  const PATH: [string, string] = [env.PATH ? `${env.PATH}:` : "", ""];
  return { GLOO_SOCKET_IFNAME: own, NCCL_SOCKET_IFNAME: own, ...portable, TMPDIR: own, PATH };
}

/** Each node has a job folder of its own, so a folder inside the caller's is named from there. */
export function portableFolder(folder: string, origin: Variables | null): string {
  return origin?.PWD && isInside(origin.PWD, folder) ? path.relative(origin.PWD, folder) : folder;
}

/** `own` is the job's environment on the task's node. */
export function variablesOfTask(own: Variables, { env }: NodePlan, task: TaskPlan): Variables {
  const variables = pickVariables(own, (name) => !env || isAlwaysOwn(name));
  for (const [name, value] of Object.entries(env ?? {})) {
    if (typeof value === "string") variables[name] = value;
    else if (own[name] !== undefined) variables[name] = value.join(own[name]);
  }
  const { cards } = task;
  for (const name of CARD_LISTS) {
    const items = own[name]?.split(",");
    if (!cards || !items) continue;
    // HIP counts within what ROCR lets through.
    const positions = name === "HIP_VISIBLE_DEVICES" ? [...cards.keys()] : cards;
    variables[name] = positions.flatMap((position) => items[position] || []).join(",");
  }
  return { ...variables, ...task.env };
}
