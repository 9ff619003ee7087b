// What an environment is built from: the `deps` file, and all that it pulls in.

import path from "node:path";
import type { Account } from "../../machine/account.ts";
import { lookUp, runOnMountOf } from "../../paths/lookup.ts";
import { quote } from "../../process/shell-text.ts";

const FILES_MAX = 2000;
const FILE_BYTES_MAX = 32 * 1024 * 1024;

/** Paths are relative to the job's folder, or absolute. Files are read as the job's user. */
export class Contents {
  /** The text of each file that says what to install, without a BOM or CRLF. */
  readonly texts = new Map<string, string>();
  /** Wheels and folders that are installed as they are, so that all of their bytes count. */
  readonly packages = new Set<string>();
  /** Folders of projects that are installed in editable mode, so that their code does not count. */
  readonly projects = new Set<string>();
  readonly #workDir: string;
  readonly #account: Account | undefined;
  readonly #asked = new Set<string>();

  constructor(workDir: string, account: Account | undefined) {
    this.#workDir = workDir;
    this.#account = account;
  }

  /** Undefined for a file that is absent or has been read already, so that files may name each other. */
  async read(file: string): Promise<string | undefined> {
    if (this.#asked.has(file)) return undefined;
    if (this.#asked.add(file).size > FILES_MAX) throw new Error(`its deps pull in more than ${FILES_MAX} files`);
    const { kind, realPath } = await lookUp(path.resolve(this.#workDir, file), this.#account);
    if (kind !== "file" && kind !== "program") return undefined;
    const bytes = await runOnMountOf(realPath, this.#account, `head -c ${FILE_BYTES_MAX + 1} ${quote(realPath)}`);
    if (bytes.length > FILE_BYTES_MAX) throw new Error(`${file} is too large for a list of dependencies`);
    // PowerShell's `pip freeze > requirements.txt` writes UTF-16.
    const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8";
    const text = new TextDecoder(encoding).decode(bytes).replaceAll("\r\n", "\n");
    this.texts.set(file, text);
    return text;
  }

  async require(file: string): Promise<string | undefined> {
    const text = await this.read(file);
    if (!this.texts.has(file)) throw new Error(`its deps need ${file}, which is not in the job's folder`);
    return text;
  }

  /** The folders that a pattern such as `packages/*` matches in `dir`. */
  async foldersMatching(dir: string, pattern: string): Promise<string[]> {
    const { realPath } = await lookUp(path.resolve(this.#workDir, dir), this.#account);
    const script = `(cd ${quote(realPath)} && IFS= pattern=${quote(pattern)} && for each in $pattern/; do
      [ ! -d "$each" ] || printf '%s\\0' "$each"; done)`;
    const found = `${await runOnMountOf(realPath, this.#account, script)}`.split("\0").filter(Boolean);
    return found.map((folder) => within(dir, folder));
  }
}

/** Where a path that is written in a file of `dir` leads. */
export function within(dir: string, written: string): string {
  const file = path.join(path.isAbsolute(written) ? "/" : dir, written, ".").replace(/(.)\/$/, "$1");
  if (/^\.\.(\/|$)/.test(file)) throw new Error(`its deps need ${file}, which is outside the job's folder`);
  return file;
}
