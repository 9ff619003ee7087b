// A tree is a folder stored by content, as objects that are named by their SHA-256: a root, pages and packs.
// This is a stored format, described in docs/trees.md. A change needs a new TREE_FORMAT, and readers for the old one.
import * as z from "zod";
import { sha256 } from "../fields.ts";
import { KIB, MIB } from "../limits.ts";

export const TREE_FORMAT = 1;
/** A file is cut at every multiple of this. */
export const CHUNK_BYTES = 4 * MIB;
export const OBJECT_BYTES_MAX = 32 * MIB;

export const TREE_FILES_MAX = 2_000_000;
export const TREE_BYTES_MAX = 2 * MIB * MIB;
export const TREES_PER_PERSON_MAX = 10_000;
export const ROOT_BYTES_MAX = 16 * MIB;
export const PAGE_BYTES_MAX = 2 * MIB;
/** Each extent is one read of R2, and the free plan allows a request 1,000. */
export const PAGE_EXTENTS_MAX = 256;
export const RANGES_PER_READ_MAX = 256;
/** The longest first line of a root: room for 30,000 pages. */
export const HEAD_BYTES_MAX = 2048 * KIB;

const amount = z.int().min(0);

/** A root's first line. `files` counts links too. The second line lists every pack that the pages use. */
export const treeHead = z.object({
  format: z.literal(TREE_FORMAT, "is not one that this labq knows; upgrade it"),
  files: amount.max(TREE_FILES_MAX),
  bytes: amount.max(TREE_BYTES_MAX),
  pages: z.array(sha256),
});
export type TreeHead = z.infer<typeof treeHead>;
export const treePacks = z.array(sha256);

/** A page's first line. Joined in order, these parts of packs are the page's content: the bytes of its chunks. */
export const pageExtents = z.array(z.tuple([sha256, amount, amount.positive()])).max(PAGE_EXTENTS_MAX);
export type Extent = [pack: string, offset: number, length: number];

/** Each character of a path or a link's target is one byte, since a name need not be UTF-8. */
export type Chunk = [kind: "file" | "executable", path: string, fileSize: number, offset: number, sha256: string];
/** A page's second line lists these, depth first and with each folder's names in byte order. An empty file has one chunk. */
export type TreeEntry = Chunk | [kind: "folder", path: string] | [kind: "link", path: string, target: string];

export function isChunk(entry: TreeEntry): entry is Chunk {
  return entry[0] === "file" || entry[0] === "executable";
}

export function chunkLengthOf([, , fileSize, offset]: Chunk): number {
  return Math.min(CHUNK_BYTES, fileSize - offset);
}

/** A tree as the Scheduler knows it. Trees share objects only with others of the same owner. */
export const treeName = z.object({ owner: z.string(), sha256 });
export type TreeName = z.infer<typeof treeName>;

/** The routes that read a tree. They take a ticket for that one tree in place of a token. */
export const TREE_PATHS = {
  root: "/v1/tree",
  page: (index: number | ":page") => `/v1/tree/pages/${index}`,
  content: (index: number | ":page") => `/v1/tree/pages/${index}/content`,
};

export type Range = [offset: number, length: number];

/** The parts of packs that hold a range of a page's content. They fall short if the range passes its end. */
export function extentsOf(extents: Extent[], [offset, length]: Range): Extent[] {
  const found: Extent[] = [];
  let start = 0;
  for (const [pack, packOffset, extentLength] of extents) {
    const [from, to] = [Math.max(start, offset), Math.min(start + extentLength, offset + length)];
    if (from < to) found.push([pack, packOffset + from - start, to - from]);
    start += extentLength;
  }
  return found;
}
