// A job's inputs: what is put at paths in its folder before it starts. A source is written KIND:WHICH.
import * as z from "zod";
import { boundedRecord, pathText } from "../fields.ts";
import { parseDatasetRef } from "./dataset.ts";
import { type TreeName, treeName } from "./tree.ts";

const INPUTS_MAX = 16;

/** Each kind also has a row in src/durable/jobs/inputs.ts and in agent/inputs/provide.ts. */
const SOURCES = {
  data: { usage: "data:NAME[@VERSION]", parse: parseDatasetRef },
};

export type InputKind = keyof typeof SOURCES;
export type InputSource<Kind extends InputKind = InputKind> = {
  [Each in Kind]: { kind: Each } & NonNullable<ReturnType<(typeof SOURCES)[Each]["parse"]>>;
}[Kind];

export const SOURCE_USAGE = Object.values(SOURCES)
  .map(({ usage }) => usage)
  .join(" or ");

export function parseSource(text: string): InputSource | undefined {
  const [, kind = "", which = ""] = /^(\w+):(.*)$/.exec(text) ?? [];
  const parsed = Object.hasOwn(SOURCES, kind) && SOURCES[kind as InputKind].parse(which);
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
]);
export type FixedInput<Kind extends InputKind = InputKind> = Extract<z.infer<typeof fixedInput>, { kind: Kind }>;

/** The trees that must be kept while the job is unfinished, and that its workers may read. */
export function treesOf(fixed: readonly FixedInput[] = []): TreeName[] {
  return fixed.flatMap((input) => ("tree" in input ? input.tree : []));
}

/** What a worker that has the input reports. One that has another version has the first key, and less to fetch. */
export function cacheKeysOf({ name, tree }: Pick<FixedInput<"data">, "name" | "tree">): string[] {
  return [`data:${name}`, `tree:${tree.sha256.slice(0, 24)}`];
}
