import { jobsTokenIdOf } from "../../protocol/access.ts";
import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import type { AppContext } from "../context.ts";
import { callScheduler, relayOf } from "../objects/calls.ts";
import { withRetries } from "../objects/errors.ts";
import type { Handler } from "../serve.ts";
import { signGrant } from "./signing.ts";

export async function issueToken(
  c: AppContext,
  body: InputOf<"createToken">["body"],
): Promise<AnswerOf<"createToken">> {
  const created = await callScheduler(c, "createToken", { body });
  return { ...created, token: await signGrant(c.env, { cluster: c.var.cluster, use: "token", sub: created.id }) };
}

export const createToken: Handler<"createToken"> = async (c, { body }) => c.json(await issueToken(c, body), 201);

export const revokeToken: Handler<"revokeToken"> = async (c, input) => {
  const answer = await callScheduler(c, "revokeToken", input);
  await withRetries(() => relayOf(c).revoke([input.params.id]), true);
  return c.json(answer);
};

export const removeUser: Handler<"removeUser"> = async (c, input) => {
  const answer = await callScheduler(c, "removeUser", input);
  await withRetries(() => relayOf(c).revoke([...answer.revokedTokens, jobsTokenIdOf(input.params.name)]), true);
  return c.json(answer);
};
