import type { Hono } from "hono";
import { endpoints } from "../protocol/endpoints.ts";
import { agentFrame } from "../protocol/frames.ts";
import { jobSpec, parseJobSpec } from "../protocol/job-spec.ts";
import { precompile } from "../protocol/validate.ts";
import { grant } from "./access/signing.ts";
import type { AppEnv } from "./context.ts";

/**
 * Hono builds its router on first use, zod its parsers, and V8 compiles both. That would take most of the first
 * request's 10 ms of CPU, so it is done while the Worker starts, which has an allowance of its own.
 * The objects run this module too, so the Scheduler gets the compiled parser of frames.
 */
export function warmUp(app: Hono<AppEnv>): void {
  for (const schema of [jobSpec, agentFrame]) precompile(schema);
  app.router.match("GET", "/healthz");
  grant.parse({ cluster: "default", use: "token", sub: "id", exp: 0 });
  endpoints.listJobs.query.parse({ state: "queued", limit: "1" });
  parseJobSpec({ command: ["true"], key: "key", queue: "queue", gpus: 1, env: { NAME: "value" }, outputs: ["out"] });
}
