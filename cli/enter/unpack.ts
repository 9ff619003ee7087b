// Writes the tar archive of a download to this machine. Whoever runs the worker can put anything in it.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import tar from "tar-stream";
import { SetupError } from "../../src/node/setup-error.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { say } from "../terminal/output.ts";

/** tar-stream documents this option, and its types lack it. */
const RAW_NAMES = { filenameEncoding: "latin1" } as Parameters<typeof tar.extract>[0];
type Entry = tar.Extract extends AsyncIterable<infer Each> ? Each : never;

/** The archive's one file, or its folder "./", becomes `name` in `dir`. The name "." stands for `dir` itself. */
export interface Destination {
  dir: string;
  name: string;
}

/** `onSize` is told the size of an archive's only file. */
export async function unpack(
  archive: Readable,
  destination: Destination,
  onSize: (bytes: number) => void,
): Promise<void> {
  const entries = tar.extract(RAW_NAMES);
  const unpacker = new Unpacker(destination);
  const write = async () => {
    let isFolder: boolean | undefined;
    for await (const entry of entries) {
      if (isFolder === false) throw new SetupError("the worker sent more than the file that was asked for");
      isFolder ??= entry.header.type === "directory";
      if (!isFolder) onSize(entry.header.size ?? 0);
      await unpacker.write(entry, isFolder ? partsOf(rawField(entry.header, "path")) : []);
    }
  };
  // Both are awaited, so that no part of a file is left behind.
  const [written, read] = await Promise.allSettled([write(), pipeline(archive, entries)]);
  if (written.status === "rejected") throw written.reason;
  if (read.status === "rejected") throw read.reason;
}

/** A name need not be UTF-8, so it is held with one character for each byte. Only a pax record has been decoded. */
function rawField({ name, linkname, pax }: tar.Header, field: "path" | "linkpath"): string {
  const decoded: unknown = Object(pax)[field];
  return typeof decoded === "string" ? rawOf(decoded) : ((field === "path" ? name : linkname) ?? "");
}

function rawOf(text: string): string {
  return Buffer.from(text).toString("latin1");
}

function partsOf(raw: string): string[] {
  const parts = raw.split("/").filter((part) => part !== "" && part !== ".");
  if (raw.startsWith("/") || parts.some((part) => part === ".." || part.includes(path.sep)))
    throw new SetupError(`the worker sent ${Buffer.from(raw, "latin1")}, which leads out of the destination`);
  return parts;
}

class Unpacker {
  readonly #dir: string;
  readonly #top: string[];
  /** Known to be folders and not links. Nothing that is written later can replace a folder. */
  readonly #folders = new Set<string>();

  constructor({ dir, name }: Destination) {
    this.#dir = rawOf(dir);
    this.#top = partsOf(rawOf(name));
  }

  async write(entry: Entry, within: string[]): Promise<void> {
    const { type, mode = 0o644, mtime } = entry.header;
    const parts = [...this.#top, ...within];
    const linkTarget = rawField(entry.header, "linkpath");
    if (type === "file") {
      await this.#put(parts, async (part) => {
        await pipeline(entry, fs.createWriteStream(part, { flags: "wx", mode: mode & 0o777, highWaterMark: MIB }));
        if (mtime) fs.utimesSync(part, new Date(), mtime);
      });
      return;
    }
    entry.resume();
    if (type === "directory") this.#folderAt(parts, (mode & 0o777) | 0o700);
    else if (type === "symlink" && within.length > 0)
      await this.#put(parts, (part) => fs.promises.symlink(bytesOf(linkTarget), part));
    else if (type === "link" && within.length > 0)
      await this.#put(parts, (part) => fs.promises.link(this.#fileAt(partsOf(linkTarget)), part));
    else say(`left out ${bytesOf(parts.join("/"))}, which is not a file, a folder or a link`);
  }

  /** A rename shows only a whole file, and replaces a link where opening it would follow it. */
  async #put(parts: string[], make: (part: Buffer) => Promise<void>): Promise<void> {
    if (parts.length === 0) throw new SetupError("the worker sent a file in the place of a folder");
    const folder = this.#folderAt(parts.slice(0, -1));
    const part = bytesOf(`${folder}/.labq-part-${randomBytes(6).toString("hex")}`);
    const target = bytesOf(`${folder}/${parts.at(-1)}`);
    const found = fs.lstatSync(target, { throwIfNoEntry: false });
    if (found && !found.isFile() && !found.isSymbolicLink())
      throw new SetupError(`${target} is there, and is not a file`);
    try {
      await make(part);
      fs.renameSync(part, target);
    } finally {
      fs.rmSync(part, { force: true });
    }
  }

  #fileAt(within: string[]): Buffer {
    const parts = [...this.#top, ...within];
    const file = bytesOf(`${this.#folderAt(parts.slice(0, -1))}/${parts.at(-1)}`);
    if (!fs.lstatSync(file).isFile())
      throw new SetupError(`the worker sent a hard link to ${file}, which is not a file`);
    return file;
  }

  #folderAt(parts: string[], mode?: number): string {
    let folder = this.#dir;
    for (const part of parts) {
      folder += `/${part}`;
      if (this.#folders.has(folder)) continue;
      const found = fs.lstatSync(bytesOf(folder), { throwIfNoEntry: false });
      if (!found) fs.mkdirSync(bytesOf(folder), mode);
      else if (!found.isDirectory())
        throw new SetupError(
          `cannot write into ${bytesOf(folder)}, which is a ${found.isSymbolicLink() ? "link" : "file"}`,
        );
      this.#folders.add(folder);
    }
    return folder;
  }
}

function bytesOf(raw: string): Buffer {
  return Buffer.from(raw, "latin1");
}
