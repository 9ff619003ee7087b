// Packs and unpacks the gzipped tar archives that hold snapshots and releases.
import fs from "node:fs";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import zlib from "node:zlib";
import tar from "tar-stream";
import { messageOf } from "../protocol/format.ts";
import { KIB, SNAPSHOT_BYTES_MAX, SNAPSHOT_FILES_MAX } from "../protocol/limits.ts";
import { hasCode } from "./files.ts";

export type Member =
  | { path: string; isExecutable?: boolean; modifiedAtMs?: number; read(): Buffer }
  | { path: string; target: string }
  | { path: string; isFolder: true };

/** An archive that is damaged, too large, or leads out of its folder. */
export class BadArchive extends Error {}

const SNAPSHOT_LIMITS = { filesMax: SNAPSHOT_FILES_MAX, bytesMax: SNAPSHOT_BYTES_MAX };
type Limits = typeof SNAPSHOT_LIMITS;
/** An archive may list folders as well as files. */
const MEMBERS_PER_FILE = 2;
/** A header, a long name's header and text, and padding. */
const OVERHEAD_BYTES_PER_MEMBER = 2 * KIB;
/** Separates the times of files that are moved back from the future. */
const TIME_GAP_SECONDS = 0.001;
/** A smaller file is written in one call, since a stream costs more than the write. */
const SMALL_FILE_BYTES_MAX = 256 * KIB;
/** Each chunk is a trip to the thread pool and back, so zlib's 16 KB would leave most of the time to waiting. */
const CHUNK_BYTES = 256 * KIB;
/** How many files get their times before other work has a turn. */
const TIMES_PER_TURN = 256;
const TOO_LARGE = "the archive is larger than a snapshot may be";

/** The same members always give the same bytes. Time 0 in a header means that the member has no time. */
export async function packArchive(members: Member[]): Promise<Buffer> {
  const pack = tar.pack();
  // Times add many small chunks, and gzip is much faster given one. Without times the chunks stay as 0.1.0 had them,
  // since other chunks may compress to other bytes, and a repeated key compares the hash.
  const hasTimes = members.some((member) => "read" in member && member.modifiedAtMs !== undefined);
  const packed = hasTimes ? buffer(pack).then(promisify(zlib.gzip)) : buffer(pack.pipe(zlib.createGzip()));
  for (const member of members) {
    const header = { name: member.path, mtime: new Date(0), uid: 0, gid: 0 };
    await new Promise<void>((resolve, reject) => {
      const done = (error?: Error | null) => (error ? reject(error) : resolve());
      if ("target" in member) pack.entry({ ...header, type: "symlink", linkname: member.target }, done);
      else if ("isFolder" in member) pack.entry({ ...header, type: "directory" }, done);
      else
        pack.entry(
          { ...header, ...timeFields(member.modifiedAtMs), mode: member.isExecutable ? 0o755 : 0o644 },
          member.read(),
          done,
        );
    });
  }
  pack.finalize();
  return packed;
}

/** A tar header holds whole seconds, but make compares fractions too, so the exact time goes in a pax record. */
function timeFields(modifiedAtMs: number | undefined) {
  if (modifiedAtMs === undefined) return {};
  const seconds = Math.max(1, modifiedAtMs / 1000);
  return { mtime: new Date(seconds * 1000), pax: { mtime: seconds.toFixed(6) } };
}

function secondsOf({ mtime, pax }: { mtime?: Date; pax?: unknown }): number {
  const exact = Number(Object(pax).mtime);
  return Number.isFinite(exact) ? exact : Number(mtime) / 1000;
}

/** `dir` must be empty. Links are made last, so that no file is written through a link. Returns every path created. */
export async function extractArchive(
  file: string,
  dir: string,
  limits = SNAPSHOT_LIMITS,
  signal?: AbortSignal,
): Promise<string[]> {
  const extraction = new Extraction(dir, limits);
  const entries = tar.extract();
  const [extracted, read] = await Promise.allSettled([
    extraction.take(entries),
    pipeline(
      fs.createReadStream(file, { highWaterMark: CHUNK_BYTES }),
      zlib.createGunzip({ chunkSize: CHUNK_BYTES }),
      (chunks) => bounded(chunks, limits),
      entries,
      { signal },
    ),
  ]);
  for (const result of [extracted, read]) {
    if (result.status === "fulfilled") continue;
    const error: unknown = result.reason;
    const isMachines = ["ENOSPC", "EDQUOT", "EIO", "EROFS", "EMFILE"].some((code) => hasCode(error, code));
    throw isMachines || error instanceof BadArchive
      ? error
      : new BadArchive(`the archive cannot be unpacked: ${messageOf(error)}`);
  }
  return extraction.finish();
}

