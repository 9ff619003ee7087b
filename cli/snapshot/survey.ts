// Which of a folder's files go in its snapshot. Nothing is read but the ignore files.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import type { Member } from "../../src/node/archive.ts";
import { isInside } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { formatBytes, formatList, plural } from "../../src/protocol/format.ts";
import { SNAPSHOT_BYTES_MAX, SNAPSHOT_FILES_MAX } from "../../src/protocol/limits.ts";
import { IgnoreRules } from "./ignore-rules.ts";

const ALWAYS_LEFT_OUT = /^(\.git|__pycache__|\.ipynb_checkpoints|\.env(\.(?!example$).*)?)$/s;
const ENVIRONMENT_MARKS = ["pyvenv.cfg", "conda-meta"];
/** The most files, links and folders that an agent unpacks. */
const ENTRIES_MAX = 2 * SNAPSHOT_FILES_MAX;

export interface Survey {
  /** Files and links. A link has the target that it has on this machine. */
  members: (Member & { sizeBytes: number })[];
  /** Folders that are kept although nothing in them is sent. */
  emptyFolders: string[];
  /** Of the files among the members, in their order. */
  stats: fs.Stats[];
  root: string;
  leftOut: string[];
  sizeBytes: number;
}

/** `included` are paths, relative to the folder, that go in whatever the rules say. */
export function surveyFolder(given: string, included: string[] = []): Survey {
  if (!fs.statSync(given, { throwIfNoEntry: false })?.isDirectory()) throw new SetupError(`${given} is not a folder`);
  const root = fs.realpathSync(given);
  const forced = included.map((file) => requireWithin(root, file));
  const { dev } = fs.statSync(root);
  const home = fs.existsSync(os.homedir()) ? fs.realpathSync(os.homedir()) : undefined;
  const survey: Survey = { root, members: [], stats: [], emptyFolders: [], leftOut: [], sizeBytes: 0 };

  /** `rules` is null where only included paths are sent: inside one, or in an excluded folder on the way to one. */
  const visit = (dir: string, rules: IgnoreRules | null) => {
    const countBefore = countOf(survey);
    const folder = path.relative(root, dir);
    for (const name of fs.readdirSync(dir).sort()) {
      // Enough files to name the largest folders in the error, without walking a whole disk.
      if (countOf(survey) > ENTRIES_MAX) return;
      const file = path.join(dir, name);
      const relative = folder === "" ? name : `${folder}/${name}`;
      const stat = fs.lstatSync(file, { throwIfNoEntry: false });
      // Node garbles a name that is not UTF-8, so lstat does not find the file.
      if (!stat) survey.leftOut.push(relative);
      if (!stat) continue;
      const isForced = forced.some((each) => isInside(each, file));
      const isOtherMount = stat.isDirectory() && stat.dev !== dev;
      const mayHoldLogins = dir === home && name.startsWith(".");
      const isWanted = isForced || (rules !== null && !isOtherMount && !mayHoldLogins && !isLeftOut(file, stat, rules));
      const member = isWanted ? memberOf(file, relative, stat) : undefined;
      if (member && stat.isFile()) survey.stats.push(stat);
      if (member) survey.members.push(member);
      else if (stat.isDirectory() && (isWanted || forced.some((each) => isInside(file, each))))
        visit(file, isWanted && !isForced ? (rules?.within(file) ?? null) : null);
      else survey.leftOut.push(relative + (stat.isDirectory() ? "/" : ""));
    }
    if (dir !== root && countOf(survey) === countBefore) survey.emptyFolders.push(folder);
  };
  visit(root, forced.includes(root) ? null : IgnoreRules.at(root));

  survey.sizeBytes = survey.members.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  if (survey.sizeBytes > SNAPSHOT_BYTES_MAX || survey.members.length > SNAPSHOT_FILES_MAX)
    throw tooLarge(given, survey);
  if (countOf(survey) > ENTRIES_MAX)
    throw new SetupError(`${root} has more than ${ENTRIES_MAX} files and empty folders; list some in .labqignore`);
  return survey;
}

