// What can be changed of a job after its submit.

import * as z from "zod";
import { DEPENDENCY_FIELDS, DEPENDENCY_LISTS, type DependencyFields } from "./dependencies.ts";
import { durationSeconds } from "./fields.ts";
import { jobSpecFields, priority } from "./job-spec.ts";
import { closedObject } from "./validate.ts";

/** Lower than a submit's limit, since changed dependencies are kept in the part of a job that is never abridged. */
const CHANGED_DEPENDENCIES_MAX = 500;

const dependencyFields = Object.fromEntries(DEPENDENCY_FIELDS.map((field) => [field, jobSpecFields[field]]));

const dependencies = closedObject(dependencyFields as Pick<typeof jobSpecFields, keyof DependencyFields>).refine(
  (given) => DEPENDENCY_LISTS.flatMap(({ ids }) => given[ids] ?? []).length <= CHANGED_DEPENDENCIES_MAX,
  `must name at most ${CHANGED_DEPENDENCIES_MAX} jobs; name their job set instead`,
);

export const jobChanges = closedObject({
  name: jobSpecFields.name,
  priority: priority.optional(),
  timeLimitSeconds: durationSeconds.nullable().optional().describe("Null for none. A running job's can only grow"),
  mayShorten: z.boolean().optional().describe("Lets a waiting job get a shorter time limit, or a first one"),
  startAt: jobSpecFields.startAt.unwrap().nullable().optional().describe("Null to wait no longer"),
  maxParallel: jobSpecFields.maxParallel.unwrap().nullable().optional().describe("Null for no limit"),
  dependencies: dependencies.optional().describe("Replaces all that the job waits for, except its inputs"),
});

export type JobChanges = z.output<typeof jobChanges>;
