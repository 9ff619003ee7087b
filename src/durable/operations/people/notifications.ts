import type { AnswerOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import type { WebhookFormat, WebhookView } from "../../../protocol/webhooks.ts";
import type { Actor } from "../../access/actor.ts";
import type { Parts } from "../../state/cluster.ts";

/** So that nobody can use the deployment to flood an address. */
const TESTS_PER_SECOND = 0.5;

interface SealedWebhook {
  sealedUrl: string;
  format: WebhookFormat;
}

export function getWebhook({ notices }: Parts<"notices">, actor: Actor): WebhookView {
  return notices.viewWebhookOf(actor.name);
}

export function putWebhook(
  { notices, step }: Parts<"notices" | "step">,
  actor: Actor,
  webhook: SealedWebhook,
): WebhookView {
  notices.setWebhook(actor.name, webhook, step.nowMs);
  return notices.viewWebhookOf(actor.name);
}

export function removeWebhook(cluster: Parts<"notices">, actor: Actor): AnswerOf<"removeWebhook"> {
  requireWebhook(cluster, actor);
  cluster.notices.forgetPerson(actor.name);
  return {};
}

/** The Worker posts the test, so that the Scheduler does not wait for it. */
export function testWebhook(
  cluster: Parts<"notices" | "rateLimiter" | "step">,
  actor: Actor,
): SealedWebhook & { person: string } {
  const { sealedUrl, format } = requireWebhook(cluster, actor);
  if (!cluster.rateLimiter.admits(`webhook of ${actor.name}`, TESTS_PER_SECOND, cluster.step.nowMs)) {
    const seconds = 1 / TESTS_PER_SECOND;
    throw new ApiError("rate_limited", `a webhook may be tested once in ${seconds} s`, seconds);
  }
  return { sealedUrl, format, person: actor.name };
}

function requireWebhook({ notices }: Parts<"notices">, { name }: Actor): SealedWebhook {
  const webhook = notices.webhookOf(name);
  if (!webhook) throw new ApiError("not_found", `${name} has no webhook; set one with "labq notify set"`);
  return webhook;
}
