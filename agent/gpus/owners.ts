// Finds the job or the Unix user that a process on a GPU belongs to.

import { isRunning, readProc, statOf } from "../../src/node/processes.ts";
import { runSystemTool } from "../../src/node/system-tool.ts";
import { runOf } from "../process/visitors.ts";
import type { GpuJob } from "./gpu-job.ts";

const ANCESTORS_MAX = 64;
const PATIENCE_MS = 2000;

/** The job that started the process, going by its cgroup, its ancestors, its session or its environment. */
export async function findJob(pid: number, jobs: GpuJob[]): Promise<GpuJob | undefined> {
  if (jobs.length === 0) return undefined;
  const cgroup = readProc(pid, "cgroup") ?? "";
  const enclosing = jobs.find(({ execution }) => cgroup.includes(`labq-${execution.entry.run}`));
  if (enclosing) return enclosing;
  const byMain = new Map(jobs.map((job) => [job.execution.main(), job]));
  for (let stat = statOf(pid), depth = 0; stat && depth < ANCESTORS_MAX; stat = statOf(stat.parentPid), depth++) {
    const job = byMain.get(stat.identity) ?? byMain.get(statOf(stat.sessionId)?.identity ?? "");
    if (job) return job;
  }
  const run = runOf((await readMarker(pid)) ?? "");
  return jobs.find(({ execution }) => execution.entry.run === run);
}

/** By PID:START. */
const markers = new Map<string, Promise<string | undefined>>();

/**
 * The process's LABQ_RUN. Reading an environment takes the process's memory lock, which it may hold while it is stuck
 * in a dead mount. So another program reads it, and only once unless that program had to be killed.
 */
function readMarker(pid: number): Promise<string | undefined> {
  const identity = statOf(pid)?.identity ?? "";
  const known = markers.get(identity);
  if (known) return known;
  for (const each of markers.keys()) if (!isRunning(each)) markers.delete(each);
  const reading = runSystemTool(["cat", `/proc/${pid}/environ`], PATIENCE_MS).then(
    (environment) => /(?:^|\0)LABQ_RUN=([^\0]*)/.exec(environment)?.[1],
    ({ killed }: { killed?: boolean }) => void (killed && markers.delete(identity)),
  );
  markers.set(identity, reading);
  return reading;
}

const userNames = new Map<string, string>();

/** Undefined for a process that has ended, or that is in another container. */
export async function findUser(pid: number): Promise<string | undefined> {
  const uid = /^Uid:\s+(\d+)/m.exec(readProc(pid, "status") ?? "")?.[1];
  if (uid === undefined) return undefined;
  // `id` also knows the accounts that come from LDAP.
  const lookUp = () =>
    runSystemTool(["id", "-nu", uid], PATIENCE_MS).then(
      (stdout) => stdout.trim().slice(0, 64),
      () => `uid ${uid}`,
    );
  const name = userNames.get(uid) ?? (await lookUp());
  userNames.set(uid, name);
  return name;
}
