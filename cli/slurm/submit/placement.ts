// Turns partitions, constraints and lists of nodes into a choice of workers.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { foldModelName, isModelWanted } from "../../../src/protocol/gpu-models.ts";
import type { JobSpecInput } from "../../../src/protocol/job-spec.ts";
import { NODES_MAX } from "../../../src/protocol/limits.ts";
import { DEFAULT_PARTITION } from "../../../src/protocol/slurm/job.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { readTextFile } from "../../parsing/text-file.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import type { JobOptions } from "./job-options.ts";
import { UNAVAILABLE } from "./layouts.ts";

type Labels = Record<string, string>;
type Warn = (message: string) => void;

export interface Placement {
  fields: Pick<JobSpecInput, "workers" | "excludeWorkers" | "workerLabels" | "gpuModels">;
  partition: string;
  namedNodes: number | undefined;
  /** The workers that are left to choose from. Empty unless `wantsWorkers` or an option needed them. */
  workers: WorkerView[];
}

/** `gpuModels` is absent for a job without GPUs. */
export async function readPlacement(
  client: Client,
  options: JobOptions,
  { gpuModels, wantsWorkers }: { gpuModels: string[] | undefined; wantsWorkers: boolean },
  warn: Warn,
): Promise<Placement> {
  const { constraint, exclude, nodefile } = options;
  const nodelist = options.nodelist || (nodefile && readTextFile(nodefile));
  const partitions = options.partition?.split(",").filter(Boolean) ?? [];
  const [all, settings] = await Promise.all([
    wantsWorkers || constraint || exclude || nodelist || partitions.length > 1
      ? client.call("listWorkers").then(({ workers }) => workers)
      : [],
    partitions.some((name) => name !== DEFAULT_PARTITION) ? client.call("getSettings") : undefined,
  ]);
  const choice = new Choice(all, gpuModels);

  const labelsOf = new Map(Object.entries({ [DEFAULT_PARTITION]: {}, ...settings?.slurmPartitions }));
  const known = partitions.filter((name) => labelsOf.has(name));
  if (known.length === 0 && partitions.length > 0)
    warn(`there is no partition ${partitions.join(" or ")}, so the job goes to ${DEFAULT_PARTITION}`);
  choice.requireAnyLabels((known.length > 0 ? known : [DEFAULT_PARTITION]).map((name) => labelsOf.get(name) ?? {}));

  for (const features of termsOf(constraint ?? "")) choice.requireAnyFeature(features, warn);

  const find = (host: string) => all.find((each) => [each.host, each.name, each.address].includes(host));
  const named = [...new Set(expandHosts(nodelist ?? ""))].map((host) => {
    const worker = find(host);
    if (!worker) throw new SetupError(`Invalid node name specified: no worker is called ${host}`);
    return worker;
  });
  if (named.length > 0) choice.requireNames((worker) => named.includes(worker));

  const excluded = expandHosts(exclude ?? "");
  const excludeWorkers = [...new Set(excluded.flatMap((host) => find(host)?.name ?? []))];
  if (!excluded.every(find)) warn(`--exclude=${exclude} names nodes that this lab does not have`);
  return {
    fields: { ...choice.fields(), ...(excludeWorkers.length > 0 && { excludeWorkers }) },
    partition: known[0] ?? DEFAULT_PARTITION,
    namedNodes: new Set(named).size || undefined,
    workers: choice.left.filter(({ name }) => !excludeWorkers.includes(name)),
  };
}

/** Each term must be met, by any of its features. */
function termsOf(constraint: string): string[][] {
  return constraint
    .split(/[&,]/)
    .filter((term) => term.trim())
    .map((term) => {
      const bare = term.trim().replace(/^[[(]+(.*?)[\])]+$/, "$1");
      if (/[[\]()*]/.test(bare))
        throw new SetupError(`labq cannot honour --constraint=${constraint}: give lists of a|b, joined by &`);
      return bare.split("|").map((feature) => feature.trim());
    });
}

/** Says it with labels and models where it can, since those also hold for workers that join later. */
class Choice {
  left: WorkerView[];
  readonly #all: WorkerView[];
  #gpuModels: string[] | undefined;
  #labels: Labels = {};
  #isByName = false;

  constructor(all: WorkerView[], gpuModels: string[] | undefined) {
    this.left = this.#all = all;
    this.#gpuModels = gpuModels;
  }

  requireNames(isAllowed: (worker: WorkerView) => boolean): void {
    this.left = this.left.filter(isAllowed);
    this.#isByName = true;
  }

  requireAnyLabels(choices: Labels[]): void {
    const isAllowed = (worker: WorkerView) => choices.some((labels) => hasLabels(worker, labels));
    const [only = {}, other] = choices;
    if (choices.some((labels) => Object.keys(labels).length === 0)) return;
    if (other || Object.keys(only).some((key) => key in this.#labels)) this.#isByName = true;
    else this.#labels = { ...this.#labels, ...only };
    this.left = this.left.filter(isAllowed);
  }

  requireAnyFeature(features: string[], warn: Warn): void {
    const models = features.filter((feature) => this.#all.some((worker) => hasModel(worker, [feature])));
    const labels = features.flatMap((feature) => this.#labelsNamed(feature));
    if (models.length + labels.length === 0) {
      warn(`no worker has a GPU model or label called ${features.join(" or ")}, so that constraint is ignored`);
    } else if (models.length === 0) {
      this.requireAnyLabels(labels);
    } else if (labels.length === 0 && this.#gpuModels?.length === 0) {
      this.#gpuModels = models;
      this.left = this.left.filter((worker) => hasModel(worker, models));
    } else {
      this.requireNames((worker) => hasModel(worker, models) || labels.some((each) => hasLabels(worker, each)));
    }
  }

  fields(): Placement["fields"] {
    if (this.#isByName && this.left.length === 0) throw new SetupError(`${UNAVAILABLE}: no worker meets all of it`);
    if (this.#isByName && this.left.length > NODES_MAX)
      throw new SetupError(`a choice among several labels may match at most ${NODES_MAX} workers; give only one`);
    return {
      ...(this.#isByName && { workers: this.left.map(({ name }) => name) }),
      ...(Object.keys(this.#labels).length > 0 && { workerLabels: this.#labels }),
      ...(this.#gpuModels?.length && { gpuModels: this.#gpuModels }),
    };
  }

  /** A feature is a label's KEY=VALUE, its key or its value, in any letter case. */
  #labelsNamed(feature: string): Labels[] {
    const pairs = this.#all
      .flatMap(({ labels }) => Object.entries(labels))
      .filter((pair) => [...pair, pair.join("=")].some((name) => name.toLowerCase() === feature.toLowerCase()));
    return [...new Map(pairs.map(([key, value]) => [`${key}=${value}`, { [key]: value }])).values()];
  }
}

function hasLabels(worker: WorkerView, labels: Labels): boolean {
  return Object.entries(labels).every(([key, value]) => worker.labels[key] === value);
}

export function hasModel({ gpus }: WorkerView, models: string[]): boolean {
  return gpus.some(({ model }) => isModelWanted(models.map(foldModelName), model));
}
