import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { isoTime } from "../../../protocol/format.ts";
import { SECRETS_PER_PERSON_MAX } from "../../../protocol/limits.ts";
import type { Actor } from "../../access/actor.ts";
import { requireLiveRank } from "../../access/lookups.ts";
import type { Parts } from "../../state/cluster.ts";

export function listSecrets({ stores }: Parts<"stores">, actor: Actor): AnswerOf<"listSecrets"> {
  return { secrets: stores.secrets.allOf(actor.name).map(({ name, updatedAt }) => ({ name, updatedAt })) };
}

export function putSecret(
  { stores, step }: Parts<"stores" | "step">,
  actor: Actor,
  { name, sealed }: { name: string; sealed: string },
): AnswerOf<"putSecret"> {
  if (!stores.secrets.get(actor.name, name) && stores.secrets.allOf(actor.name).length >= SECRETS_PER_PERSON_MAX) {
    throw new ApiError("conflict", `a person has at most ${SECRETS_PER_PERSON_MAX} secrets`);
  }
  const updatedAt = isoTime(step.nowMs);
  stores.secrets.put(actor.name, { name, sealed, updatedAt });
  return { name, updatedAt };
}

export function removeSecret(
  { stores }: Parts<"stores">,
  actor: Actor,
  { params }: InputOf<"removeSecret">,
): AnswerOf<"removeSecret"> {
  if (!stores.secrets.get(actor.name, params.name))
    throw new ApiError("not_found", `${actor.name} has no secret ${params.name}`);
  stores.secrets.delete(actor.name, params.name);
  return {};
}

export function revealSecrets(
  cluster: Parts<"stores" | "scheduling">,
  actor: Actor,
  { body: { ref } }: InputOf<"revealSecrets">,
): { name: string; sealed: string }[] {
  const job = requireLiveRank(cluster, actor, ref);
  return (job.spec.secrets ?? []).map((name) => {
    const secret = cluster.stores.secrets.get(job.owner, name);
    if (!secret) throw new ApiError("not_found", `the secret ${name} has been deleted since the job was submitted`);
    return secret;
  });
}
