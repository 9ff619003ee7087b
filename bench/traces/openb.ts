// The node and pod lists of Alibaba's cluster-trace-gpu-v2023.
import { CARDS_PER_WORKER_MAX } from "../../src/protocol/limits.ts";
import { readRows, TraceError } from "./csv.ts";
import type { Machine } from "./machines.ts";

export interface Pod {
  name: string;
  milliCpus: number;
  memoryMiB: number;
  gpus: number;
  /** Of each card. 0 without GPUs. */
  milliPerGpu: number;
  /** Empty for any. */
  models: string[];
}

export function demandOf(pod: Pod): number {
  return pod.gpus * pod.milliPerGpu;
}

/** Nodes without GPUs take no part in the experiment, and are left out. */
export function readNodes(file: string): Machine[] {
  const machines = readRows(file, ["cpu_milli", "memory_mib", "gpu"])
    .map((row) => ({
      milliCpus: row.number("cpu_milli"),
      memoryMiB: row.number("memory_mib"),
      gpus: row.number("gpu", { max: CARDS_PER_WORKER_MAX }),
      model: row.text("model"),
    }))
    .filter(({ gpus }) => gpus > 0);
  if (machines.length === 0) throw new TraceError(`${file}: no node has a GPU`);
  return machines;
}

export function readPods(file: string): Pod[] {
  const pods = readRows(file, ["cpu_milli", "num_gpu"]).map((row) => {
    const gpus = row.number("num_gpu");
    const milliPerGpu = row.number("gpu_milli", { min: Math.min(gpus, 1), max: 1000, fallback: 1000 });
    const models = row.text("gpu_spec").split("|");
    return {
      name: row.text("name"),
      milliCpus: row.number("cpu_milli"),
      memoryMiB: row.number("memory_mib", { fallback: 0 }),
      gpus,
      milliPerGpu: gpus > 0 ? milliPerGpu : 0,
      models: gpus > 0 ? models.map((model) => model.trim()).filter((model) => model !== "") : [],
    };
  });
  if (pods.every(({ gpus }) => gpus === 0)) throw new TraceError(`${file}: no pod asks for a GPU`);
  return pods;
}
