// Makes a folder hold a tree, and downloads only the chunks that are not on this machine already.

import { CHUNK_BYTES, type Chunk, chunkLengthOf, isChunk, RANGES_PER_READ_MAX } from "../../protocol/data/tree.ts";
import { MIB } from "../../protocol/limits.ts";
import { limitHeapGrowth } from "../garbage.ts";
import { ChunkIndex } from "./chunk-index.ts";
import { Destination, type Need, readChunk } from "./destination.ts";
import { invalidTree, type Located, type TreeReader } from "./reader.ts";
import { TaskPool } from "./task-pool.ts";
import { Pauses, toBytePath } from "./walk.ts";

const READS_AT_ONCE = 4;
/** Six full packs, which the Worker can serve without the Offloader. */
const READ_BYTES_MAX = 192 * MIB;

export interface FetchOptions {
  /** See `Destination`. */
  isCache?: boolean;
  /** A local copy of another tree, from which chunks are copied. It must be one that the caller may read. */
  similar?: { reader: TreeReader; dir: string };
  signal?: AbortSignal;
  onProgress?(doneBytes: number, totalBytes: number): void;
}

type Wanted = Located & { need: Need };

/** Safe to repeat after an interruption. Once it has settled, it writes no more. Resolves with the bytes downloaded. */
export async function fetchTree(reader: TreeReader, dir: string, options: FetchOptions = {}): Promise<number> {
  const { isCache = false, similar, signal, onProgress } = options;
  limitHeapGrowth();
  const head = await reader.head();
  const findLocal = similar && (await indexLocal(similar.reader, similar.dir).catch(() => undefined));
  const destination = new Destination(dir, isCache);
  const pauses = new Pauses();
  const counts = { files: 0, bytes: 0, done: 0, downloaded: 0 };
  await using reads = new TaskPool(READS_AT_ONCE);
  const stop = signal ? AbortSignal.any([signal, reads.signal]) : reads.signal;
  const download = (page: number, wanted: Wanted[]) =>
    reads.add(() =>
      reader.readChunks(page, wanted, stop, ({ chunk, need }, bytes) => {
        destination.write(chunk, need, bytes);
        counts.downloaded += bytes.length;
        counts.done += bytes.length;
        onProgress?.(counts.done, head.bytes);
      }),
    );

  for await (const { index, entries } of reader.pages()) {
    const wanted: Wanted[] = [];
    let start = 0;
    for (const entry of entries) {
      const length = isChunk(entry) ? chunkLengthOf(entry) : 0;
      counts.bytes += length;
      if (entry[0] === "link" || (isChunk(entry) && entry[3] === 0)) counts.files++;
      if (counts.bytes > head.bytes || counts.files > head.files) throw invalidTree("it is larger than it says");
      const need = await destination.place(entry);
      if (isChunk(entry)) {
        const local = need === "nothing" ? undefined : findLocal?.(entry);
        if (local) destination.write(entry, need, local);
        if (local || need === "nothing") counts.done += length;
        else wanted.push({ chunk: entry, start, need });
      }
      start += length;
      if (!pauses.isDue) continue;
      await pauses.take();
      stop.throwIfAborted();
      onProgress?.(counts.done, head.bytes);
    }
    for (const batch of inRequests(wanted)) await download(index, batch);
  }
  await reads.finish();
  await destination.finish();
  return counts.downloaded;
}

function* inRequests(wanted: Wanted[]): Generator<Wanted[]> {
  let [first, bytes, ranges, end] = [0, 0, 0, -1];
  for (const [at, { chunk, start }] of wanted.entries()) {
    if (bytes >= READ_BYTES_MAX || (start !== end && ranges === RANGES_PER_READ_MAX)) {
      yield wanted.slice(first, at);
      [first, bytes, ranges, end] = [at, 0, 0, -1];
    }
    if (start !== end) ranges++;
    bytes += chunkLengthOf(chunk);
    end = start + chunkLengthOf(chunk);
  }
  if (first < wanted.length) yield wanted.slice(first);
}

async function indexLocal(reader: TreeReader, dir: string): Promise<(chunk: Chunk) => Buffer | undefined> {
  const index = new ChunkIndex(await reader.head());
  const [root, buffer] = [toBytePath(dir), Buffer.allocUnsafeSlow(CHUNK_BYTES)];
  const paths: string[] = [];
  for await (const { entries } of reader.pages()) {
    for (const [, path, , offset, sha256] of entries.filter(isChunk)) {
      if (paths.at(-1) !== path) paths.push(path);
      index.add(sha256, paths.length - 1, offset / CHUNK_BYTES);
    }
  }
  return (chunk) => {
    const found = index.find(chunk[4]);
    return found && readChunk(`${root}/${paths[found[0]]}`, found[1] * CHUNK_BYTES, chunk, buffer);
  };
}