/** What the archive holds. An absolute link to something that is sent becomes a relative link to the copy. */
export function archiveMembersOf({ root, members, emptyFolders, leftOut }: Survey): Member[] {
  const relink = (link: string, target: string) => {
    const inner = path.isAbsolute(target) ? findWithin(root, target) : undefined;
    // What is left out has no copy, and the worker may have the original on a shared disk.
    if (inner === undefined || leftOut.some((each) => isInside(path.resolve(root, each), inner))) return target;
    return path.relative(path.dirname(path.join(root, link)), inner) || ".";
  };
  return [
    ...members.map((member) =>
      "target" in member ? { ...member, target: relink(member.path, member.target) } : member,
    ),
    ...emptyFolders.map((folder) => ({ path: folder, isFolder: true as const })),
  ];
}

/** Where an absolute path leads inside `root`, if it does. It may get there through a link, as /tmp does on a Mac. */
function findWithin(root: string, target: string): string | undefined {
  const parts = target.split("/");
  for (let count = 1; count <= parts.length; count++) {
    const start = `${parts.slice(0, count).join("/")}/`;
    if (!fs.existsSync(start)) return undefined;
    const real = fs.realpathSync.native(start);
    const inner = path.resolve(real, ...parts.slice(count));
    if (isInside(root, real) && isInside(root, inner)) return inner;
  }
  return undefined;
}

function countOf({ members, emptyFolders }: Survey): number {
  return members.length + emptyFolders.length;
}

function requireWithin(root: string, given: string): string {
  const file = path.resolve(root, given);
  const exists = fs.lstatSync(file, { throwIfNoEntry: false }) !== undefined;
  if (exists && isInside(root, file) && (file === root || fs.realpathSync(path.dirname(file)) === path.dirname(file)))
    return file;
  throw new SetupError(`--include: ${given} ${exists ? "is outside the folder" : "does not exist"}`);
}

function isLeftOut(file: string, stat: fs.Stats, rules: IgnoreRules): boolean {
  if (ALWAYS_LEFT_OUT.test(path.basename(file)) || rules.ignores(file, stat.isDirectory())) return true;
  return stat.isDirectory() && ENVIRONMENT_MARKS.some((mark) => fs.existsSync(path.join(file, mark)));
}

function memberOf(file: string, relative: string, stat: fs.Stats): Survey["members"][number] | undefined {
  if (stat.isFile())
    return {
      path: relative,
      sizeBytes: stat.size,
      isExecutable: (stat.mode & 0o100) !== 0,
      modifiedAtMs: stat.mtimeMs,
      read: () => fs.readFileSync(file),
    };
  if (!stat.isSymbolicLink()) return undefined;
  // An absolute link, say to a shared data set, may work on the worker. A relative link out of the folder never does.
  const target = fs.readlinkSync(file);
  return path.isAbsolute(target) || !/^\.\.(\/|$)/.test(path.join(path.dirname(relative), target))
    ? { path: relative, target, sizeBytes: 0 }
    : undefined;
}

function tooLarge(dir: string, { members, sizeBytes }: Survey): SetupError {
  const byTop = Map.groupBy(members, (member) => member.path.replace(/\/.*/s, "/"));
  const tops = [...byTop].map(([name, files]) => ({
    name,
    count: files.length,
    bytes: files.reduce((sum, file) => sum + file.sizeBytes, 0),
  }));
  const weightOf = ({ count, bytes }: (typeof tops)[number]) =>
    Math.max(count / SNAPSHOT_FILES_MAX, bytes / SNAPSHOT_BYTES_MAX);
  const largest = tops
    .sort((a, b) => weightOf(b) - weightOf(a))
    .map(({ name, count, bytes }) => `${name} (${formatBytes(bytes)}, ${plural(count, "file")})`);
  return new SetupError(
    `${path.resolve(dir)} has at least ${formatBytes(sizeBytes)} in ${plural(members.length, "file")}, and a snapshot may have ${formatBytes(SNAPSHOT_BYTES_MAX)} in ${SNAPSHOT_FILES_MAX}. ` +
      `The largest are ${formatList(largest, 5)}. List them in .labqignore, or use --code DIR, --workdir DIR or --no-code`,
  );
}
