// With `leaderOnly`, the ranks above 0 run no command. They only keep their place for the job's steps.

import type { Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";

/** The job's PATH may lack sleep. The number is the largest that every sleep takes. */
export const IDLE_COMMAND = ["/bin/sh", "-c", "PATH=/usr/bin:/bin:$PATH; exec sleep 2147483647"];

export function isFollower(order: Order): boolean {
  return specOf(order).leaderOnly === true && (order.gang?.rank ?? 0) > 0;
}
