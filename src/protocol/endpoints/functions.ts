// What a function's call needs besides a job: somewhere for its arguments, and a quick way to many small results.
import * as z from "zod";
import { jobId, sha256 } from "../fields.ts";
import { KIB } from "../limits.ts";
import { outputPath } from "../outputs.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, nothing, SUBMITTERS } from "./common.ts";

/** Each job takes two reads of R2, and the free plan allows a request 1,000. */
const GATHERED_JOBS_MAX = 250;
export const GATHERED_FILE_BYTES_MAX = 32 * KIB;

const name = z.string().regex(/^[\w-]{1,64}$/, "must be up to 64 letters, digits, _ and -");
const onPayload = { roles: SUBMITTERS, params: z.object({ name }), answer: nothing };
const onObject = { roles: SUBMITTERS, params: z.object({ name, sha256 }) };

export const functionEndpoints = {
  beginPayload: {
    ...onPayload,
    route: "POST /v1/payloads/{name}/push",
    summary: "Begin to store a tree that is no dataset, under a name that the caller makes up. It lapses in a day",
    body: closedObject({ bytes: z.int().min(0).describe("About how much will be uploaded") }),
  },
  getPayloadObject: {
    ...onObject,
    route: "GET /v1/payloads/{name}/objects/{sha256}",
    summary: "Whether an object need not be uploaded",
    answer: z.object({ isStored: z.boolean() }),
  },
  putPayloadObject: {
    ...onObject,
    route: "PUT /v1/payloads/{name}/objects/{sha256}",
    summary: "Upload a pack, a page or a root under its hash",
    takesBytes: true,
    answer: nothing,
  },
  keepPayload: {
    ...onPayload,
    route: "PUT /v1/payloads/{name}",
    summary: "Keep a tree, so that the caller's jobs can have the input tree:SHA256; 409 if an object is missing",
    body: closedObject({ tree: sha256 }),
  },
  releasePayload: {
    ...onPayload,
    route: "DELETE /v1/payloads/{name}",
    summary: "Let a payload go. Its tree stays until the jobs that have it as an input have ended",
  },
  gatherOutputs: {
    route: "POST /v1/outputs/gather",
    summary: "Read one small output of each of the caller's own ended jobs. What is left out must be read by itself",
    roles: SUBMITTERS,
    body: closedObject({ jobs: z.array(jobId).max(GATHERED_JOBS_MAX), path: outputPath }),
    answer: z.object({ files: z.array(z.object({ jobId, content: z.string().describe("In base64") })) }),
  },
} as const satisfies Record<string, Endpoint>;
