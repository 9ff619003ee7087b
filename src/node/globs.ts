// The globs that name outputs.
import picomatch from "picomatch";

/** With `posix`, [!a] is any character but a. Without `fastpaths: false`, picomatch misreads escapes in simple globs. */
const GLOB_OPTIONS = { dot: true, nonegate: true, posix: true, fastpaths: false };
/** Captures a character that picomatch would read as part of an extglob or of a regular expression. */
const ESCAPED_OR_CLASS_OR_PLAIN = /\\.|\[[!^]?[^/][^\]/]*\]|([()+@!|$^"])/g;

/** The glob as picomatch must be given it, so that only what is special in a shell's globs is special. */
export function patternOf(glob: string): string {
  return glob
    .replace(/^(\.\/)+/, "")
    .replace(/\/+$/, "")
    .replace(/^\.?$/, "**")
    .replace(ESCAPED_OR_CLASS_OR_PLAIN, (match, plain?: string) => (plain ? `\\${plain}` : match));
}

export function matcherOf(pattern: string): (file: string) => boolean {
  const isMatch = picomatch(pattern, GLOB_OPTIONS);
  return (file) => file.split("/").some((_, depth, parts) => isMatch(parts.slice(0, depth + 1).join("/")));
}

/** Whether a folder can hold a match, so that `out/**` does not walk a data set beside it. */
export function pruneBy(pattern: string): (folder: string[]) => boolean {
  if (/\{[^}]*\//.test(pattern)) return () => true;
  const parts = pattern.split("/");
  const free = parts.findIndex((part) => part.includes("**"));
  const fixed = parts.slice(0, free < 0 ? undefined : free).map((part) => picomatch(part || "*", GLOB_OPTIONS));
  return (folder) => folder.every((name, depth) => fixed[depth]?.(name) ?? true);
}
