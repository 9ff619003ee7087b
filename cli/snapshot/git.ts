// Asks Git what a repository tracks, and which ignore files and settings apply to it, and which commit it is at.
import { execFile, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { SetupError } from "../../src/node/setup-error.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { say } from "../terminal/output.ts";

/** Git sets these for its hooks. They would point every nested repository at the outer one. */
const REPOSITORY_VARIABLE = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR)$/;
/** A repository's core.fsmonitor names a program, which reading the index would run. */
const NO_MONITOR = ["-c", "core.fsmonitor="];
const STATUS = [
  ...["--no-optional-locks", "-c", "status.relativePaths=true", "status", "--porcelain=v2", "--branch"],
  ...["--no-ahead-behind", "--no-renames", "--untracked-files=normal", "--ignored=matching", "."],
];
const STATUS_TIMEOUT_MS = 10_000;

export interface Repository {
  top: string;
  /** The user's global ignore file, then info/exclude. */
  excludeFiles: string[];
  ignoresCase: boolean;
  /** Whether the path is a tracked file, a submodule, or a folder that holds either. */
  tracks(file: string, isFolder: boolean): boolean;
}

/** The repository that `dir` is in. Undefined if there is none, or no git program. */
export function askGit(dir: string): Repository | undefined {
  const found = git(dir, "rev-parse", "--is-inside-work-tree", "--show-cdup", "--git-path", "info/exclude");
  if (found.status !== 0) {
    // A Mac without the developer tools has a git program that only fails.
    if (git(dir, "--version").status !== 0) return undefined;
    if (!/^fatal: not a git repository/im.test(found.stderr)) throw refusal(dir, found.stderr);
    say(`Git finds no repository at ${dir}, so its tracked files and your global ignore file are not considered`);
    return undefined;
  }
  const [isInWorkTree, upward = "", ...excludePath] = found.stdout.split("\n");
  if (isInWorkTree !== "true") return undefined;

  const ask = (...args: string[]) => {
    const { status, stdout, stderr } = git(dir, ...args);
    if (status === 0) return stdout.replace(/\n$/, "");
    if (status === 1 && args[0] === "config") return undefined;
    throw refusal(dir, stderr);
  };
  const top = path.resolve(dir, upward);
  const configHome = process.env.XDG_CONFIG_HOME || path.join(os.homedir(), ".config");
  const excludeFiles = [
    path.resolve(top, ask("config", "--path", "core.excludesFile") ?? path.join(configHome, "git", "ignore")),
    path.resolve(dir, excludePath.join("\n").replace(/\n$/, "")),
  ];
  const ignoresCase = ask("config", "--bool", "core.ignoreCase") === "true";
  // On a Mac, the index and the disk may spell one name with different accents or case.
  const keyOf = (name: string) => (ignoresCase ? name.normalize().toLowerCase() : name);
  const tracked = new Set(keyOf(ask("ls-files", "-z") ?? "").split("\0"));
  const parents = new Set([...tracked].map((file) => path.dirname(file)));
  for (const parent of parents) parents.add(path.dirname(parent));
  const prefix = path.join(dir, "/");
  return {
    top,
    // These files are often links into a folder of dotfiles, and Git follows such links.
    excludeFiles: excludeFiles.filter((file) => fs.existsSync(file)).map((file) => fs.realpathSync(file)),
    ignoresCase,
    tracks(file, isFolder) {
      const key = keyOf(file.slice(prefix.length));
      return tracked.has(key) || (isFolder && parents.has(key));
    },
  };
}

/** The commit of the folder's repository, and whether the folder differs from it. A submit never fails for lack of this. */
export async function readCommit(dir: string): Promise<JobSpec["git"]> {
  try {
    const options = { ...optionsIn(dir), timeout: STATUS_TIMEOUT_MS };
    const { stdout } = await promisify(execFile)("git", [...NO_MONITOR, ...STATUS], options);
    const commit = /^# branch\.oid ([\da-f]+)$/m.exec(stdout)?.[1];
    // No commit holds an ignored folder, such as a project under a home folder that is a repository of dotfiles.
    const isIgnored = /^! (\.\.?\/)+$/m.test(stdout);
    return commit && !isIgnored ? { commit, isDirty: /^[12u?] /m.test(stdout) } : undefined;
  } catch {
    return undefined;
  }
}

function git(dir: string, ...args: string[]) {
  return spawnSync("git", [...NO_MONITOR, ...args], optionsIn(dir));
}

function optionsIn(dir: string) {
  const inherited = Object.entries(process.env).filter(([name]) => !REPOSITORY_VARIABLE.test(name));
  return {
    cwd: dir,
    env: { ...Object.fromEntries(inherited), LC_ALL: "C" },
    encoding: "utf8" as const,
    maxBuffer: Number.POSITIVE_INFINITY,
  };
}

function refusal(dir: string, stderr: string | null): SetupError {
  const answer = stderr?.trim().replace(/\s+/g, " ") || "nothing";
  return new SetupError(`cannot tell which files of ${dir} Git ignores, so no code was sent. Git says: ${answer}`);
}
