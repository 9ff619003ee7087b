import * as z from "zod";
import { sha256 } from "../fields.ts";
import { outputsView } from "../outputs.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, ofJob, SUBMITTERS, whichLog, wholeNumber } from "./common.ts";

const onSnapshot = {
  roles: SUBMITTERS,
  params: z.object({ sha256 }),
  answer: z.object({ sha256, sizeBytes: z.int() }),
};

export const fileEndpoints = {
  readLog: {
    route: "GET /v1/jobs/{id}/logs",
    summary: "One page of stdout and stderr, as bytes. An empty page is the end so far",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({ ...whichLog, offset: wholeNumber.default(0) }),
  },
  streamLog: {
    route: "GET /v1/jobs/{id}/logs/stream",
    summary: "A socket to the agent that holds a log; 409 when none does",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject(whichLog),
    takesTicket: true,
    statuses: [101],
  },
  readMetrics: {
    route: "GET /v1/jobs/{id}/metrics",
    summary: "A job's series of metrics as JSON Lines, after those of the job that it resumes and its earlier attempts",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({ attempt: whichLog.attempt.describe("Only this attempt's") }),
    textType: "application/x-ndjson",
  },
  getSnapshot: {
    route: "GET /v1/snapshots/{sha256}",
    summary: "Whether the caller has uploaded this snapshot",
    ...onSnapshot,
  },
  putSnapshot: {
    route: "PUT /v1/snapshots/{sha256}",
    summary: "Upload a gzipped tar under its hash, for `code`",
    ...onSnapshot,
    takesBytes: true,
    statuses: [201],
  },
  readCode: { route: "GET /v1/jobs/{id}/code", summary: "A job's snapshot", roles: SUBMITTERS, params: ofJob },
  readCheckpoints: {
    route: "GET /v1/jobs/{id}/checkpoints",
    summary: "A socket on which a worker sends a rank's newest checkpoints; 409 when it is offline",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({
      rank: whichLog.rank,
      resume: z.stringbool().default(false).describe("Go on with a copy whose socket was lost"),
    }),
    statuses: [101],
  },
  listOutputs: {
    route: "GET /v1/jobs/{id}/outputs",
    summary: "List the files that an attempt kept",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({ attempt: whichLog.attempt }),
    answer: outputsView,
  },
  readOutput: {
    route: "GET /v1/jobs/{id}/outputs/{rank}/{index}",
    summary: "One kept file, from an offset to its end",
    roles: SUBMITTERS,
    params: ofJob.extend({ rank: wholeNumber, index: wholeNumber }),
    query: closedObject({ attempt: whichLog.attempt, offset: wholeNumber.default(0) }),
    takesTicket: true,
  },
} as const satisfies Record<string, Endpoint>;
