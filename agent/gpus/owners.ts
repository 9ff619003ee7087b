// Finds the job or the Unix user that a process on a GPU belongs to.
import { readProc, statOf } from "../../src/node/processes.ts";
import { runSystemTool } from "../../src/node/system-tool.ts";
import type { GpuJob } from "./gpu-job.ts";

const ANCESTORS_MAX = 64;
const PATIENCE_MS = 2000;

/** The job that started the process, going by its cgroup, its environment, its ancestors or its session. */
export function findJob(pid: number, jobs: GpuJob[]): GpuJob | undefined {
  const marks = `${readProc(pid, "cgroup")} ${readProc(pid, "environ")}`;
  const marked = jobs.find(
    ({ execution: { entry } }) => marks.includes(`labq-${entry.run}`) || marks.includes(`LABQ_RUN=${entry.run}`),
  );
  if (marked) return marked;
  const byMain = new Map(jobs.map((job) => [job.execution.main(), job]));
  for (let stat = statOf(pid), depth = 0; stat && depth < ANCESTORS_MAX; stat = statOf(stat.parentPid), depth++) {
    const job = byMain.get(stat.identity) ?? byMain.get(statOf(stat.sessionId)?.identity ?? "");
    if (job) return job;
  }
  return undefined;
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
