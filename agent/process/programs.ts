import fs from "node:fs";
import path from "node:path";

/** Finds a program as `execvp` would. */
export function findProgram(
  program: string,
  searchPath = process.env.PATH ?? "",
  cwd = process.cwd(),
): string | undefined {
  const candidates = program.includes("/") ? [program] : searchPath.split(":").map((dir) => path.join(dir, program));
  return candidates.map((candidate) => path.resolve(cwd, candidate)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
    fs.accessSync(file, fs.constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export class MissingProgram extends Error {
  constructor(program: string, cwd: string, worker: string) {
    const name = JSON.stringify(program.slice(0, 200));
    const isThere = program.includes("/") && fs.existsSync(path.resolve(cwd, program));
    const hint = /\s/.test(program) ? "; the whole line was taken as one name, so run it through sh -c" : "";
    super(
      isThere
        ? `${name} on ${worker} is not an executable file`
        : `the program ${name} was not found on ${worker}${hint}`,
    );
  }
}
