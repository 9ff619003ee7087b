// Calls to the Durable Objects. Each call takes a new stub, since a stub that has thrown cannot be used again.

import type { Encoded } from "../../durable/objects/answers.ts";
import type { RelayEnd } from "../../durable/objects/relay.ts";
import type { SocketCall } from "../../durable/objects/scheduler.ts";
import type { InputFor, OperationName, OutputOf } from "../../durable/operations/index.ts";
import { type Endpoint, endpoints } from "../../protocol/endpoints.ts";
import { ApiError, type Outcome, unwrap } from "../../protocol/errors.ts";
import { RELAYED_PER_TOKEN_MAX } from "../../protocol/limits.ts";
import type { AppContext } from "../context.ts";
import { withRetries } from "./errors.ts";

const UPGRADE = { headers: { upgrade: "websocket" } };
const RATE_WAITS_MAX = 10;

function schedulerOf(c: AppContext) {
  return c.env.SCHEDULER.getByName(c.var.cluster);
}

export function relayOf(c: AppContext) {
  return c.env.RELAY.getByName(c.var.cluster);
}

export async function callScheduler<Name extends OperationName>(
  c: AppContext,
  name: Name,
  input: InputFor<Name>,
  isIdempotent = endpoints[name].route.startsWith("GET"),
): Promise<OutputOf<Name>> {
  // The stub's type loses the method's type parameter.
  const call = () => schedulerOf(c).call(name, c.var.caller, input as never) as Promise<Outcome<OutputOf<Name>>>;
  return unwrap(await withRetries(call, isIdempotent));
}

/** For a later part of a request. It waits out the caller's rate limit, since a refusal would waste the earlier parts. */
export async function withinRate<T>(call: () => Promise<T>): Promise<T> {
  for (let waits = 0; ; waits++) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof ApiError) || error.code !== "rate_limited" || waits === RATE_WAITS_MAX) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

/** Answers the request with the operation's value, which the Scheduler encodes and the Worker does not read. */
export async function passThrough<Name extends OperationName>(
  c: AppContext,
  name: Name,
  input: InputFor<Name>,
): Promise<Response> {
  const { route, textType }: Endpoint = endpoints[name];
  const { caller } = c.var;
  const call = () =>
    (name === "listGpus"
      ? schedulerOf(c).listGpus(caller, "encoded")
      : schedulerOf(c).call(name, caller, input as never, "encoded")) as Promise<Outcome<unknown> | Encoded>;
  const answer = await withRetries(call, route.startsWith("GET"));
  const headers = { "content-type": textType ?? "application/json" };
  if ("body" in answer) return new Response(answer.body, { headers });
  // A 0.1.0 Scheduler, which runs on for minutes after a deploy, answers with the value itself.
  const value = unwrap(answer);
  return new Response(textType ? `${value}` : JSON.stringify(value), { headers });
}

export function isUpgrade(c: AppContext): boolean {
  return c.req.header("upgrade")?.toLowerCase() === "websocket";
}

export function requireUpgrade(c: AppContext): void {
  if (!isUpgrade(c)) throw new ApiError("invalid_request", "this route is a WebSocket; send an Upgrade header");
}

export async function openSchedulerSocket<Name extends SocketCall["name"]>(
  c: AppContext,
  name: Name,
  input: InputFor<Name>,
): Promise<Response> {
  requireUpgrade(c);
  const query = new URLSearchParams({ call: JSON.stringify({ name, caller: c.var.caller, input }) });
  const response = await withRetries(() => schedulerOf(c).fetch(`https://scheduler/?${query}`, UPGRADE), true);
  return response.webSocket ? response : unwrap(await response.json<Outcome<never>>());
}

export async function openRelaySocket(c: AppContext, end: RelayEnd): Promise<Response & { webSocket: WebSocket }> {
  const query = new URLSearchParams({ end: JSON.stringify(end) });
  const response = await withRetries(() => relayOf(c).fetch(`https://relay/?${query}`, UPGRADE), true);
  if (response.status === 429)
    throw new ApiError(
      "limit_reached",
      `this token already has ${RELAYED_PER_TOKEN_MAX} connections to jobs; close some`,
    );
  if (!response.webSocket) throw new ApiError("conflict", "the ticket is in use");
  return response as Response & { webSocket: WebSocket };
}
