// A step is a command that runs as a part of a job, as any number of tasks on any of its nodes.

import * as z from "zod";
import { timestamp } from "./fields.ts";
import { NODES_MAX } from "./limits.ts";

/** In the hello of an agent that runs steps. */
export const STEPS_FEATURE = "steps";
/** A task has this variable, and the process that started the task does not. Signals find tasks by it. */
export const TASK_VARIABLE = "LABQ_TASK";

export const stepView = z
  .object({
    number: z.int().min(0),
    name: z.string().max(64),
    ranks: z.array(z.int().min(0)).max(NODES_MAX),
    tasks: z.int().positive(),
    cpus: z.int().min(0).describe("On all its nodes together"),
    exitCode: z.int().nullable().describe("Null while it runs, or if the job ended first"),
    startedAt: timestamp,
    finishedAt: timestamp.nullable(),
  })
  .meta({ id: "Step" });
export type StepView = z.infer<typeof stepView>;
