import * as z from "zod";
import { DEPENDENCY_LISTS } from "./dependencies.ts";
import { ApiError } from "./errors.ts";
import { fitsAsJson, jsonBytesOf } from "./fields.ts";
import { plural } from "./format.ts";
import { fieldsOfKind, jobSpecFields } from "./job-spec-table.ts";
import * as limits from "./limits.ts";
import { closedObject, validate } from "./validate.ts";

export { AGENT_FIELDS, jobSpecFields, jobVariable, priority, TIERS } from "./job-spec-table.ts";

export const jobSpec = closedObject(jobSpecFields)
  .superRefine((spec, context) => {
    const refuse = (field: string, message: string) => context.addIssue({ code: "custom", path: [field], message });
    if (spec.maxParallel !== undefined && spec.jobSet === undefined) refuse("maxParallel", "needs a jobSet");
    if (spec.code !== undefined && spec.workdir !== undefined)
      refuse("workdir", "cannot be given with code: a job runs in one folder");
    if (spec.workdir !== undefined && Object.keys(spec.inputs ?? {}).length > 0)
      refuse("inputs", "cannot be given with workdir: other jobs may run in that folder too");
    if (spec.conda !== undefined && spec.image !== undefined)
      refuse("conda", "cannot be given with image: a container brings its own programs");
    if (spec.deps !== undefined && (spec.conda ?? spec.image) !== undefined)
      refuse("deps", `cannot be given with ${spec.conda ? "conda" : "image"}: a job has one environment`);
    if (spec.deps !== undefined && (spec.code ?? spec.workdir) === undefined)
      refuse("deps", "names a file in the job's folder, so the job needs code or a workdir");
    if (spec.secrets?.some((secret) => Object.hasOwn(spec.env ?? {}, secret)))
      refuse("secrets", "names a variable that env gives too");
    if (spec.interactive && spec.type === "service")
      refuse("interactive", "cannot be given for a service, which restarts with nobody there");
    for (const field of ["warnBeforeSeconds", "warnTarget"] as const)
      if (spec[field] !== undefined && spec.warnSignal === undefined) refuse(field, "needs a warnSignal");
    if (spec.singleton && spec.name === undefined) refuse("singleton", "needs a name");
    if (spec.singleton && spec.anyDependency) refuse("singleton", "cannot be given with anyDependency");
    if (spec.exclusive && spec.vramGb !== undefined)
      refuse("vramGb", "cannot be given with exclusive, which takes whole cards; use minVramGb");
    const allowed = new Set(spec.workers?.filter((worker) => !spec.excludeWorkers?.includes(worker)));
    if (spec.workers?.length && allowed.size < spec.nodes)
      refuse("workers", `leaves ${plural(allowed.size, "worker")} to choose from, and the job needs ${spec.nodes}`);
    if (gpusOf(spec) > 0) return;
    for (const field of ["vramGb", "minVramGb", "gpuBackend"] as const) {
      if (spec[field]) refuse(field, "has no meaning without a GPU; set gpus to 1 or more");
    }
    if (spec.gpuModels?.length) refuse("gpuModels", "has no meaning without a GPU; set gpus to 1 or more");
  })
  .meta({ id: "JobSpec" });

export type JobSpec = z.output<typeof jobSpec>;
export type JobSpecInput = z.input<typeof jobSpec>;

/** Checked only once merged into a spec, so that no default is filled in. */
export const specChanges = closedObject(
  Object.fromEntries(Object.keys(jobSpecFields).map((field) => [field, z.unknown().optional()])),
).describe("Fields of a JobSpec. Maps merge entry by entry, and null removes a field or an entry");

export type SpecChanges = Partial<Record<keyof JobSpec, unknown>>;

export function gpusOf(spec: { gpus?: number; vramGb?: number }): number {
  return spec.gpus ?? (spec.vramGb === undefined ? 0 : 1);
}

/** At most: some may be the same, or met already. */
export function countDependencies(spec: JobSpec): number {
  let count = spec.singleton ? 1 : 0;
  if (spec.inputs) count += Object.values(spec.inputs).filter((source) => /^(job|set):/.test(source)).length;
  for (const { ids, sets } of DEPENDENCY_LISTS) count += (spec[ids]?.length ?? 0) + (spec[sets]?.length ?? 0);
  return count;
}

export function parseJobSpec(input: unknown): JobSpec {
  return requireSpecSize(validate(jobSpec, input));
}

export function requireSpecSize(spec: JobSpec): JobSpec {
  if (fitsAsJson(spec, limits.SPEC_BYTES_MAX)) return spec;
  throw new ApiError("too_large", `the spec has ${jsonBytesOf(spec)} bytes; the limit is ${limits.SPEC_BYTES_MAX}`);
}

/** Docker and Podman run only images from a registry. Image files and other URL schemes need Apptainer. */
export function needsApptainer(image: string): boolean {
  return image.startsWith("/") || image.endsWith(".sif") || /^(?!docker:)[\w-]+:\/\//.test(image);
}

const MAP_FIELDS = fieldsOfKind("pairs");

/** A map merges entry by entry, and a null entry removes the earlier entry. Any other field is replaced whole. */
export function mergeField(field: string, earlier: unknown, later: unknown): unknown {
  if (!MAP_FIELDS.includes(field) || !isRecord(later)) return later;
  const entries = Object.entries({ ...(isRecord(earlier) && earlier), ...later });
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
