// The folder that a tree is written to. An entry can go only into a folder that an earlier entry made, under a name
// that sorts after the last one there. So nothing is written twice, through a link, or outside the root.

import { hash } from "node:crypto";
import fs from "node:fs";
import { CHUNK_BYTES, type Chunk, chunkLengthOf, isChunk, type TreeEntry } from "../../protocol/data/tree.ts";
import { removeTree } from "../files.ts";
import { SetupError } from "../setup-error.ts";
import { invalidTree } from "./reader.ts";
import { onDisk, Pauses, shown, toBytePath } from "./walk.ts";

const { O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_WRONLY } = fs.constants;
const EMPTY = Buffer.alloc(0);

interface Folder {
  /** Its path with a slash, or nothing for the root. */
  prefix: string;
  lastName: string;
  /** What was there before, and no entry has named yet. */
  strangers: Set<string>;
}

/** Whether a chunk's bytes are there already; if not, whether writing them makes the file. */
export type Need = "nothing" | "new file" | "part";

export class Destination {
  readonly #root: string;
  readonly #isCache: boolean;
  readonly #open: Folder[] = [];
  readonly #buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  /** In a cache: what stays writable until the end. */
  readonly #unsealed: [path: string, mode: number][] = [];
  /** The last chunk, if its file has more. */
  #unfinished: Chunk | undefined;
  #wasFileThere = false;

  /** A cache ends up read-only, with nothing but the tree in it. Any other folder keeps what the tree does not name. */
  constructor(dir: string, isCache: boolean) {
    this.#root = `${toBytePath(dir)}/`;
    this.#isCache = isCache;
    fs.mkdirSync(dir, { recursive: true });
    this.#enter("", true);
  }

