import { kindOfDeps } from "../../protocol/deps.ts";
import { featuresUsedBy } from "../../protocol/features.ts";
import type { Backend, Labels } from "../../protocol/fields.ts";
import { foldModelName } from "../../protocol/gpu-models.ts";
import { gpusOf, type JobSpec, needsApptainer } from "../../protocol/job-spec.ts";
import { MIB_PER_GB } from "../../protocol/limits.ts";
import type { NeedKind } from "../../protocol/worker.ts";

/** The fields that decide where and when a job fits. Amounts are per node, and whole so that sums are exact. */
export interface Shape {
  nodes: number;
  gpus: number;
  /** 0 for whole cards. */
  vramMiB: number;
  minVramGb: number;
  backend: Backend | null;
  models: string[];
  milliCpus: number;
  memoryMiB: number;
  labels: [string, string][];
  pool: string;
  /** Paths, environments, runtimes and tools, which only an agent can look for. */
  needs: string[];
  /** What its agent must be new enough to understand. */
  features: string[];
  /** The longest that one attempt can hold its room, grace period included. */
  durationMsMax: number | null;
  isPreemptible: boolean;
  /** It takes each worker whole. The amounts above are then the least that a worker must have. */
  isExclusive?: true;
  /** Absent unless the job names workers. An empty `only` allows all. */
  workerNames?: { only: string[]; never: string[] };
  /** For a job that resumes another: the ids of the workers that must be able to send the checkpoints. */
  checkpointHolders?: string[];
  /** Only where a worker has been held back from the set, since jobs of different sets otherwise share a line. */
  jobSetId?: number;
  /** Only where the job's owner also owns a worker, since different people's jobs otherwise share a line. */
  owner?: string;
}

export function shapeOf(spec: JobSpec, timeLimitSeconds: number | null): Shape {
  const { workers = [], excludeWorkers = [] } = spec;
  return {
    nodes: spec.nodes,
    gpus: gpusOf(spec),
    vramMiB: Math.ceil((spec.vramGb ?? 0) * MIB_PER_GB),
    minVramGb: spec.minVramGb ?? 0,
    backend: spec.gpuBackend ?? null,
    models: (spec.gpuModels ?? []).map(foldModelName).sort(),
    milliCpus: Math.round(spec.cpus * 1000),
    memoryMiB: Math.ceil(spec.memoryGb * MIB_PER_GB),
    labels: sortedEntries(spec.workerLabels ?? {}),
    pool: poolOf(spec),
    needs: needsOf(spec),
    features: featuresUsedBy(spec),
    durationMsMax: timeLimitSeconds === null ? null : Math.ceil((timeLimitSeconds + spec.graceSeconds) * 1000),
    isPreemptible: spec.preemptible,
    ...(spec.exclusive && { isExclusive: true }),
    ...(workers.length + excludeWorkers.length > 0 && {
      workerNames: { only: workers.toSorted(), never: excludeWorkers.toSorted() },
    }),
  };
}

export function poolOf(spec: JobSpec): string {
  return spec.slotPool ?? spec.type;
}

function needsOf({ workdir, deps, conda, image, requirePaths = [] }: JobSpec): string[] {
  const need = (kind: NeedKind, which: string | undefined) => (which === undefined ? [] : [`${kind}:${which}`]);

  return [
    ...need("folder", workdir),
    ...need("tool", deps && kindOfDeps(deps)?.tool),
    ...need("conda", conda),
    ...need("runtime", image && (needsApptainer(image) ? "apptainer" : "any")),
    ...[...requirePaths, ...(image?.startsWith("/") ? [image] : [])].sort().flatMap((path) => need("path", path)),
  ];
}

function sortedEntries(labels: Labels): [string, string][] {
  return Object.entries(labels).sort(([a], [b]) => (a < b ? -1 : 1));
}
