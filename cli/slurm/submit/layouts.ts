// Slurm's amounts are for a job, a task or a card, and labq's are for a node. This lists the ways to share them out.

import { SetupError } from "../../../src/node/setup-error.ts";
import { NODES_MAX } from "../../../src/protocol/limits.ts";
import type { SlurmJob } from "../../../src/protocol/slurm/job.ts";
import { invalid, parseWhole } from "../syntax/values.ts";
import type { JobOptions } from "./job-options.ts";

export interface Layout {
  nodes: number;
  tasks: number;
  cpusPerTask: number;
  /** These three are for each node. */
  cpus: number;
  gpus: number;
  mebibytes: number;
}

export interface GpuRequest {
  models: string[];
  total?: number;
  perNode?: number;
  perTask?: number;
}

export const UNAVAILABLE = "Requested node configuration is not available";

export function readGpus(options: JobOptions): GpuRequest {
  const models = new Set<string>();
  const read = (option: string, list = options[option]): number | undefined => {
    if (!list) return undefined;
    const counted = list.trim().replace(/^[a-z][^:]*$/i, "$&:1");
    const [, model, count] = /^(?:([^:,]+):)?(\d{1,6})$/.exec(counted) ?? [];
    if (count === undefined) throw invalid(`--${option}`, options[option] ?? "", "N, MODEL or MODEL:N");
    if (model && Number(count) > 0) models.add(model);
    return Number(count);
  };
  const ofGres = (options.gres ?? "")
    .split(",")
    .filter((item) => !/^\s*(none)?\s*$/i.test(item))
    .map((item) => {
      const [name = "", ...rest] = item
        .trim()
        .replace(/^gres[:/]/i, "")
        .split(":");
      if (name.toLowerCase() !== "gpu")
        throw new SetupError(`Invalid generic resource (gres) specification: labq has only gpu, and no ${name}`);
      return read("gres", [...rest, ...(/^\d+$/.test(rest.at(-1) ?? "") ? [] : ["1"])].join(":")) ?? 0;
    });
  const perNode = read("gpus-per-node") ?? (ofGres.length > 0 ? ofGres.reduce((a, b) => a + b) : undefined);
  const request = { total: read("gpus"), perNode, perTask: read("gpus-per-task") };
  if (models.size > 1) throw new SetupError(`labq cannot give one job a mix of ${[...models].join(" and ")} cards`);
  return { ...request, models: [...models] };
}

/** Fewest nodes first. `namedNodes` is the length of --nodelist. */
export function listLayouts(
  options: JobOptions,
  request: { gpus: GpuRequest; memory: SlurmJob["memory"]; namedNodes?: number },
  warn: (message: string) => void,
): Layout[] {
  const count = (name: string) => (options[name] ? parseWhole(`--${name}`, options[name]) : undefined);
  const { gpus, memory, namedNodes } = request;
  const [tasksPerNode, tasksPerGpu, cpusPerGpu] = ["ntasks-per-node", "ntasks-per-gpu", "cpus-per-gpu"].map(count);
  const cpusPerTask = count("cpus-per-task") ?? 1;
  const askedTasks = count("ntasks") ?? (gpus.total && gpus.perTask ? Math.ceil(gpus.total / gpus.perTask) : undefined);
  let [least, most] = readNodes(options.nodes) ?? [
    namedNodes ?? 1,
    namedNodes ?? (Math.min(NODES_MAX, askedTasks ?? gpus.total ?? 1) || 1),
  ];
  if (askedTasks !== undefined && askedTasks < least) {
    warn(`can't run ${askedTasks} processes on ${least} nodes, setting nnodes to ${askedTasks}`);
    least = askedTasks;
  }
  if (least > NODES_MAX) throw new SetupError(`${UNAVAILABLE}: a job has at most ${NODES_MAX} nodes`);
  if (namedNodes !== undefined && least > namedNodes)
    throw new SetupError(`labq cannot honour --nodelist with fewer than the job's ${least} nodes; name them all`);
  most = Math.min(most, askedTasks ?? most, namedNodes ?? NODES_MAX);

  const layoutOn = (nodes: number): Layout[] => {
    const ofJob = gpus.perNode ?? Math.ceil((gpus.total ?? 0) / nodes);
    const tasks = askedTasks ?? nodes * (tasksPerNode ?? ((tasksPerGpu ?? 0) * ofJob || 1));
    const onNode = Math.ceil(tasks / nodes);
    if (onNode > (tasksPerNode ?? onNode) || ofJob * nodes < (gpus.total ?? 0)) return [];
    const room = Math.min(tasks, tasksPerNode ?? onNode);
    const cards = Math.max(ofJob, (gpus.perTask ?? 0) * room, tasksPerGpu ? Math.ceil(onNode / tasksPerGpu) : 0);
    const ofTasks = cpusPerTask * (options.overcommit === undefined ? room : 1);
    const cpus = Math.max(ofTasks, (cpusPerGpu ?? 0) * cards, count("mincpus") ?? 0);
    const mebibytes = memory ? memory.sizeMiB * { node: 1, cpu: cpus, gpu: cards }[memory.per] : 0;
    return [{ nodes, tasks, cpusPerTask, cpus, gpus: cards, mebibytes }];
  };
  const layouts = Array.from({ length: most - least + 1 }, (_, index) => least + index).flatMap(layoutOn);
  if (layouts.length > 0) return layouts;
  throw new SetupError(`${UNAVAILABLE}: what it asks for on each of ${most} nodes is less than it asks for in all`);
}

export function readNodes(text: string | undefined): [least: number, most: number] | undefined {
  if (!text) return undefined;
  const [, least, most = least] = /^(\d{1,6})(?:-(\d{1,6}))?$/.exec(text.trim()) ?? [];
  if (!(Number(least) >= 1 && Number(most) >= Number(least))) throw invalid("--nodes", text, "N or MIN-MAX");
  return [Number(least), Number(most)];
}