  /** Call with each entry in order. */
  async place(entry: TreeEntry): Promise<Need> {
    if (this.#unfinished || (isChunk(entry) && entry[3] > 0)) return this.#placeLaterChunk(entry);
    const path = entry[1];
    const prefix = path.slice(0, path.lastIndexOf("/") + 1);
    const name = path.slice(prefix.length);
    while (this.#open.length > 1 && this.#open.at(-1)?.prefix !== prefix) await this.#leave();
    const folder = this.#open.at(-1);
    if (folder?.prefix !== prefix || name <= folder.lastName || name === "." || name === "..")
      throw invalidTree(`${shown(path)} is out of place`);
    folder.lastName = name;

    const there = folder.strangers.delete(name) ? await this.#keepIfAlike(entry) : undefined;
    if (isChunk(entry)) return this.#placeFile(entry, there);
    if (entry[0] === "link") {
      if (!there) fs.symlinkSync(onDisk(entry[2]), this.#locate(path));
    } else {
      if (!there) fs.mkdirSync(this.#locate(path));
      this.#enter(`${path}/`, there !== undefined);
    }
    return "nothing";
  }

  write([kind, path, , offset]: Chunk, need: Need, bytes: Buffer): void {
    const isNew = need === "new file";
    const file = fs.openSync(this.#locate(path), O_WRONLY | O_NOFOLLOW | (isNew ? O_CREAT | O_EXCL : 0), modeOf(kind));
    try {
      for (let done = 0; done < bytes.length; )
        done += fs.writeSync(file, bytes, done, bytes.length - done, offset + done);
      if (isNew && this.#isCache) fs.fchmodSync(file, sealedModeOf(kind));
    } finally {
      fs.closeSync(file);
    }
  }

  /** Call once every chunk is written. */
  async finish(): Promise<void> {
    if (this.#unfinished) throw invalidTree(`${shown(this.#unfinished[1])} lacks its end`);
    while (this.#open.length > 0) await this.#leave();
    const pauses = new Pauses();
    for (const [path, mode] of this.#unsealed) {
      fs.chmodSync(this.#locate(path), mode);
      if (pauses.isDue) await pauses.take();
    }
  }

  #placeFile(chunk: Chunk, there: fs.Stats | undefined): Need {
    const [kind, path, fileSize] = chunk;
    const file = this.#locate(path);
    if (fileSize > CHUNK_BYTES) return this.#placeLargeFile(chunk, there);
    if (there?.size === fileSize && this.#holds(chunk)) {
      changeMode(file, there, this.#isCache ? sealedModeOf(kind) : keptModeOf(kind, there));
      return "nothing";
    }
    if (there) fs.unlinkSync(file);
    if (fileSize > 0) return "new file";
    this.write(chunk, "new file", EMPTY);
    return "nothing";
  }

  /** It is made at its full size, since its chunks arrive in any order. */
  #placeLargeFile(chunk: Chunk, there: fs.Stats | undefined): Need {
    const [kind, path, fileSize] = chunk;
    const file = this.#locate(path);
    if (there) changeMode(file, there, keptModeOf(kind, there) | 0o600);
    else fs.closeSync(fs.openSync(file, "wx", modeOf(kind)));
    if (there?.size !== fileSize) fs.truncateSync(file, fileSize);
    if (this.#isCache) this.#unsealed.push([path, sealedModeOf(kind)]);
    this.#unfinished = chunk;
    this.#wasFileThere = there !== undefined;
    return this.#needOf(chunk);
  }

  #placeLaterChunk(entry: TreeEntry): Need {
    const [kind, path, fileSize, offset = 0] = this.#unfinished ?? [];
    const isNext = entry[0] === kind && entry[1] === path && entry[2] === fileSize;
    if (!isNext || !isChunk(entry) || entry[3] !== offset + CHUNK_BYTES)
      throw invalidTree(`the chunks of ${shown(path ?? entry[1])} are out of order`);
    this.#unfinished = entry[3] + CHUNK_BYTES < entry[2] ? entry : undefined;
    return this.#needOf(entry);
  }

  #needOf(chunk: Chunk): Need {
    return this.#wasFileThere && this.#holds(chunk) ? "nothing" : "part";
  }

  #holds(chunk: Chunk): boolean {
    return readChunk(this.#root + chunk[1], chunk[3], chunk, this.#buffer) !== undefined;
  }

  /** Removes what is at the entry's path, unless it is of the entry's kind. */
  async #keepIfAlike(entry: TreeEntry): Promise<fs.Stats | undefined> {
    const file = this.#locate(entry[1]);
    const stat = fs.lstatSync(file);
    const isSameLink = () => stat.isSymbolicLink() && fs.readlinkSync(file, "latin1") === entry[2];
    if (entry[0] === "link" ? isSameLink() : isChunk(entry) ? stat.isFile() : stat.isDirectory()) return stat;
    if (stat.isDirectory() && !this.#isCache)
      throw new SetupError(`${shown(this.#root + entry[1])} is a folder, where a file belongs; move it away`);
    await this.#remove(entry[1]);
    return undefined;
  }

  #enter(prefix: string, wasThere: boolean): void {
    const folder = this.#locate(prefix);
    if (this.#isCache) this.#unsealed.push([prefix, 0o555]);
    if (this.#isCache && wasThere) fs.chmodSync(folder, 0o755);
    this.#open.push({ prefix, lastName: "", strangers: new Set(wasThere ? fs.readdirSync(folder, "latin1") : []) });
  }

  async #leave(): Promise<void> {
    const folder = this.#open.pop();
    if (folder && this.#isCache) for (const name of folder.strangers) await this.#remove(folder.prefix + name);
  }

  async #remove(path: string): Promise<void> {
    const file = this.#locate(path);
    if (!fs.lstatSync(file).isDirectory()) return fs.unlinkSync(file);
    // Beside the cache's root, and under a name that is valid text.
    const doomed = `${shown(this.#root.slice(0, -1))}.deleted`;
    await removeTree(doomed);
    fs.chmodSync(file, 0o700);
    fs.renameSync(file, doomed);
    await removeTree(doomed);
  }

  #locate(path: string): string | Buffer {
    return onDisk(this.#root + path);
  }
}

function modeOf(kind: Chunk[0]): number {
  return kind === "executable" ? 0o777 : 0o666;
}

function sealedModeOf(kind: Chunk[0]): number {
  return modeOf(kind) & 0o555;
}

/** The file's own permissions, but executable only if the tree says so. */
function keptModeOf(kind: Chunk[0], { mode }: fs.Stats): number {
  return kind === "executable" ? (mode & 0o777) | 0o100 : mode & 0o666;
}

/** Only if it differs, since a new ctime would make the next push read the file. */
function changeMode(file: string | Buffer, stat: fs.Stats, mode: number): void {
  if ((stat.mode & 0o7777) !== mode) fs.chmodSync(file, mode);
}

/** The chunk's bytes, if the file has them at this offset. */
export function readChunk(bytePath: string, offset: number, chunk: Chunk, buffer: Buffer): Buffer | undefined {
  let file: number | undefined;
  try {
    file = fs.openSync(onDisk(bytePath), O_NOFOLLOW | O_NONBLOCK);
    const bytes = buffer.subarray(0, fs.readSync(file, buffer, 0, chunkLengthOf(chunk), offset));
    return bytes.length === chunkLengthOf(chunk) && hash("sha256", bytes) === chunk[4] ? bytes : undefined;
  } catch {
    return undefined;
  } finally {
    if (file !== undefined) fs.closeSync(file);
  }
}
