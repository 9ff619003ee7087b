// What a job that Slurm's commands submitted keeps of its options, beyond labq's own fields.

import * as z from "zod";
import { pathText, sha256 } from "../fields.ts";
import { closedObject } from "../validate.ts";

export const CLUSTER_NAME = "labq";
/** It has every worker. */
export const DEFAULT_PARTITION = "main";
/** Slurm's priorities are positive, and 0 holds a job. This one stands for labq's 0. */
export const USUAL_PRIORITY = 10_000;
export const ARRAY_TASKS_MAX = 100_000;

const note = z.string().max(1024);
const count = z.int().positive();
const index = z.int().min(0);

export const slurmJob = closedObject({
  bundle: sha256.describe("The submitter's environment and the script, as they were sealed"),
  kind: z
    .enum(["script", "wrap", "allocation"])
    .describe("For `script`, the bundle's script runs in place of the command's first word"),
  user: z.string().max(256).describe("The submitter's Unix name"),
  uid: index,
  submitHost: z.string().max(256),
  partition: z.string().max(256),
  tasks: count.describe("On all nodes together"),
  cpusPerTask: count,
  memory: closedObject({ per: z.enum(["node", "cpu", "gpu"]), sizeMiB: index }).optional(),
  gres: note.optional().describe("Such as gpu:a100:2, for each node"),
  stdin: pathText.optional().describe("A file name pattern, from the job's folder"),
  stdout: pathText.optional().describe("A file name pattern, from the job's folder"),
  stderr: pathText.optional().describe("The same file as `stdout` unless given"),
  isAppending: z.boolean().optional(),
  isRequeueForbidden: z.boolean().optional(),
  array: closedObject({ index, count, min: index, max: index, step: count })
    .optional()
    .describe("The array is the job's set, and its id is that of the set's first job"),
  account: note.optional(),
  qos: note.optional(),
  wckey: note.optional(),
  comment: note.optional(),
  constraint: note.optional(),
  dependency: note.optional().describe("As it was typed, and cut short if it is long"),
  mailTypes: z.array(z.string().max(32)).max(16).optional(),
  mailUser: note.optional(),
});

export type SlurmJob = z.infer<typeof slurmJob>;
