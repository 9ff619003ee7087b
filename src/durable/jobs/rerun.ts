// The spec of a rerun: what the old job was submitted with, and the changes.

import { plainPathOf } from "../../protocol/data/inputs.ts";
import { DEPENDENCY_LISTS, dependencyFieldsOf } from "../../protocol/dependencies.ts";
import { ApiError } from "../../protocol/errors.ts";
import { type JobSpec, mergeField, parseJobSpec, type SpecChanges } from "../../protocol/job-spec.ts";

import type { SlurmJob } from "../../protocol/slurm/job.ts";
import { dependenciesOf } from "../../scheduling/lifecycle/dependencies.ts";
import { currentSpecOf, type Job } from "../../scheduling/model/job.ts";

import { useSnapshot } from "../expiry/snapshots.ts";
import type { Parts } from "../state/cluster.ts";
import { Standings } from "../views/standings.ts";

type Field = keyof JobSpec;

const NEVER_INHERITED: Field[] = ["key", "held", "startAt", "resume"];

export function specOfRerun(
  cluster: Parts<"stores" | "scheduling" | "step">,
  owner: string,
  old: Job,
  changes: SpecChanges,
): JobSpec {
  if (old.spec.interactive && changes.interactive === undefined) {
    const remedy = 'start another with "labq run --interactive" or "labq shell"';
    throw new ApiError("conflict", `job ${old.id} is interactive, and needs somebody at its input; ${remedy}`);
  }
  if (old.spec.slurm && owner !== old.owner) {
    const why = `runs with the environment of ${old.owner}, which may hold their keys`;
    throw new ApiError("forbidden", `job ${old.id} ${why}, so only they can rerun it`);
  }
  const repeated = typeof changes.key === "string" ? cluster.stores.jobs.findByKey(owner, changes.key) : undefined;
  // A parent may end between a request and its repeat, which must still give the same spec.
  const dependencies = repeated ? dependencyFieldsOf(repeated.spec) : openDependenciesOf(cluster, old);
  const merged: SpecChanges = { ...inheritedFrom(old, changes), ...dependencies };
  for (const field of [...NEVER_INHERITED, ...displacedBy(changes, old, owner)]) merged[field] = undefined;
  // An array has one task for each index, so the new job keeps its index and stands alone.
  if (old.spec.slurm?.array) Object.assign(merged, { jobSet: undefined, maxParallel: undefined });
  for (const field of Object.keys(changes) as Field[]) merged[field] = mergeField(field, merged[field], changes[field]);
  if (old.spec.slurm && changes.slurm === undefined) merged.slurm = slurmOfRerun(old.spec.slurm, changes);
  // The schema fills in `cpus: 1`, so that value alone does not show a request.
  if (changes.cpus === 1) merged.cpusRequested ??= true;
  // Removing `vramGb` asks for a whole card, and not for none.
  if (changes.vramGb === null && changes.gpus === undefined && old.spec.vramGb) merged.gpus ??= 1;
  // A job that never started has no checkpoints but those that it was to start from.
  if (changes.resume === old.id && !old.attempt) merged.resume = old.spec.resume ?? old.id;

  const given = Object.entries(merged).filter(([, value]) => value !== undefined && value !== null);
  const spec = parseJobSpec(Object.fromEntries(given));
  if (!repeated && changes.code === undefined) requireOldCode(cluster, owner, old, spec);
  return spec;
}

/** A new command runs in the old environment, and in place of the script. */
function slurmOfRerun(slurm: SlurmJob, { command }: SpecChanges): SlurmJob {
  return command !== undefined && slurm.kind === "script" ? { ...slurm, kind: "wrap" } : slurm;
}

