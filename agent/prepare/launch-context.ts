// What preparation leaves behind: all that it takes to start a process as a part of the attempt.

import path from "node:path";
import { readRecord, writeRecord } from "../../src/node/files.ts";
import { type Account, findAccount } from "../machine/account.ts";
import type { Container } from "./container.ts";

const CONTEXT_FILE = "launch.json";

export interface LaunchContext {
  /** Absent when the job runs as the agent's own user. */
  account?: Account;
  workDir: string;
  /** The job's whole environment, secrets included. In a container, what is added to the image's own. */
  env: Record<string, string>;
  /** In octal. The agent's unless given. */
  umask?: string;
  container?: Container;
  cgroup: string | null;
  /** A service's LABQ_PORT. */
  port?: number;
}

export function saveLaunchContext(attemptDir: string, context: LaunchContext): void {
  writeRecord(path.join(attemptDir, CONTEXT_FILE), context);
}

/** Undefined until preparation has ended, and for an attempt that 0.1.0 started. */
export function readLaunchContext(attemptDir: string): LaunchContext | undefined {
  return readRecord<LaunchContext>(path.join(attemptDir, CONTEXT_FILE));
}

export function readPort(attemptDir: string): number | undefined {
  const context = readLaunchContext(attemptDir);
  return context ? context.port : readFromFirstRelease(attemptDir, "port");
}

/** The user that the job runs as, if that is not the agent's. */
export function readUid(attemptDir: string): number | undefined {
  const context = readLaunchContext(attemptDir);
  return context ? context.account?.uid : readFromFirstRelease(attemptDir, "uid");
}

export async function readAccount(attemptDir: string): Promise<Account | undefined> {
  const uid = readUid(attemptDir);
  return uid === undefined ? undefined : (readLaunchContext(attemptDir)?.account ?? findAccount(`${uid}`));
}

/** 0.1.0 kept each of these in a file of its own. */
function readFromFirstRelease(attemptDir: string, name: "port" | "uid"): number | undefined {
  return readRecord<number>(path.join(attemptDir, `${name}.json`));
}
