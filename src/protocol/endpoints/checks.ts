import * as z from "zod";
import { jobSpec, jobSpecFields } from "../job-spec.ts";
import { NODES_MAX } from "../limits.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, SUBMITTERS } from "./common.ts";

const { nodes, gpus, cpus, memoryGb } = jobSpecFields;

export const checkEndpoints = {
  checkJob: {
    route: "POST /v1/jobs/check",
    summary: "Find the first layout in which the workers could ever hold a job. Nothing is submitted",
    roles: SUBMITTERS,
    body: closedObject({
      spec: jobSpec,
      layouts: z.array(closedObject({ nodes, gpus, cpus, memoryGb })).min(1).max(NODES_MAX),
    }),
    answer: z.object({
      layout: z.int().describe("An index into `layouts`"),
      refusal: z
        .object({
          code: z.string().describe("`no_matching_worker`, or `no_folder` for `workdir`"),
          message: z.string(),
        })
        .nullable(),
    }),
  },
} as const satisfies Record<string, Endpoint>;
