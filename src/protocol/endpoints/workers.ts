import * as z from "zod";
import { name, sha256, timestamp } from "../fields.ts";
import { attemptRef, randomId } from "../frames.ts";
import { OWNERS_PER_WORKER_MAX } from "../limits.ts";
import { outputsView } from "../outputs.ts";
import { closedObject } from "../validate.ts";
import { drainPlan, gpuView, workerView } from "../worker.ts";
import { type Endpoint, limit, nothing, onWorker, READERS, SUBMITTERS, wholeNumber } from "./common.ts";

export const workerEndpoints = {
  listWorkers: {
    route: "GET /v1/workers",
    summary: "List workers",
    roles: READERS,
    answer: z.object({ workers: z.array(workerView) }),
  },
  listGpus: {
    route: "GET /v1/gpus",
    summary: "List every card, with a reading asked for in the last 2 s from each worker that answers in time",
    roles: READERS,
    answer: z.object({ gpus: z.array(gpuView) }),
  },
  changeWorker: {
    ...onWorker,
    route: "PATCH /v1/workers/{name}",
    summary: "Set a worker's owners",
    body: closedObject({ owners: z.array(name).max(OWNERS_PER_WORKER_MAX).optional() }),
  },
  drainWorker: {
    ...onWorker,
    route: "POST /v1/workers/{name}/drain",
    summary: "Give a worker no new jobs. For admins and its owners",
    roles: SUBMITTERS,
  },
  planDrain: {
    ...onWorker,
    route: "PUT /v1/workers/{name}/drain",
    summary: "Plan a worker's drain, in place of any that was planned. For admins and its owners",
    roles: SUBMITTERS,
    body: drainPlan,
  },
  resumeWorker: {
    ...onWorker,
    route: "POST /v1/workers/{name}/resume",
    summary:
      "End or call off a drain, and end a quarantine or being held back from a job set. For admins and its owners",
    roles: SUBMITTERS,
  },
  loseWorker: {
    ...onWorker,
    route: "POST /v1/workers/{name}/lost",
    summary: "End an offline worker's attempts at once",
    query: z.object({
      offlineSince: timestamp.optional().describe("Refuse unless it has been offline since just then"),
    }),
  },
  removeWorker: {
    ...onWorker,
    route: "DELETE /v1/workers/{name}",
    summary: "Forget a worker that runs nothing, revoke its credential and free its name",
    answer: nothing,
  },

  joinWorker: {
    route: "POST /v1/agent/join",
    summary: "Trade a join token for a worker's own credential",
    roles: ["agent"],
    body: z.object({ name, journalId: randomId }),
    answer: z.object({ credential: z.string() }),
  },
  connectWorker: { route: "GET /v1/agent/socket", summary: "A worker's socket", roles: ["worker"], statuses: [101] },
  createTicket: {
    route: "POST /v1/agent/tickets",
    summary: "Get a ticket for one attempt's code, log, outputs or one of its trees",
    roles: ["worker"],
    body: z.object({ ref: attemptRef, use: z.enum(["code", "log", "outputs", "tree"]), tree: sha256.optional() }),
    answer: z.object({ ticket: z.string() }),
  },
  fetchCheckpoints: {
    route: "GET /v1/agent/checkpoints",
    summary: "A socket on which another worker sends the checkpoints for an attempt that this one is preparing",
    roles: ["worker"],
    query: z.object({
      jobId: wholeNumber,
      attempt: wholeNumber,
      nonce: randomId,
      source: wholeNumber.describe("An index into the sources that the order names"),
      resume: z.stringbool().default(false),
    }),
    statuses: [101],
  },
  listInput: {
    route: "GET /v1/agent/inputs",
    summary: "One page of the jobs whose outputs are an attempt's input, each with its files and a ticket for them",
    roles: ["worker"],
    query: z.object({
      ...{ jobId: wholeNumber, attempt: wholeNumber, nonce: randomId },
      input: wholeNumber.describe("Its place among the order's inputs"),
      after: wholeNumber.default(0),
      limit,
    }),
    answer: z.object({
      jobs: z.array(z.object({ id: z.int(), files: outputsView.shape.files, ticket: z.string().nullable() })),
      nextAfter: z.int().nullable(),
    }),
  },
  revealSecrets: {
    route: "POST /v1/agent/secrets",
    summary: "Get the secrets of an attempt that this worker is about to run",
    roles: ["worker"],
    body: z.object({ ref: attemptRef }),
    answer: z.object({ secrets: z.record(z.string(), z.string()) }),
  },
} as const satisfies Record<string, Endpoint>;
