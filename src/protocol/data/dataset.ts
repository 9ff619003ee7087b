import * as z from "zod";
import { name, sha256, timestamp } from "../fields.ts";

export const datasetName = name.regex(/^[^@]*$/, "must not hold an @, which comes before a version");

export const datasetView = z
  .object({
    name: z.string(),
    version: z.int(),
    owner: z.string(),
    isShared: z.boolean().describe("Whether every user may read this version"),
    files: z.int(),
    bytes: z.int(),
    tree: sha256.describe("The hash of its root"),
    pushedAt: timestamp,
  })
  .meta({ id: "Dataset" });
export type DatasetView = z.infer<typeof datasetView>;

/** Reads NAME or NAME@VERSION. */
export function parseDatasetRef(text: string): { name: string; version?: number } | undefined {
  const [, given = "", version] = /^([^@]+)(?:@([1-9]\d{0,14}))?$/.exec(text) ?? [];
  if (!datasetName.safeParse(given).success) return undefined;
  return version === undefined ? { name: given } : { name: given, version: Number(version) };
}
