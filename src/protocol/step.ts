// A step is a command that runs as a part of a job, as any number of tasks on any of its nodes.

import * as z from "zod";
import { processText, timestamp } from "./fields.ts";
import { NODES_MAX } from "./limits.ts";

/** In the hello of an agent that runs steps. */
export const STEPS_FEATURE = "steps";
/** A task has this variable, and the process that started the task does not. Signals find tasks by it. */
export const TASK_VARIABLE = "LABQ_TASK_MARK";

export const TASKS_PER_NODE_MAX = 1024;
/** Each record is two billed writes, and a script may start steps in a loop. */
export const RECORDED_STEPS_MAX = 50;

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

/** `caller` is the stream of the same name of whoever started the step. A file's path starts at the task's folder. */
const place = z.union([z.enum(["caller", "none"]), z.object({ file: processText })]);

const taskPlan = z.object({
  /** Its number in the step. */
  id: z.int().min(0),
  /** In place of its node's. */
  command: z.array(processText).min(1).optional(),
  env: z.record(processText, processText),
  /** Positions among the job's cards on this node. Without it, the task has them all. */
  cards: z.array(z.int().min(0)).optional(),
  /** Goes before each line of its output. */
  label: z.string().optional(),
  stdin: place,
  stdout: place,
  stderr: z.union([place, z.literal("stdout")]),
});

/** One node's part of a step. */
export const nodePlan = z.object({
  command: z.array(processText).min(1),
  /** From the job's folder on that node. */
  folder: processText,
  /** In place of the job's variables. A pair is the text before and after the node's own value. */
  env: z.record(processText, z.union([processText, z.tuple([processText, processText])])).optional(),
  umask: z.int().min(0).max(0o777).optional(),
  isUnbuffered: z.boolean().optional(),
  isAppending: z.boolean().optional(),
  tasks: z.array(taskPlan).min(1).max(TASKS_PER_NODE_MAX),
});

export type Place = z.infer<typeof place>;
export type TaskPlan = z.infer<typeof taskPlan>;
export type NodePlan = z.infer<typeof nodePlan>;

/** A line of JSON on a step's stream of events. */
export const taskExit = z.object({
  id: z.int(),
  /** 128 + N after the signal N. */
  code: z.int(),
  signal: z.string().optional(),
});
export type TaskExit = z.infer<typeof taskExit>;
