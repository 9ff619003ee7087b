// Slurm jobs in brief, for the commands that tools poll.

import * as z from "zod";
import { jobId, timestamp } from "../fields.ts";
import { jobState } from "../job.ts";
import { stepView } from "../step.ts";
import { slurmJob } from "./job.ts";

/** They must fit in a URL, which Cloudflare limits to 16 KB. */
export const LISTED_IDS_MAX = 1000;

/** What the tasks of one submit have in common. It never holds the environment. */
export const submission = z
  .object({
    ...slurmJob.omit({ bundle: true, array: true }).shape,
    owner: z.string(),
    queue: z.string(),
    jobSet: z.string().optional(),
    arrayId: jobId.optional(),
    submittedAt: timestamp,
    name: z.string().optional(),
    command: z.string().optional().describe("A script's path and arguments, cut short if they are long"),
    workdir: z.string().optional(),
    nodes: z.int(),
    cpus: z.number().describe("On each node, as are `gpus` and `memoryMiB`"),
    gpus: z.int(),
    memoryMiB: z.number(),
    exclusive: z.boolean().optional(),
    onlyWorkers: z.array(z.string()).optional(),
    excludeWorkers: z.array(z.string()).optional(),
    maxParallel: z.int().optional(),
    priority: z.int(),
    timeLimitSeconds: z.number().nullable(),
  })
  .meta({ id: "SlurmSubmission" });

/** A single job or an array's task. Where it has a field of its submission, that was changed afterwards. */
export const task = z
  .object({
    id: jobId,
    submission: z.int().describe("An index into `submissions`"),
    index: z.int().optional().describe("In its array"),
    state: jobState,
    reason: z.string().optional().describe("The code of the reason why it waits, is being stopped or has ended badly"),
    cancelledBy: z.string().optional(),
    notBefore: timestamp.optional().describe("Its start time, or the end of its wait for a retry"),
    startedAt: timestamp.optional(),
    finishedAt: timestamp.optional(),
    exitCode: z.int().optional(),
    restarts: z.int().optional(),
    workers: z.array(z.string()).optional().describe("By rank"),
    cards: z.array(z.array(z.string())).optional().describe("Of a live job, by rank"),
    allocatedGpus: z.int().optional().describe("On all its nodes together"),
    allocatedCpus: z.number().optional().describe("Of an exclusive job, on all its nodes together"),
    steps: z.array(stepView).optional(),
    ...submission
      .pick({ name: true, dependency: true, maxParallel: true, priority: true, timeLimitSeconds: true })
      .partial().shape,
  })
  .meta({ id: "SlurmTask" });

export const ledgerPage = z.object({
  submissions: z.array(submission),
  tasks: z.array(task).describe("Oldest first"),
  unknownIds: z.array(jobId).describe("Those asked for that name no Slurm job which the caller may see"),
  hosts: z.array(z.tuple([z.string(), z.string()])).describe("Each worker that is named, with its host"),
  caller: z.object({ name: z.string(), isAdmin: z.boolean() }),
  now: timestamp,
  cursor: z.string().nullable(),
});

export type Submission = z.infer<typeof submission>;
export type Task = z.infer<typeof task>;
export type LedgerPage = z.infer<typeof ledgerPage>;
