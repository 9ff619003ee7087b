// `labq get --only`: some of a job's outputs.
import { matcherOf, patternOf } from "../../src/node/globs.ts";
import { formatList } from "../../src/protocol/format.ts";
import type { OutputsView } from "../../src/protocol/outputs.ts";
import { say } from "../terminal/output.ts";

/** The globs follow the rules of `--output`. A glob that matches nothing is reported, and makes the command fail. */
export function keepOnly(outputs: OutputsView, globs: string[], id: number): OutputsView {
  const excluders = globs.filter((glob) => glob.startsWith("!")).map((glob) => matcherOf(patternOf(glob.slice(1))));
  const allowed = outputs.files.filter(({ path }) => !excluders.some((isExcluded) => isExcluded(path)));
  const includers = globs.filter((glob) => !glob.startsWith("!"));
  const kept = new Set(includers.length > 0 ? [] : allowed);
  for (const glob of includers) {
    const isMatch = matcherOf(patternOf(glob));
    const matches = allowed.filter(({ path }) => isMatch(path));
    for (const file of matches) kept.add(file);
    if (matches.length > 0) continue;
    const names = outputs.files.map(({ path }) => path);
    say(`--only ${glob} matches no output of job ${id}, which has ${formatList(names, 5) || "none"}`);
    process.exitCode = 1;
  }
  return { ...outputs, files: allowed.filter((file) => kept.has(file)) };
}