/** Limits the decompressed stream itself: 100 GB of padding or headers holds no file, yet fits in one upload. */
async function* bounded(chunks: AsyncIterable<Buffer>, { filesMax, bytesMax }: Limits): AsyncGenerator<Buffer> {
  let bytesLeft = bytesMax + filesMax * MEMBERS_PER_FILE * OVERHEAD_BYTES_PER_MEMBER;
  for await (const chunk of chunks) {
    bytesLeft -= chunk.length;
    if (bytesLeft < 0) throw new BadArchive(TOO_LARGE);
    yield chunk;
  }
}

class Extraction {
  readonly #dir: string;
  readonly #membersMax: number;
  readonly #bytesMax: number;
  readonly #folders = new Set<string>();
  readonly #files = new Set<string>();
  readonly #links = new Map<string, string>();
  readonly #times: { file: string; seconds: number }[] = [];
  #members = 0;
  #bytes = 0;

  constructor(dir: string, { filesMax, bytesMax }: Limits) {
    this.#dir = dir;
    this.#membersMax = filesMax * MEMBERS_PER_FILE;
    this.#bytesMax = bytesMax;
  }

  async take(entries: tar.Extract): Promise<void> {
    for await (const entry of entries) {
      const { name, type, size = 0, mode = 0, linkname } = entry.header;
      const parts = name.split("/").filter((part) => part !== "" && part !== ".");
      if (name.startsWith("/") || parts.includes(".."))
        throw new BadArchive(`the archive's ${name} leads out of its folder`);
      this.#bytes += size;
      if (++this.#members > this.#membersMax || this.#bytes > this.#bytesMax) throw new BadArchive(TOO_LARGE);
      const target = path.join(this.#dir, ...parts);
      this.#makeFolders(type === "directory" ? parts : parts.slice(0, -1));
      if (type === "file") {
        const permissions = mode & 0o100 ? 0o755 : 0o644;
        if (size > SMALL_FILE_BYTES_MAX)
          await pipeline(entry, fs.createWriteStream(target, { flags: "wx", mode: permissions }));
        else
          fs.writeFileSync(target, Buffer.concat(await Array.fromAsync(entry as AsyncIterable<Buffer>)), {
            flag: "wx",
            mode: permissions,
          });
        this.#files.add(target);
        const seconds = secondsOf(entry.header);
        if (seconds > 0) this.#times.push({ file: target, seconds });
        continue;
      }
      if (type === "symlink" && linkname) this.#links.set(target, linkname);
      else if (type !== "directory")
        throw new BadArchive(`the archive's ${name} is not a file, a folder or a symbolic link`);
      entry.resume();
    }
  }

  /** All folders exist by now, so a link cannot stand in for the parent folder of another link. */
  async finish(): Promise<string[]> {
    await this.#restoreTimes();
    for (const [link, target] of this.#links) {
      try {
        fs.symlinkSync(target, link);
      } catch (error) {
        throw new BadArchive(
          `the archive's link ${path.relative(this.#dir, link)} cannot be made: ${messageOf(error)}`,
        );
      }
    }
    return [...this.#files, ...this.#links.keys(), ...this.#folders];
  }

  /**
   * If the sender's clock is ahead, a source would look newer than everything that the job builds from it.
   * Such files are moved to just before the present, in their order.
   */
  async #restoreTimes(): Promise<void> {
    // The folder's time is by the clock that will stamp the job's files, which on NFS is the server's.
    const now = fs.statSync(this.#dir).mtimeMs / 1000;
    let previous = { seconds: Number.NaN, restored: now };
    for (const [index, { file, seconds }] of this.#times.sort((a, b) => b.seconds - a.seconds).entries()) {
      if (seconds !== previous.seconds)
        previous = { seconds, restored: seconds < previous.restored ? seconds : previous.restored - TIME_GAP_SECONDS };
      fs.utimesSync(file, now, previous.restored);
      if ((index + 1) % TIMES_PER_TURN === 0) await setImmediate();
    }
  }

  #makeFolders(parts: string[]): void {
    let folder = this.#dir;
    for (const part of parts) {
      folder = path.join(folder, part);
      if (!this.#folders.has(folder)) fs.mkdirSync(folder);
      // A single member's path can create two thousand folders.
      if (this.#folders.add(folder).size > this.#membersMax) throw new BadArchive(TOO_LARGE);
    }
  }
}
