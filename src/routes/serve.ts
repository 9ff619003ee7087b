import type { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { type Endpoint, type EndpointName, endpoints, type InputOf, splitRoute } from "../protocol/endpoints.ts";
import { ApiError } from "../protocol/errors.ts";
import { BATCH_BYTES_MAX, REQUEST_BYTES_MAX } from "../protocol/limits.ts";
import { validate } from "../protocol/validate.ts";
import type { AppContext, AppEnv } from "./context.ts";
import { hasLargeBody, offloadIf } from "./objects/offload.ts";

export type Handler<Name extends EndpointName> = (c: AppContext, input: InputOf<Name>) => Promise<Response>;

/** Even a small request to these can take more CPU time than the Worker has. */
const COSTLY: EndpointName[] = [
  "submitJobs",
  "listOutputs",
  "listInput",
  "readHistory",
  "readMetrics",
  "getUsage",
  "finishPush",
  "keepPayload",
  "gatherOutputs",
  "finishRestore",
];

/** Mounts an endpoint behind its size limit and its schemas. */
export function serve<Name extends EndpointName>(app: Hono<AppEnv>, name: Name, handle: Handler<Name>): void {
  const endpoint: Endpoint = endpoints[name];
  const { method, path } = splitRoute(endpoint);
  const maxSize = name === "submitJobs" ? BATCH_BYTES_MAX : (endpoint.bodyBytesMax ?? REQUEST_BYTES_MAX);
  const onError = () => {
    throw new ApiError("too_large", `the request's body may have at most ${maxSize} bytes`);
  };
  const limitBody = bodyLimit({ maxSize, onError });
  const answer = async (c: AppContext) => {
    // The handler of an upload checks its length, and streams it.
    if (!endpoint.takesBytes) await limitBody(c, async () => {});
    const { kind, sessionEndsAtMs } = c.var.caller;
    if (endpoint.needsDeploymentToken && (kind !== "root" || sessionEndsAtMs !== undefined))
      throw new ApiError("forbidden", "this needs the deployment's own LABQ_ADMIN_TOKEN");
    const { params, query, body } = endpoint;
    const given = Object.entries(c.req.query()).filter(([key, value]) => value !== "" && key !== "ticket");
    const input = {
      params: params && validate(params, c.req.param()),
      query: query && validate(query, Object.fromEntries(given)),
      body: body && validate(body, await readJson(c)),
    };
    return handle(c, input as InputOf<Name>);
  };
  app.on(method, path.replace(/\{(\w+)\}/g, ":$1"), (c) => {
    if (Number(c.req.header("content-length")) > maxSize && !endpoint.takesBytes) onError();
    return offloadIf(COSTLY.includes(name) || (endpoint.body !== undefined && hasLargeBody(c)), c, () => answer(c));
  });
}

/** Ignores the Content-Type, since `curl -d` labels JSON as a form. */
export async function readJson(c: AppContext): Promise<unknown> {
  const bytes = await c.req.arrayBuffer();
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false }).decode(bytes);
    return text.trim() === "" ? {} : JSON.parse(text);
  } catch (error) {
    throw new ApiError("invalid_request", `the body is not JSON in UTF-8: ${(error as Error).message}`);
  }
}
