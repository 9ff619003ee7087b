import * as z from "zod";
import { sha256 } from "../fields.ts";
import { attemptRef } from "../frames.ts";
import { BUNDLE_REQUEST_BYTES_MAX, bundle } from "../slurm/bundle.ts";
import { type Endpoint, SUBMITTERS } from "./common.ts";

export const bundleEndpoints = {
  createBundle: {
    route: "POST /v1/slurm/bundles",
    summary: "Seal an environment and a script, for `slurm.bundle`. Only a worker that runs the job can read them",
    roles: SUBMITTERS,
    body: bundle,
    bodyBytesMax: BUNDLE_REQUEST_BYTES_MAX,
    answer: z.object({ id: sha256 }),
  },
  revealBundle: {
    route: "POST /v1/agent/bundle",
    summary: "Get the bundle and the credential of a Slurm job that this worker is about to run",
    roles: ["worker"],
    body: z.object({ ref: attemptRef, hasBundle: z.boolean().optional().describe("Send only the credential") }),
    answer: z.object({ credential: z.string(), bundle: bundle.optional() }),
  },
} as const satisfies Record<string, Endpoint>;
