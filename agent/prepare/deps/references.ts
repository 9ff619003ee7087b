// Follows one kind of file to the others that it names. A file that cannot be parsed names none, and its tool says why.

import path from "node:path";
import { parse } from "smol-toml";
import { parseDocument } from "yaml";
import { type Contents, within } from "./contents.ts";

const ARCHIVE = /\.(whl|zip|tgz|tar(\.\w+)?|conda)$/;
/** A line that installs the project itself, in a requirements file or a pip section. */
const OWN_PACKAGE = /^([ \t]*(?:- +)?)(\.\/?(?:\[[^\]\n]*\])?)(?=\s|$)/gm;

/** What uv reads in a folder and those above it, whatever it is asked to install. */
export async function followUvSettings(contents: Contents, dir: string): Promise<void> {
  for (const name of [".python-version", ".python-versions", "uv.lock"]) await contents.read(within(dir, name));
  await followUvTable(contents, dir, parseToml(await contents.read(within(dir, "uv.toml"))));
  await followProject(contents, dir);
  if (dir !== ".") await followUvSettings(contents, path.dirname(dir));
}

/** `cwd` is where the installer runs: packages are relative to that, and other lists to the file. */
export async function followRequirements(contents: Contents, file: string, cwd: string): Promise<void> {
  const text = await contents.require(file);
  if (text === undefined) return;
  const lines = makeEditable(contents, file, text).replaceAll("\\\n", "").split("\n");
  for (const line of lines) await followRequirement(contents, line, path.dirname(file), cwd);
}

export async function followCondaFile(contents: Contents, file: string): Promise<void> {
  const document = parseDocument(makeEditable(contents, file, (await contents.require(file)) ?? ""));
  const dir = path.dirname(file);
  for (const dependency of listAt(document.errors.length === 0 && document.toJS(), "dependencies"))
    for (const line of textsAt(dependency, "pip")) await followRequirement(contents, line, dir, dir);
}

export async function followPixiManifest(contents: Contents, dir: string): Promise<void> {
  const manifest = await contents.read(within(dir, "pixi.toml"));
  if (manifest !== undefined) return followPaths(contents, dir, parseToml(manifest));
  await followProject(contents, dir);
  if (!contents.texts.has(within(dir, "pyproject.toml"))) await contents.require(within(dir, "pixi.toml"));
}

/** Installed as a copy, the project would be the code of whichever job built the environment. */
function makeEditable(contents: Contents, file: string, text: string): string {
  const changed = text.replace(OWN_PACKAGE, "$1-e $2");
  contents.texts.set(file, changed);
  return changed;
}

async function followRequirement(contents: Contents, line: string, dir: string, cwd: string): Promise<void> {
  const bare = line.replace(/(^|\s)#.*|;.*|\s--(hash|config-settings).*/, "").trim();
  const [, option, value = ""] = /^(?:(--[a-z-]+|-[a-z])[\s=]*)?(.*)$/.exec(bare) ?? [];
  const target = value.replace(/^[\w.-]+(\[.*?\])?\s*@\s*/, "").replace(/^(["'])(.*)\1$/, "$2");
  const local = localPathOf(target.replace(/\[.*\]$|#.*/, ""));
  if (!local) return;
  if (/^(-r|-c|--requirement|--constraint)$/.test(option ?? ""))
    await followRequirements(contents, within(dir, local), cwd);
  else if (option === "-e" || option === "--editable") await followPath(contents, within(cwd, local), true);
  else if (option === "-f" || option === "--find-links") {
    contents.packages.add(within(dir, local));
    if (!local.startsWith("..")) contents.packages.add(within(cwd, local));
  } else if (option === undefined && (/^\.|\//.test(local) || ARCHIVE.test(local)))
    await followPath(contents, within(cwd, local), false);
}

/** Undefined for an address on the network, or one that is made from a variable. */
function localPathOf(target: string): string | undefined {
  const file = target.replace(/^file:(\/\/)?/, "").replace(/^\/?\$\{PROJECT_ROOT\}|^\{root:uri\}/, ".");
  return /:\/\/|\$\{|^git\+/.test(file) ? undefined : file;
}

async function followPath(contents: Contents, file: string, isEditable: boolean): Promise<void> {
  if (!isEditable) contents.packages.add(file);
  if (!ARCHIVE.test(file)) await followProject(contents, file, isEditable);
}

async function followProject(contents: Contents, dir: string, isEditable = true): Promise<void> {
  const [setup, config, text] = [
    await contents.read(within(dir, "setup.py")),
    await contents.read(within(dir, "setup.cfg")),
    await contents.read(within(dir, "pyproject.toml")),
  ];
  if (isEditable && (setup ?? text) !== undefined) contents.projects.add(dir);
  const pyproject = parseToml(text);
  const dynamic = at(pyproject, "tool", "setuptools", "dynamic");
  const groups = [at(dynamic, "dependencies"), ...valuesOf(at(dynamic, "optional-dependencies"))];
  const lists = [
    ...groups.flatMap((group) => textsAt(group, "file")),
    // These two may compute their dependencies, so any list that they mention counts.
    ...(`${setup} ${config}`.match(/\w[\w./-]*\.(txt|in)\b/g) ?? []),
  ];
  for (const list of lists) {
    const file = within(dir, list);
    const listed = contents.texts.has(file) ? [] : ((await contents.read(file))?.split("\n") ?? []);
    for (const line of listed) await followRequirement(contents, line, path.dirname(file), dir);
  }
  for (const line of textsAt(pyproject, "project", "dependencies")) await followRequirement(contents, line, dir, dir);
  await followUvTable(contents, dir, at(pyproject, "tool", "uv"));
  await followPaths(contents, dir, at(pyproject, "tool", "pixi"));
}

async function followUvTable(contents: Contents, dir: string, table: unknown): Promise<void> {
  await followPaths(contents, dir, at(table, "sources"));
  const indexes = listAt(table, "index").flatMap((index) => textsAt(index, "url"));
  for (const folder of [...textsAt(table, "find-links"), ...indexes].flatMap((url) => localPathOf(url) ?? []))
    contents.packages.add(within(dir, folder));
  for (const pattern of textsAt(table, "workspace", "members"))
    for (const member of await contents.foldersMatching(dir, pattern)) await followProject(contents, member);
}

/** Follows each `{ path = "...", editable = ... }`, at any depth. */
async function followPaths(contents: Contents, dir: string, table: unknown): Promise<void> {
  const file = at(table, "path");
  if (typeof file === "string") return followPath(contents, within(dir, file), at(table, "editable") === true);
  for (const value of valuesOf(table)) await followPaths(contents, dir, value);
}

function parseToml(text = ""): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

function valuesOf(table: unknown): unknown[] {
  return typeof table === "object" && table !== null ? Object.values(table) : [];
}

function at(table: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (inner as Record<string, unknown> | undefined)?.[key], table);
}

/** A lone value counts as a list of one. */
function listAt(table: unknown, ...keys: string[]): unknown[] {
  return [at(table, ...keys) ?? []].flat();
}

function textsAt(table: unknown, ...keys: string[]): string[] {
  return listAt(table, ...keys).filter((value) => typeof value === "string");
}
