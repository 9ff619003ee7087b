import * as z from "zod";
import { closedObject } from "../validate.ts";
import { webhookFormat, webhookUrl, webhookView } from "../webhooks.ts";
import { type Endpoint, nothing, SUBMITTERS } from "./common.ts";

export const notificationEndpoints = {
  getWebhook: {
    route: "GET /v1/me/webhook",
    summary: "Whether the caller has a webhook, and how its deliveries have gone",
    roles: SUBMITTERS,
    answer: webhookView,
  },
  putWebhook: {
    route: "PUT /v1/me/webhook",
    summary: "Store the URL to which the caller's notifications go. It is never read back",
    roles: SUBMITTERS,
    body: closedObject({
      url: webhookUrl,
      format: webhookFormat.optional().describe("Told from the URL unless given"),
    }),
    answer: webhookView,
  },
  removeWebhook: {
    route: "DELETE /v1/me/webhook",
    summary: "Delete the caller's webhook, and the notices that wait for it",
    roles: SUBMITTERS,
    answer: nothing,
  },
  testWebhook: {
    route: "POST /v1/me/webhook/test",
    summary: "Post a message to the caller's webhook now, once",
    roles: SUBMITTERS,
    answer: z.object({ isAccepted: z.boolean(), failure: z.string().optional().describe("Why it was not") }),
  },
} as const satisfies Record<string, Endpoint>;
