import manifest from "../../package.json" with { type: "json" };

export const VERSION: string = manifest.version;

/** Served by every deployment, with no token. pip reads the version from the file's name. */
export const WHEEL_PATH = `/install/labq-${VERSION}-py3-none-any.whl`;
export const TARBALL_PATH = "/install/labq.tgz";

export function installLines(url: string): { python: string; node: string } {
  return { python: `pip install ${url}${WHEEL_PATH}`, node: `npm install -g ${url}${TARBALL_PATH}` };
}
