// How people name jobs and job sets on the command line.

import type { Client } from "../../src/client/client.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { formatList } from "../../src/protocol/format.ts";
import type { JobView } from "../../src/protocol/job.ts";
import { PAGE_ITEMS_MAX } from "../../src/protocol/limits.ts";
import { parseCount } from "../parsing/units.ts";

export const RANK_OPTION = ["--rank <number>", "which node of a gang", parseCount, 0] as const;

/** An id, or `last` for the caller's latest job. */
export async function resolveJob(client: Client, reference: string): Promise<number> {
  if (/^\d{1,15}$/.test(reference)) return Number(reference);
  if (reference.toLowerCase() !== "last")
    throw new SetupError(
      `"${reference}" is not a job's id, or "last"; for a job set, use labq watch, or the --job-set of ls, get, cancel and retry`,
    );
  return (await findLastJob(client)).id;
}

async function findLastJob(client: Client): Promise<JobView> {
  const { name } = await client.call("getCaller");
  const [job] = (await client.call("listJobs", { query: { owner: name, limit: 1 } })).jobs;
  if (!job) throw new SetupError(`${name} has submitted no job yet`);
  return job;
}

export function resolveJobs(client: Client, references: string[]): Promise<number[]> {
  return Promise.all(references.map((reference) => resolveJob(client, reference)));
}

/**
 * `SET` or `QUEUE/SET`. If several queues have a set of that name, the set with the caller's jobs is meant.
 * `last` is the set of the caller's latest job, unless a set has that name.
 */
export async function resolveJobSet(client: Client, reference: string): Promise<{ queue: string; set: string }> {
  const [set = "", queue] = reference.split("/", 2).reverse();
  if (queue !== undefined) return { queue, set };
  const { jobSets } = await client.call("listJobSets", { query: { name: set, limit: PAGE_ITEMS_MAX } });
  const caller = jobSets.length > 1 ? (await client.call("getCaller")).name : undefined;
  const [found, other] = caller === undefined ? jobSets : jobSets.filter(({ owners }) => owners.includes(caller));
  if (found && !other) return { queue: found.queue, set };
  if (jobSets.length === 0 && set.toLowerCase() === "last") {
    const { id, spec, owner } = await findLastJob(client);
    if (spec.jobSet === undefined) throw new SetupError(`your latest job, ${id}, is in no job set`);
    return { queue: spec.queue ?? owner, set: spec.jobSet };
  }
  if (jobSets.length === 0) throw new SetupError(`there is no job set ${set}`);
  throw new SetupError(
    `several queues have a job set ${set}; say which: ${formatList(
      jobSets.map((each) => `${each.queue}/${set}`),
      5,
    )}`,
  );
}

/** Requires either jobs or a job set. Returns the job set's name, if given. */
export function requireOneTarget(jobs: string[], { jobSet }: { jobSet?: string }): string | undefined {
  if (jobs.length > 0 === (jobSet !== undefined)) throw new SetupError("name either jobs or a --job-set");
  return jobSet;
}
