// The files that a job's `deps` may name, and the tool that builds an environment from each.

/** Each tool's programs, in the order of preference. */
export const DEPS_TOOLS = { uv: ["uv"], conda: ["micromamba", "mamba", "conda"], pixi: ["pixi"] };
export type DepsTool = keyof typeof DEPS_TOOLS;

const KINDS = [
  { kind: "uvLock", tool: "uv", name: /(^|\/)uv\.lock$/ },
  { kind: "pyproject", tool: "uv", name: /(^|\/)pyproject\.toml$/ },
  { kind: "requirements", tool: "uv", name: /\.(txt|in)$/ },
  { kind: "condaFile", tool: "conda", name: /\.ya?ml$/ },
  { kind: "pixiLock", tool: "pixi", name: /(^|\/)pixi\.lock$/ },
] as const;

export type DepsKind = (typeof KINDS)[number]["kind"];

export const DEPS_FILES = "uv.lock, pyproject.toml, a requirements file (.txt or .in), environment.yml or pixi.lock";

export function kindOfDeps(file: string): { kind: DepsKind; tool: DepsTool } | undefined {
  return KINDS.find(({ name }) => name.test(file));
}

export function isDepsTool(name: string): name is DepsTool {
  return Object.hasOwn(DEPS_TOOLS, name);
}

export function describeDepsTool(tool: DepsTool): string {
  return DEPS_TOOLS[tool].join(", ").replace(/, (\w+)$/, " or $1");
}

/**
 * What a worker reports once it has built an environment from this owner's file. The scheduler does not know the file's
 * content, so this is a hint. It is FNV-1a, since the Worker's other hashes are asynchronous.
 */
export function cacheKeyOfDeps(owner: string, file: string): string {
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(`${owner}\0${file}`)) hash = Math.imul(hash ^ byte, 0x01000193);
  return `deps:${(hash >>> 0).toString(16)}`;
}
