// A tree's objects on their way to and from R2. A reader never names a pack: it asks for a page's content, so that it
// gets that tree's bytes alone, whatever else the packs hold.

import { Hono } from "hono";
import * as z from "zod";
import * as tree from "../../protocol/data/tree.ts";
import { wholeNumber } from "../../protocol/endpoints/common.ts";
import { ApiError } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { validate } from "../../protocol/validate.ts";
import { redeemTicket } from "../access/authenticate.ts";
import type { AppContext, AppEnv } from "../context.ts";
import { offloadIf } from "../objects/offload.ts";
import { guarded, INERT_BYTES, keyOf, lengthOf, serveObject } from "./bucket.ts";

/** Past any of these, a read could take more CPU time than the Worker has. */
const IN_WORKER_MAX = { rootBytes: 16 * KIB, ranges: 8, extents: 8 };
/** Cloudflare lets a request wait for six answers at once. */
const READS_AHEAD = 5;

const ranges = z
  .string()
  .regex(/^\d{1,15}-\d{1,15}(,\d{1,15}-\d{1,15})*$/, "must be like 0-99,200-299")
  .transform((text) => text.split(",").map((range) => range.split("-").map(Number) as [number, number]))
  .refine((all) => all.length <= tree.RANGES_PER_READ_MAX, `must have at most ${tree.RANGES_PER_READ_MAX} ranges`)
  .refine((all) => all.every(([first, last], at) => first <= last && first > (all[at - 1]?.[1] ?? -1)), "must ascend")
  .transform((all) => all.map(([first, last]): tree.Range => [first, last - first + 1]));

export const treeRoutes = new Hono<AppEnv>()
  .get(tree.TREE_PATHS.root, async (c) => serveObject(c, await redeemTicket(c, "tree")))
  .get(tree.TREE_PATHS.page(":page"), (c) => withPage(c, false, (folder, page) => serveObject(c, folder + page)))
  .get(tree.TREE_PATHS.content(":page"), (c) => {
    const isCostly = (c.req.query("ranges") ?? "").split(",").length > IN_WORKER_MAX.ranges;
    return withPage(c, isCostly, async (folder, page) => {
      const wanted = validate(z.object({ ranges }), c.req.query()).ranges;
      const all = validate(tree.pageExtents, await readFirstLine(await requireObject(c, folder + page)), "the page");
      const extents = wanted.flatMap((range) => tree.extentsOf(all, range));
      const length = extents.reduce((sum, [, , bytes]) => sum + bytes, 0);
      if (length !== wanted.reduce((sum, [, bytes]) => sum + bytes, 0))
        throw new ApiError("invalid_request", "ranges: must lie within the page's content");
      return offloadIf(extents.length > IN_WORKER_MAX.extents, c, () => serveExtents(c, folder, extents, length));
    });
  });

async function withPage(
  c: AppContext,
  isCostly: boolean,
  work: (folder: string, page: string) => Promise<Response>,
): Promise<Response> {
  const path = await redeemTicket(c, "tree");
  const index = validate(z.object({ page: wholeNumber }), c.req.param()).page;
  const root = await requireObject(c, path);
  const isOffloaded = (isCostly || root.size > IN_WORKER_MAX.rootBytes) && !c.env.isOffloader;
  if (isOffloaded) await root.body.cancel();
  return offloadIf(isOffloaded, c, async () => {
    // The root was validated when its tree was kept.
    const page = ((await readFirstLine(root)) as tree.TreeHead).pages[index];
    if (page === undefined) throw new ApiError("not_found", `the tree has no page ${index}`);
    return work(path.slice(0, path.lastIndexOf("/") + 1), page);
  });
}

async function serveExtents(c: AppContext, folder: string, extents: tree.Extent[], length: number): Promise<Response> {
  const open = ([pack, offset, length]: tree.Extent) => {
    const opening = requireObject(c, folder + pack, { offset, length });
    // The reader may stop before it awaits this, which must not then be an unhandled rejection.
    opening.catch(() => {});
    return opening;
  };
  const opened = extents.slice(0, READS_AHEAD).map(open);
  await opened[0];
  const { readable, writable } = new FixedLengthStream(length);
  const pump = async () => {
    for (let next = READS_AHEAD, object = await opened.shift(); object; object = await opened.shift()) {
      opened.push(...extents.slice(next, ++next).map(open));
      await object.body.pipeTo(writable, { preventClose: true });
    }
    await writable.close();
  };
  pump().catch((error: unknown) => writable.abort(error).catch(() => {}));
  return new Response(readable, { headers: INERT_BYTES });
}

async function requireObject(c: AppContext, path: string, range?: R2Range): Promise<R2ObjectBody> {
  const object = await guarded(c.env.FILES.get(keyOf(c, path), { range }));
  if (!object) throw new ApiError("not_found", "the data has been removed");
  return object;
}

/** Reads no further than it must. */
async function readFirstLine({ body }: R2ObjectBody): Promise<unknown> {
  const decoder = new TextDecoder();
  let line = "";
  for await (const bytes of body as ReadableStream<Uint8Array>) {
    const end = bytes.indexOf(10);
    line += decoder.decode(end < 0 ? bytes : bytes.subarray(0, end));
    if (end >= 0 || line.length > tree.HEAD_BYTES_MAX) break;
  }
  return parseLine(line);
}

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new ApiError("invalid_request", "the tree has a root or a page that is not lines of JSON");
  }
}

/** Stores the request's body if it has this hash. `charge` counts its bytes against their owner, and says where they go. */
export async function storeObject(
  c: AppContext,
  sha256: string,
  charge: (bytes: number) => Promise<{ path: string; tag: string }>,
): Promise<void> {
  const bytes = lengthOf(c, tree.OBJECT_BYTES_MAX);
  const { path, tag } = await charge(bytes);
  try {
    await guarded(c.env.FILES.put(keyOf(c, path), c.req.raw.body, { sha256, customMetadata: { tag } }));
  } catch (error) {
    await charge(-bytes).catch(() => {});
    throw error;
  }
}

/** Checks that a root is valid and that all the objects which it names are stored. Too costly for the Worker. */
export async function requireWhole(c: AppContext, folder: string, root: string): Promise<tree.TreeHead> {
  const incomplete = (sha256: string) => new ApiError("conflict", `the object ${sha256} is not stored; push again`);
  const object = await guarded(c.env.FILES.get(keyOf(c, folder + root)));
  if (!object) throw incomplete(root);
  const [first = "", second = ""] = object.size > tree.ROOT_BYTES_MAX ? [] : (await object.text()).split("\n", 2);
  if (object.size > tree.ROOT_BYTES_MAX || first.length > tree.HEAD_BYTES_MAX)
    throw new ApiError("too_large", "the tree has too many pages or packs");
  const head = validate(tree.treeHead, parseLine(first), "the root");
  const missing = new Set([...head.pages, ...validate(tree.treePacks, parseLine(second), "the root's packs")]);
  const prefix = keyOf(c, folder);
  for (let cursor: string | undefined, isOver = false; missing.size > 0 && !isOver; ) {
    const page = await guarded(c.env.FILES.list({ prefix, cursor }));
    for (const { key } of page.objects) missing.delete(key.slice(prefix.length));
    [cursor, isOver] = page.truncated ? [page.cursor, false] : [undefined, true];
  }
  for (const sha256 of missing) throw incomplete(sha256);
  return head;
}
