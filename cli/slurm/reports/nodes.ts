// Workers as Slurm's nodes and partitions.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { DEFAULT_PARTITION } from "../../../src/protocol/slurm/job.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import { compareTexts } from "./values.ts";

export interface Partition {
  name: string;
  isDefault: boolean;
  workers: WorkerView[];
}

/** The default partition comes first, and workers are in the order of their hosts. */
export async function readNodes(client: Client): Promise<{ workers: WorkerView[]; partitions: Partition[] }> {
  const [{ workers }, settings] = await Promise.all([client.call("listWorkers"), client.call("getSettings")]);
  workers.sort((a, b) => compareTexts(hostOf(a), hostOf(b)));
  const partitions = Object.entries({ [DEFAULT_PARTITION]: {}, ...settings.slurmPartitions }).map(([name, wanted]) => ({
    name,
    isDefault: name === DEFAULT_PARTITION,
    workers: workers.filter(({ labels }) => Object.entries(wanted).every(([key, value]) => labels[key] === value)),
  }));
  return { workers, partitions };
}

export function hostOf({ host, name }: WorkerView): string {
  return host ?? name;
}

/** A worker's own name comes first, since several workers can share a host. */
export function workersNamed(workers: WorkerView[], node: string): WorkerView[] {
  const byName = workers.filter(({ name }) => name === node);
  return byName.length > 0 ? byName : workers.filter(({ host, address }) => host === node || address === node);
}

export async function findWorkers(client: Client, hostlist: string): Promise<WorkerView[]> {
  const nodes = expandHosts(hostlist);
  const { workers } = await client.call("listWorkers");
  return nodes.flatMap((node) => {
    const found = workersNamed(workers, node);
    if (found.length === 0) throw new SetupError(`Invalid node name ${node}`);
    return found;
  });
}

/** In the order in which sinfo lists them, each with its short form. A star marks a node that does not respond. */
export const NODE_STATES = {
  "down*": "down*",
  draining: "drng",
  drained: "drain",
  mixed: "mix",
  allocated: "alloc",
  idle: "idle",
};
export type NodeState = keyof typeof NODE_STATES;

function useOf({ jobs, freeCpus }: WorkerView): "idle" | "mixed" | "allocated" {
  return jobs.length === 0 ? "idle" : freeCpus < 1 ? "allocated" : "mixed";
}

export function nodeStateOf(worker: WorkerView): NodeState {
  if (worker.state === "offline") return "down*";
  if (worker.state === "online") return useOf(worker);
  return worker.jobs.length > 0 ? "draining" : "drained";
}

/** Such as "mixed+drain". */
export function completeStateOf(worker: WorkerView): string {
  if (worker.state === "offline") return "down+not_responding";
  return worker.state === "online" ? useOf(worker) : `${useOf(worker)}+drain`;
}

export function nodeReasonOf({ state, reason, plannedDrain }: WorkerView): string | undefined {
  return state === "offline"
    ? "Not responding"
    : (reason ?? (state === "draining" ? (plannedDrain?.reason ?? "Drained by an admin") : undefined));
}

export function usedCpusOf({ cpus, freeCpus }: WorkerView): number {
  return Math.floor(cpus) - Math.floor(freeCpus);
}

/** A run of the model's words, as `gpuModels` takes it: a100 for "NVIDIA A100-SXM4", rtx3090 for "GeForce RTX 3090". */
function typeOf(model: string): string {
  const words = model.toLowerCase().match(/[a-z\d]+/g) ?? [];
  const at = words.findIndex((word) => /\d/.test(word));
  return (at < 0 ? words : words.slice(/^\d/.test(words[at] ?? "") ? Math.max(0, at - 1) : at, at + 1)).join("");
}

function cardsByType({ gpus }: WorkerView) {
  return [...Map.groupBy(gpus, ({ model }) => typeOf(model))];
}

const gresName = (type: string) => (type ? `gpu:${type}` : "gpu");

export function nodeGresOf(worker: WorkerView): string {
  return (
    cardsByType(worker)
      .map(([type, cards]) => `${gresName(type)}:${cards.length}`)
      .join(",") || "(null)"
  );
}

export function usedGresOf(worker: WorkerView): string {
  const items = cardsByType(worker).map(([type, cards]) => {
    const used = cards.filter(({ jobs }) => jobs.length > 0).map((card) => worker.gpus.indexOf(card));
    return `${gresName(type)}:${used.length}(IDX:${used.join(",") || "N/A"})`;
  });
  return items.join(",") || "gpu:0";
}

/** What `--constraint` can name. */
export function featuresOf(worker: WorkerView): string {
  const labels = Object.entries(worker.labels).map(([key, value]) => `${key}=${value}`);
  return [...cardsByType(worker).flatMap(([type]) => type || []), ...labels].join(",") || "(null)";
}
