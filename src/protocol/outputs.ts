import * as z from "zod";
import { sha256 } from "./fields.ts";
import { attemptView } from "./job.ts";
import { OUTPUT_FILES_MAX } from "./limits.ts";

export const OUTPUT_NOTES_MAX = 100;

/** A client appends this path to its download folder, so the path must not lead outside that folder. */
export const outputPath = z
  .string()
  .max(1024)
  .refine(
    (path) => !path.includes("\0") && path.split("/").every((part) => !["", ".", ".."].includes(part)),
    "must be a path inside the job's folder",
  );

const outputFile = z.object({
  path: outputPath,
  index: z.int().min(0),
  sizeBytes: z.int().min(0),
  sha256,
  isExecutable: z.boolean(),
});

/** What one rank kept. It is stored last, so every file that it lists is there. */
export const outputManifest = z.object({
  files: z.array(outputFile).max(OUTPUT_FILES_MAX),
  notes: z.array(z.string().max(2000)).max(OUTPUT_NOTES_MAX),
});

export const outputsView = z.object({
  attempt: z.int(),
  state: attemptView.shape.outputsState,
  files: z
    .array(outputFile.extend({ rank: z.int() }))
    .describe("Where ranks kept different files under one path, the later ones are under rank-N/"),
  notes: z.array(z.string()).describe("Globs that matched nothing, and files that were left out"),
});

export type OutputManifest = z.infer<typeof outputManifest>;
export type OutputsView = z.infer<typeof outputsView>;
export type OutputFile = OutputsView["files"][number];
