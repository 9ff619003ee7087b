import pMap, { pMapSkip } from "p-map";
import { GATHERED_FILE_BYTES_MAX } from "../../protocol/endpoints/functions.ts";
import { KIB } from "../../protocol/limits.ts";
import type { OutputManifest } from "../../protocol/outputs.ts";
import { callScheduler } from "../objects/calls.ts";
import type { Handler } from "../serve.ts";
import { guarded, keyOf } from "./bucket.ts";
import { requireWhole, storeObject } from "./trees.ts";

/** A manifest can have megabytes, and a request may name hundreds. */
const GATHERED_MANIFEST_BYTES_MAX = 64 * KIB;
/** Cloudflare lets a request wait for six answers at once. */
const READS_AT_ONCE = 6;

export const getPayloadObject: Handler<"getPayloadObject"> = async (c, input) => {
  const { path } = await callScheduler(c, "getPayloadObject", input);
  return c.json({ isStored: (await guarded(c.env.FILES.head(keyOf(c, path)))) !== null });
};

export const putPayloadObject: Handler<"putPayloadObject"> = async (c, input) => {
  await storeObject(c, input.params.sha256, (bytes) => callScheduler(c, "putPayloadObject", { ...input, bytes }));
  return c.json({});
};

export const keepPayload: Handler<"keepPayload"> = async (c, input) => {
  const { check } = await callScheduler(c, "keepPayload", input, true);
  if (check) {
    await requireWhole(c, check.folder, input.body.tree);
    await callScheduler(c, "keepPayload", { ...input, passed: check }, true);
  }
  return c.json({});
};

export const gatherOutputs: Handler<"gatherOutputs"> = async (c, input) => {
  const open = async (path: string, bytesMax: number) => {
    const object = await guarded(c.env.FILES.get(keyOf(c, path)));
    if (object && object.size <= bytesMax) return object;
    await object?.body.cancel();
    return undefined;
  };
  const read = async ({ jobId, folder }: { jobId: number; folder: string }) => {
    const manifest = await (await open(`${folder}/manifest`, GATHERED_MANIFEST_BYTES_MAX))?.json<OutputManifest>();
    const file = manifest?.files.find(({ path }) => path === input.body.path);
    const object = file && (await open(`${folder}/${file.index}`, GATHERED_FILE_BYTES_MAX));
    return object ? { jobId, content: (await object.bytes()).toBase64() } : pMapSkip;
  };
  const places = await callScheduler(c, "gatherOutputs", input, true);
  return c.json({ files: await pMap(places, read, { concurrency: READS_AT_ONCE }) });
};
