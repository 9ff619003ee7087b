import * as z from "zod";
import { LISTED_IDS_MAX, ledgerPage } from "../slurm/ledger.ts";
import { closedObject } from "../validate.ts";
import { cursor, type Endpoint, READERS, wholeNumber } from "./common.ts";

const ID_LIST = new RegExp(`^\\d{1,15}(,\\d{1,15}){0,${LISTED_IDS_MAX - 1}}$`);

export const ledgerEndpoints = {
  listSlurmJobs: {
    route: "GET /v1/slurm/jobs",
    summary: "List Slurm jobs in brief, at a row read for hundreds. The list ends when `cursor` is null",
    roles: READERS,
    query: closedObject({
      ids: z
        .string()
        .regex(ID_LIST, `must be up to ${LISTED_IDS_MAX} ids, joined by commas`)
        .optional()
        .describe("Of jobs or arrays, joined by commas"),
      endedWithinSeconds: wholeNumber
        .optional()
        .describe("Leave out jobs that ended longer ago; with 0, all that have"),
      mine: z.stringbool().optional().describe("Only the caller's"),
      name: z.string().max(256).optional(),
      steps: z.stringbool().optional().describe("Give each job's steps too"),
      cursor,
    }),
    answer: ledgerPage,
  },
} as const satisfies Record<string, Endpoint>;
