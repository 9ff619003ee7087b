// scontrol's hold, release and requeue.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { hasEnded, isLive } from "../../../src/protocol/job-states.ts";
import { plain } from "../../terminal/output.ts";
import { labelOf } from "../reports/arrays.ts";
import { type ListedJob, listJobs } from "../reports/jobs.ts";
import { idsOf, parseReferences, resolve } from "../reports/references.ts";
import { actOnEach, NO_SUCH_JOB } from "./acting.ts";

export interface JobAction {
  /** Why the job is in no state for it. Such tasks of an array are passed over, unless all are. */
  obstacleOf(job: ListedJob): string | undefined;
  act(client: Client, job: ListedJob): Promise<unknown>;
  /** The first task's own id is also its array's. Inside that task, the id then means the task alone. */
  prefersOwnTask?: true;
}

export const FINISHED = "Job has already finished";
export const NOT_PENDING = "Job is no longer pending execution";

export const hold: JobAction = {
  obstacleOf: ({ state }) => (hasEnded(state) ? FINISHED : isLive(state) ? NOT_PENDING : undefined),
  act: (client, { id }) => client.call("holdJob", { params: { id } }),
};

export const release: JobAction = {
  obstacleOf: ({ state }) => (hasEnded(state) ? FINISHED : undefined),
  // A job that is being requeued may be held already.
  act: async (client, { id, state, reason }) =>
    (reason === "held" || state === "stopping") && client.call("releaseJob", { params: { id } }),
};

export function requeue(isHeld: boolean): JobAction {
  return {
    prefersOwnTask: true,
    obstacleOf: ({ state, kind, isRequeueForbidden }) => {
      if (kind === "allocation") return "Only batch jobs are accepted or processed";
      if (isRequeueForbidden) return "Requested operation is presently disabled (it was submitted with --no-requeue)";
      return state === "queued" ? "Job is pending execution" : undefined;
    },
    act: (client, { id, startedAtMs, restarts = 0 }) => {
      const attempt = startedAtMs === undefined ? undefined : restarts + 1;
      return client.call("requeueJob", { params: { id }, body: { held: isHeld, evenIfEnded: true, attempt } });
    },
  };
}

/** `words` are ids, or `name=NAME` for the caller's unfinished jobs of that name. */
export async function actOnJobs(client: Client, words: string[], action: JobAction): Promise<number> {
  const report = (label: string, why: string) =>
    void process.stderr.write(plain(`${why} for job ${label}`).concat("\n"));
  const chosen = new Set<ListedJob>();
  let code = 0;
  for (const [label, jobs] of await findNamed(client, words, action)) {
    const able = jobs.filter((job) => action.obstacleOf(job) === undefined);
    for (const job of able) chosen.add(job);
    if (able.length > 0) continue;
    report(label, (jobs[0] && action.obstacleOf(jobs[0])) ?? NO_SUCH_JOB);
    code = 1;
  }
  return (
    (await actOnEach(
      [...chosen],
      (job) => action.act(client, job),
      (job, why) => report(labelOf(job), why),
    )) || code
  );
}

async function findNamed(client: Client, words: string[], action: JobAction): Promise<[string, ListedJob[]][]> {
  const NAMING = /^(job)?name=/i;
  const names = words.filter((word) => NAMING.test(word)).map((word) => word.replace(NAMING, ""));
  const references = parseReferences(
    words.filter((word) => !NAMING.test(word)).map((word) => word.replace(/^job(id)?=/i, "")),
  );
  for (const { text, step } of references)
    if (step !== undefined) throw new SetupError(`${text} is a step, and not a job`);
  const byName = names.map(
    async (name): Promise<[string, ListedJob[]]> => [
      name,
      (await listJobs(client, { name, mine: true, endedWithinSeconds: 0 })).jobs,
    ],
  );
  const ids = idsOf(references);
  const [listing, ...named] = await Promise.all([ids && listJobs(client, { ids }), ...byName]);
  const ownId = action.prefersOwnTask && process.env.SLURM_JOB_ID;
  const byId = [...resolve(references, listing?.jobs ?? [])].map(([{ text, id }, jobs]): [string, ListedJob[]] => [
    text,
    text === ownId ? jobs.filter((job) => job.id === id) : jobs,
  ]);
  return [...byId, ...named];
}
