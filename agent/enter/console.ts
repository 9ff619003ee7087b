// An interactive job's command runs as a visit does, and starts when its client connects.

import path from "node:path";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { Entry } from "../attempts/entry.ts";
import type { Execution } from "../attempts/execution.ts";
import type { Launch } from "../process/job-script.ts";
import { VisitProcess } from "./visit-process.ts";

export function hasConsole({ order }: Entry): boolean {
  return specOf(order).interactive === true && (order.gang?.rank ?? 0) === 0;
}

export function consoleDirOf({ visitors }: Execution): string {
  return path.join(visitors.dir, "console");
}

/** What the supervisor runs: the command, or the console's script in its place. */
export async function withConsole(execution: Execution, launch: Launch): Promise<Launch> {
  if (!hasConsole(execution.entry)) return launch;
  const ofScript = await VisitProcess.prepare(consoleDirOf(execution), execution.entry.run);
  return { ...ofScript, removeContainer: launch.removeContainer };
}
