// An agent's upload of one rank's outputs: each file under its index, in parts if it is large, and then the manifest.
import { Hono } from "hono";
import * as z from "zod";
import { wholeNumber } from "../protocol/endpoints/common.ts";
import { TICKET_PATHS } from "../protocol/endpoints.ts";
import { ApiError } from "../protocol/errors.ts";
import { sha256 } from "../protocol/fields.ts";
import { OUTPUT_FILES_MAX, OUTPUT_PART_BYTES } from "../protocol/limits.ts";
import { outputManifest } from "../protocol/outputs.ts";
import { validate } from "../protocol/validate.ts";
import { redeemTicket } from "./authenticate.ts";
import { BAD_CHECKSUM, guarded, keyOf, lengthOf } from "./bucket.ts";
import type { AppContext, AppEnv } from "./context.ts";
import { readJson } from "./serve.ts";

const uploadId = z.string().min(1);
const partNumber = wholeNumber.min(1).max(10_000);
const parts = z.array(z.object({ partNumber, etag: z.string() }));

export const outputUploadRoutes = new Hono<AppEnv>()
  .put(TICKET_PATHS.outputFile, async (c) => {
    const key = await fileKeyOf(c);
    lengthOf(c, OUTPUT_PART_BYTES);
    await guarded(c.env.FILES.put(key, c.req.raw.body, validate(z.object({ sha256 }), c.req.query())));
    return c.json({});
  })
  .post(TICKET_PATHS.outputUpload, async (c) => {
    const upload = await guarded(c.env.FILES.createMultipartUpload(await fileKeyOf(c)));
    return c.json({ uploadId: upload.uploadId });
  })
  .put(TICKET_PATHS.outputPart, async (c) => {
    const key = await fileKeyOf(c);
    const query = validate(z.object({ uploadId, partNumber, sha256 }), c.req.query());
    // R2 checks the hash of a whole object, but not of a part. One that fails here gets no etag, so it is never used.
    const { bytes, digest } = hashed(c.req.raw.body, lengthOf(c, OUTPUT_PART_BYTES));
    const part = await guarded(
      c.env.FILES.resumeMultipartUpload(key, query.uploadId).uploadPart(query.partNumber, bytes),
    );
    if (new Uint8Array(await digest).toHex() !== query.sha256) throw new ApiError("invalid_request", BAD_CHECKSUM);
    return c.json(part);
  })
  .put(TICKET_PATHS.outputUpload, async (c) => {
    const key = await fileKeyOf(c);
    lengthOf(c, OUTPUT_PART_BYTES);
    const body = validate(z.object({ uploadId, parts, sizeBytes: z.int() }), await readJson(c));
    // An earlier try may have completed it, and lost the answer.
    const stored = await guarded(c.env.FILES.head(key));
    if (stored?.size !== body.sizeBytes)
      await guarded(c.env.FILES.resumeMultipartUpload(key, body.uploadId).complete(body.parts));
    return c.json({});
  })
  .put(TICKET_PATHS.outputManifest, async (c) => {
    const path = await redeemTicket(c, "outputs");
    lengthOf(c, OUTPUT_PART_BYTES);
    const manifest = validate(outputManifest, await readJson(c));
    await guarded(c.env.FILES.put(keyOf(c, `${path}/manifest`), JSON.stringify(manifest)));
    return c.json({});
  });

async function fileKeyOf(c: AppContext): Promise<string> {
  const path = await redeemTicket(c, "outputs");
  return keyOf(c, `${path}/${validate(z.object({ index: wholeNumber.max(OUTPUT_FILES_MAX) }), c.req.query()).index}`);
}

/** Hashes a body as it passes, so that many uploads at once do not fill the Worker's memory. */
function hashed(body: ReadableStream | null, length: number): { bytes: ReadableStream; digest: Promise<ArrayBuffer> } {
  const hasher = new crypto.DigestStream("SHA-256");
  const writer = hasher.getWriter();
  const tap = new TransformStream<Uint8Array, Uint8Array>({
    transform: (chunk, next) => writer.write(chunk).then(() => next.enqueue(chunk)),
    flush: () => writer.close(),
  });
  return {
    bytes: (body ?? new Blob([]).stream()).pipeThrough(tap).pipeThrough(new FixedLengthStream(length)),
    digest: hasher.digest,
  };
}