/** A parent that is no longer awaited is left out, so that its failure does not cancel the new job. */
function openDependenciesOf(cluster: Parts<"stores" | "scheduling">, job: Job): SpecChanges {
  const dependencies = dependenciesOf({ ...job, inputs: undefined, namesake: undefined });
  const rulings = new Standings(cluster).ruleOn(dependencies);
  const isOver = currentSpecOf(job).anyDependency && rulings.some((ruling) => ruling?.state === "met");
  const awaited = dependencies.filter((_, index) => !isOver && rulings[index]?.state === "waiting");
  const fields: SpecChanges = {};
  for (const { condition, ids, sets } of DEPENDENCY_LISTS) {
    const parents = awaited.filter((each) => each.condition === condition);
    const jobSets = parents.flatMap(({ id, lastJobId }) => (lastJobId && cluster.stores.jobSets.get(id)) || []);
    fields[ids] = unlessEmpty(parents.flatMap(({ id, lastJobId }) => (lastJobId ? [] : id)));
    fields[sets] = unlessEmpty(jobSets.map(({ queue, name }) => `${queue}/${name}`));
  }
  return fields;
}

function unlessEmpty<Item>(items: Item[]): Item[] | undefined {
  return items.length > 0 ? items : undefined;
}

/** The old spec with its inputs' versions, and without the entries that the changes contradict. */
function inheritedFrom(job: Job, changes: SpecChanges): SpecChanges {
  const { inputs } = job;
  const spec = currentSpecOf(job);
  const listed = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
  const keysOf = (value: unknown) => Object.keys(value ?? {});
  const except = (names: string[] | undefined, unwanted: unknown[]) =>
    names?.filter((name) => !unwanted.includes(name));
  const changedPaths = keysOf(changes.inputs).map(plainPathOf);
  const keptInputs = inputs?.filter(({ path }) => !changedPaths.includes(path));
  const keptVariables = Object.entries(spec.env ?? {}).filter(([name]) => !listed(changes.secrets).includes(name));
  return {
    ...spec,
    inputs: keptInputs && Object.fromEntries(keptInputs.map(({ path, source }) => [path, source])),
    env: spec.env && Object.fromEntries(keptVariables),
    secrets: except(spec.secrets, keysOf(changes.env)),
    workers: except(spec.workers, listed(changes.excludeWorkers)),
    excludeWorkers: except(spec.excludeWorkers, listed(changes.workers)),
  };
}

/** The old fields that cannot stand beside the changes. */
function displacedBy(changes: SpecChanges, { spec, queue }: Job, owner: string): Field[] {
  const newQueue = (changes.queue === undefined ? spec.queue : changes.queue) ?? owner;
  const rules: [applies: unknown, displaced: Field[]][] = [
    [changes.code !== undefined || changes.workdir, ["code", "codeContents", "git"]],
    [changes.code, ["workdir"]],
    [changes.deps || changes.conda || changes.image, ["deps", "conda", "image"]],
    [changes.gpus === 0 || changes.gpus === null, ["vramGb", "minVramGb", "gpuBackend", "gpuModels"]],
    [changes.vramGb && spec.gpus === 0, ["gpus"]],
    ...DEPENDENCY_LISTS.map(({ ids, sets }): [boolean, Field[]] => [changes[ids] !== undefined, [sets]]),
    [changes.warnSignal === null, ["warnBeforeSeconds", "warnTarget"]],
    [changes.notify !== undefined, ["notifyOn"]],
    [changes.notifyOn, ["notify"]],
    [changes.cpus !== undefined, ["cpusRequested"]],
    [changes.type !== undefined && spec.slotPool === spec.type, ["slotPool"]],
    // A job set belongs to a queue.
    [changes.jobSet === null || newQueue !== queue, ["jobSet", "maxParallel"]],
  ];
  return rules.flatMap(([applies, displaced]) => (applies ? displaced : []));
}

function requireOldCode(cluster: Parts<"stores" | "step">, owner: string, old: Job, { code }: JobSpec): void {
  if (code === undefined || useSnapshot(cluster, { owner, sha256: code })) return;
  const why =
    owner === old.owner
      ? "has expired; send it again with --code DIR"
      : `is stored for ${old.owner} alone; fetch it with "labq get ${old.id} --code --to DIR", and give --code DIR`;
  throw new ApiError("conflict", `the code of job ${old.id} ${why}`);
}
