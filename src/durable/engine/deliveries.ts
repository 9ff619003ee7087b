import type { Host } from "../host.ts";
import type { Cluster } from "../state/cluster.ts";
import type { Delivery } from "../state/notices.ts";

type RunStep = <T>(work: (cluster: Cluster) => T) => T;

/** Outside any step, so that a slow webhook delays nothing. If the object restarts meanwhile, the notice is resent. */
export async function deliver(host: Host, runStep: RunStep, delivery: Delivery): Promise<void> {
  const failure = await host.post(delivery.url, { text: delivery.text });
  runStep((cluster) => cluster.notices.recordDelivery(delivery, failure, cluster.step.nowMs));
}
