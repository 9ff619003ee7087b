// A job's inputs: what is put at paths in its folder before it starts. A source is written KIND:WHICH.
import * as z from "zod";
import { boundedRecord, jobId, jobSetReference, pathText, sha256 } from "../fields.ts";
import { parseDatasetRef } from "./dataset.ts";
import { type TreeName, treeName } from "./tree.ts";

const INPUTS_MAX = 16;

/** Each kind also has a row in src/durable/jobs/inputs.ts, and each kind of fixed input in agent/inputs/provide.ts. */
const SOURCES = {
  data: { usage: "data:NAME[@VERSION]", parse: parseDatasetRef },
  tree: { usage: undefined, parse: (root: string) => (sha256.safeParse(root).success ? { root } : undefined) },
  job: { usage: "job:ID", parse: (id: string) => (/^[1-9]\d{0,14}$/.test(id) ? { jobId: Number(id) } : undefined) },
  set: { usage: "set:NAME", parse: (set: string) => (jobSetReference.safeParse(set).success ? { set } : undefined) },
};

/** A `tree:SHA256`, which programs write and people do not, is fixed as a version of a dataset with this impossible name. */
export const PAYLOADS = "@payloads";

export type SourceKind = keyof typeof SOURCES;
export type InputKind = Exclude<SourceKind, "tree">;
export type InputSource<Kind extends SourceKind = SourceKind> = {
  [Each in Kind]: { kind: Each } & NonNullable<ReturnType<(typeof SOURCES)[Each]["parse"]>>;
}[Kind];

export const SOURCE_USAGE = Object.values(SOURCES)
  .flatMap(({ usage }) => usage ?? [])
  .join(" or ");

export function parseSource(text: string): InputSource | undefined {
  const [, kind = "", which = ""] = /^(\w+):(.*)$/.exec(text) ?? [];
  const parsed = Object.hasOwn(SOURCES, kind) && SOURCES[kind as SourceKind].parse(which);
  return parsed ? ({ kind, ...parsed } as InputSource) : undefined;
}

function partsOf(path: string): string[] {
  return path.split("/").filter((part) => part !== "" && part !== ".");
}

/** Without the slashes and dots that change nothing, as in `./data/`. */
export function plainPathOf(path: string): string {
  return partsOf(path).join("/");
}

const inputPath = pathText.refine(
  (path) => !path.startsWith("/") && partsOf(path).length > 0 && !partsOf(path).includes(".."),
  "must be a path inside the job's folder, such as data",
);

export const inputs = boundedRecord(
  inputPath,
  z.string().refine((text) => parseSource(text) !== undefined, `must be ${SOURCE_USAGE}`),
  INPUTS_MAX,
).superRefine((given, context) => {
  const paths = Object.keys(given);
  for (const path of paths) {
    const outer = paths.find((other) => other !== path && `${plainPathOf(path)}/`.startsWith(`${plainPathOf(other)}/`));
    if (outer !== undefined)
      context.addIssue({ code: "custom", path: [path], message: `is inside the input ${outer}` });
  }
});

/** An input as it was fixed at the submit. `source` is in the form that names the same thing again. */
export const fixedInput = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("data"),
    path: z.string(),
    source: z.string(),
    name: z.string(),
    tree: treeName,
    isShared: z.boolean(),
  }),
  z.object({ kind: z.literal("job"), path: z.string(), source: z.string(), jobId }),
  z.object({
    kind: z.literal("set"),
    path: z.string(),
    source: z.string(),
    jobSetId: jobId,
    lastJobId: jobId,
    /** The members that it holds. Set when the wait for them ends. */
    successes: z.object({ count: z.int(), endedByMs: z.number() }).optional(),
  }),
]);
export type FixedInput<Kind extends InputKind = InputKind> = Extract<z.infer<typeof fixedInput>, { kind: Kind }>;

/** The trees that must be kept while the job is unfinished, and that its workers may read. */
export function treesOf(fixed: readonly FixedInput[] = []): TreeName[] {
  return fixed.flatMap((input) => ("tree" in input ? input.tree : []));
}

/** Equal for inputs with equal files. A success is final, so the count of a cohort's successes says which they are. */
export function contentIdOf(input: FixedInput): string {
  if (input.kind === "data") return input.tree.sha256;
  if (input.kind === "job") return `job:${input.jobId}`;
  return `set:${input.jobSetId}:${input.lastJobId}:${input.successes?.count}`;
}

/** What a worker that has the input reports. With another version of a dataset it has the first key, and less to fetch. */
export function cacheKeysOf(input: FixedInput): string[] {
  if (input.kind !== "data") return [contentIdOf(input)];
  return cacheKeysOfDataset(input.name, input.tree.sha256);
}

export function cacheKeysOfDataset(name: string, root: string): string[] {
  return [...(name === PAYLOADS ? [] : [`data:${name}`]), `tree:${root.slice(0, 24)}`];
}
