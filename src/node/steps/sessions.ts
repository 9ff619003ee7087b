// Each task leads a session, by which all that it has started is found.

import fs from "node:fs";
import { statOf } from "../processes.ts";

/** Returns whether anything was there. */
export function trySignal(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

/** Targets for `kill`. Without /proc they are the leaders' process groups. */
export function membersOf(leaders: Set<number>): number[] {
  if (leaders.size === 0) return [];
  if (process.platform !== "linux") return [...leaders].flatMap((pid) => (trySignal(-pid, 0) ? -pid : []));
  const pids = fs.readdirSync("/proc").map(Number).filter(Boolean);
  return pids.filter((pid) => leaders.has(statOf(pid)?.sessionId ?? 0));
}
