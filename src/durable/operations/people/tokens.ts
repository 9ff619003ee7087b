import type { TokenView } from "../../../protocol/access.ts";
import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { isoTime } from "../../../protocol/format.ts";
import { type Actor, revoke } from "../../access/actor.ts";
import { requireFreeName, requireRoleFitsName } from "../../access/names.ts";
import type { Admission } from "../../host.ts";
import type { Parts } from "../../state/cluster.ts";

export function getCaller(_: unknown, { name, role }: Actor): AnswerOf<"getCaller"> {
  return { name, role: role === "worker" ? "agent" : role };
}

export function testSocket(_: unknown, actor: Actor): Admission {
  return { tags: [], greetings: [JSON.stringify(getCaller(_, actor))], isPartial: true };
}

/** Only the id is stored. The Worker signs it into the token. */
export function createToken(
  { host, stores, step }: Parts<"host" | "stores" | "step">,
  _: Actor,
  { body }: InputOf<"createToken">,
): TokenView {
  const { name, role, expiresInSeconds } = body;
  const expiresAt = expiresInSeconds === undefined ? null : isoTime(step.nowMs + expiresInSeconds * 1000);
  const token = { id: host.randomId(), name, role, createdAt: isoTime(step.nowMs), expiresAt };
  requireRoleFitsName({ stores }, name, role);
  if (role !== "agent" && !stores.people.get(name)) {
    requireFreeName({ stores }, name);
    stores.people.put(name, { name, unixUser: null });
  }
  stores.tokens.put(token.id, token);
  return token;
}

export function listTokens({ stores }: Parts<"stores">): AnswerOf<"listTokens"> {
  return { tokens: stores.tokens.all().sort((a, b) => a.createdAt.localeCompare(b.createdAt)) };
}

export function revokeToken(
  cluster: Parts<"stores" | "step">,
  _: Actor,
  { params }: InputOf<"revokeToken">,
): AnswerOf<"revokeToken"> {
  if (!cluster.stores.tokens.get(params.id)) throw new ApiError("not_found", `there is no token ${params.id}`);
  revoke(cluster, params.id);
  return {};
}
