// Finding the files that a job asked to keep.

import path from "node:path";
import { matcherOf, patternOf, pruneBy } from "../../src/node/globs.ts";
import { OUTPUT_FILES_MAX } from "../../src/protocol/limits.ts";
import { outputPath } from "../../src/protocol/outputs.ts";
import { printable } from "../paths/names.ts";
import type { FolderEntry, Source } from "./source.ts";

export interface Collection {
  /** Each is stored under its `printable` form. */
  paths: string[];
  notes: string[];
  /** Some matching files may be missing from `paths`. */
  isPartial: boolean;
}

/**
 * A glob that names a folder keeps everything in it, and a glob that starts with `!` leaves files out.
 * Other users' files are not even named: the agent can see into folders that the job cannot.
 */
export async function collectOutputs(source: Source, globs: string[]): Promise<Collection> {
  const excluders = globs.filter((glob) => glob.startsWith("!")).map((glob) => matcherOf(patternOf(glob.slice(1))));
  const paths = new Map<string, string>();
  const notes = new Set<string>();
  const losses = new Set<string>();

  for (const glob of globs) {
    if (glob.startsWith("!")) continue;
    const pattern = patternOf(glob);
    let hasMatched = false;
    const isMatch = matcherOf(pattern);
    for await (const [file, entry] of walk(source, "", pruneBy(pattern))) {
      if (!entry) losses.add(`a folder that ${glob} looks in could not be read`);
      if (!entry || !isMatch(file) || excluders.some((isExcluded) => isExcluded(file)) || !(await entry.isOwned()))
        continue;
      hasMatched = true;
      const stored = printable(file);
      const shown = stored.slice(0, 500);
      if (entry.kind !== "file")
        notes.add(`${shown} is ${entry.kind === "link" ? "a link" : "not a regular file"}, and was left out`);
      else if (paths.has(stored)) {
        if (paths.get(stored) !== file) losses.add(`two files would be kept as ${shown}, and one was left out`);
      } else if (paths.size < OUTPUT_FILES_MAX && outputPath.safeParse(stored).success) paths.set(stored, file);
      else
        losses.add(
          `only ${OUTPUT_FILES_MAX} files are kept, with paths of up to 1,024 characters; pack the rest in an archive`,
        );
    }
    if (!hasMatched) notes.add(`${glob} matched nothing${source.checksOwner ? " that the job's user owns" : ""}`);
  }
  const renamed = [...paths].find(([stored, file]) => stored !== file)?.[0].slice(0, 500);
  const renaming = renamed ? [`names that are not UTF-8 were kept with %XX for their bytes, as in ${renamed}`] : [];
  return { paths: [...paths.values()].sort(), notes: [...losses, ...renaming, ...notes], isPartial: losses.size > 0 };
}

/** Yields everything but folders, and never follows a link. A folder that cannot be read is yielded with null. */
async function* walk(
  source: Source,
  folder: string,
  mayHold: (folder: string[]) => boolean,
): AsyncGenerator<[string, FolderEntry | null]> {
  const entries = await source.list(folder);
  if (!entries) yield [folder, null];
  for (const entry of entries ?? []) {
    const file = path.join(folder, entry.name);
    if (entry.kind !== "folder") yield [file, entry];
    else if (mayHold(file.split("/"))) yield* walk(source, file, mayHold);
  }
}
