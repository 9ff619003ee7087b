// A person's URL is sealed here, so the Scheduler's database never holds it in the clear.
import type { AnswerOf } from "../protocol/endpoints.ts";
import { detectFormat, type Notice } from "../protocol/webhooks.ts";
import { sealText, unsealText, WEBHOOK_KEY } from "../workerd/sealing.ts";
import { OTHER_SIGNING_KEY, post, requestFor } from "../workerd/webhook-requests.ts";
import { keyringOf } from "./access/keyring.ts";
import { callScheduler } from "./objects/calls.ts";
import type { Handler } from "./serve.ts";

export const putWebhook: Handler<"putWebhook"> = async (c, { body: { url, format = detectFormat(url) } }) => {
  const sealedUrl = await sealText(keyringOf(c), WEBHOOK_KEY, url);
  return c.json(await callScheduler(c, "putWebhook", { sealedUrl, format }, true));
};

export const testWebhook: Handler<"testWebhook"> = async (c) => {
  const { sealedUrl, format, person } = await callScheduler(c, "testWebhook", {}, true);
  const url = await unsealText(keyringOf(c), WEBHOOK_KEY, sealedUrl);
  const notice: Notice = { kind: "test", text: `A test from labq: notifications for ${person} arrive here.` };
  const message = { notices: [notice], omitted: 0, omittedFailures: 0 };
  const failure = url === null ? OTHER_SIGNING_KEY : await post(requestFor(url, format, message));
  return c.json({ isAccepted: !failure, failure: failure?.message } satisfies AnswerOf<"testWebhook">);
};
