// Charges a request's reads to its token's rate, and its writes to its person's part of the day's budget.

import { type Endpoint, type EndpointName, endpoints } from "../../protocol/endpoints.ts";
import type { Parts } from "../state/cluster.ts";
import { requireRowsForChange } from "../state/spending.ts";
import type { Actor } from "./actor.ts";

/** These write nothing, or only what is charged by the job or by the chore. Any other change is measured. */
const UNMEASURED: EndpointName[] = [
  ...(["createSignInCode", "createBrowserTicket", "submitJob", "submitJobs", "retryJob", "cancelJob"] as const),
  ...(["rerunJob", "retryJobSet", "cancelJobSet"] as const),
  // Signing out writes a row, but no budget may refuse it. The limit on signing in bounds it.
  "endSession",
];
/** A socket opens with a GET, and these may add to a job's history. They check the budget only when they do. */
const SOCKETS_THAT_WRITE: EndpointName[] = ["enterJob", "forwardJob"];

export function runCharged<Output>(
  cluster: Parts<"host" | "stores" | "rateLimiter" | "readingMeter" | "step">,
  actor: Actor,
  name: EndpointName,
  operate: () => Output,
): Output {
  const { host, stores, rateLimiter, readingMeter, step } = cluster;
  const { route, roles }: Endpoint = endpoints[name];
  const isPersons = roles.includes("user") && (!route.startsWith("GET") || SOCKETS_THAT_WRITE.includes(name));
  const isMeasured = isPersons && !UNMEASURED.includes(name);
  if (isMeasured && !SOCKETS_THAT_WRITE.includes(name)) requireRowsForChange(cluster, actor);
  const rowsBefore = host.rowsWritten();
  let output: Output | undefined;
  readingMeter.reset();
  try {
    output = operate();
    return output;
  } finally {
    if (isMeasured) stores.meter.charge(actor.name, host.rowsWritten() - rowsBefore, step.nowMs);
    const rate = stores.settings.value.maxRequestsPerSecond;
    if (rate !== null) rateLimiter.charge(actor.id, readingMeter.requestsFor(output), rate);
  }
}
