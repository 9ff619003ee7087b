// The shell text that builds an environment and hands it to a job. $build is the build's folder, and $job the job's.

import path from "node:path";
import { quote, words } from "../../process/shell-text.ts";
import type { Contents } from "./contents.ts";
import layerSource from "./layer.py" with { type: "text" };

/** All that building an editable project needs. A `--workdir` may hold a dataset, so it is not copied whole. */
const PROJECT_FILES = ["*.py", "*.pyi", "*.toml", "*.cfg", "*.md", "*.rst", "README*", "LICEN[CS]E*", "VERSION*"];
const NOT_SOURCE = String.raw`\( -name '.?*' -o -name __pycache__ -o -name site-packages \) -prune`;

export const PRINT_FINGERPRINT = `cd "$prefix" 2>/dev/null &&
  LC_ALL=C ls -L bin bin/python conda-meta lib/python*/site-packages 2>/dev/null | grep -v __pycache__ | cksum || :`;

/** Every start runs this. A wheel ends with a checksum of each of its files, so of a large one only the end is read. */
export function printChecksums(packages: Iterable<string>): string {
  const printEnds = 'for wheel; do echo "$(tail -c 262144 "$wheel" | cksum) $wheel"; done';
  return `cd "$job"; find -H ${words([...packages].map(asOperand))} \\( -name .git -o -name __pycache__ \\) -prune \\
    -o -name '*.whl' -size +2048 -exec sh -c ${quote(printEnds)} sh {} + \\
    -o \\( -type f -o -type l \\) -exec cksum {} + 2>/dev/null | LC_ALL=C sort | cksum`;
}

/** Completes $build/copy and enters it. The copy has the snapshot already, if the job has one. */
export function fillCopy({ texts, packages, projects }: Contents, hasSnapshot: boolean): string {
  const isRelative = (file: string) => !path.isAbsolute(file);
  const named = PROJECT_FILES.map((pattern) => `-name ${quote(pattern)}`).join(" -o ");
  const lines = [
    ...[...(hasSnapshot ? [] : projects)].filter(isRelative).map((dir) => {
      const find = `find -H ${quote(asOperand(dir))}`;
      const list = `${find} -maxdepth 1 -type f -size -2048 -print0
        ${find} ${NOT_SOURCE} -o -type f \\( ${named} \\) -print0`;
      return `(cd "$job"; { ${list}; } | tar -cf - --null -T -) | tar -xf -`;
    }),
    ...[...packages].filter(isRelative).map((file) => `bring ${quote(asOperand(file))}`),
    ...[...texts].filter(([file]) => isRelative(file)).map(([file, text]) => `put ${words([asOperand(file), text])}`),
  ];
  return `mkdir -p "$build/copy"; cd "$build/copy"
    # A link in a snapshot may lead to a shared disk, where nothing must change.
    is_in_copy() { mkdir -p "\${1%/*}"; case $(cd -P "\${1%/*}" && pwd)/ in "$build"/copy/*) ;; *) return 1 ;; esac; }
    put() { if is_in_copy "$1"; then rm -f "$1"; printf %s "$2" >"$1"; fi; }
    bring() {
      if [ ! -e "$job/$1" ] || ${hasSnapshot ? '[ -e "$1" ]' : "false"} || ! is_in_copy "$1"; then return; fi
      if [ -d "$job/$1" ]; then mkdir -p "$1"; cp -RL "$job/$1/." "$1"; else cp "$job/$1" "$1"; fi
    }
    ${lines.join("\n")}
    : >"$build/began"`;
}

/** Deletes the copy's files, so that no job can run the code of the job that built the environment. */
export const EMPTY_COPY = `cd "$build/copy"
  find . -path '*/.pixi/envs' -prune -o ! -type d -exec rm -f {} + || :`;

/** Does nothing in an environment without Python 3. */
export function runLayerScript(args: string): string {
  return `[ ! -e "$prefix/bin/python3" ] || "$prefix/bin/python3" -I -c ${quote(layerSource)} ${args}`;
}

/** A name may begin with a dash. */
function asOperand(file: string): string {
  return path.isAbsolute(file) ? file : `./${file}`;
}
