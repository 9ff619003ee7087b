// Every REST route, once. The Worker validates by this table, the Scheduler takes its roles from it,
// the client takes its types from it, and /openapi.json is made of it.
import * as z from "zod";
import { type Role, role, tokenRequest, tokenView } from "./access.ts";
import { problem } from "./errors.ts";
import { jobId, name, timestamp } from "./fields.ts";
import { attemptRef, randomId } from "./frames.ts";
import { attemptView, jobState, jobView } from "./job.ts";
import { jobSpec, priority } from "./job-spec.ts";
import { BATCH_JOBS_MAX, PAGE_ITEMS_MAX } from "./limits.ts";
import { clusterSettings, eventPage, jobSetView, queueChange, queueView, stats, usageRow } from "./queue.ts";
import { closedObject } from "./validate.ts";
import { gpuView, workerView } from "./worker.ts";

export interface Endpoint {
  route: `${"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} /v1/${string}`;
  summary: string;
  /** `worker` is the credential that an agent gets by joining. */
  roles: readonly (Role | "worker")[];
  params?: z.ZodObject;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** The JSON answer. A route without one answers with bytes or a socket. */
  answer?: z.ZodType;
  /** Each status that it can succeed with; 200 unless given. */
  statuses?: readonly number[];
}

const READERS = ["viewer", "user", "admin"] as const;
const SUBMITTERS = ["user", "admin"] as const;
const ADMINS = ["admin"] as const;

const wholeNumber = z.coerce.number<number>("must be a whole number").int().min(0);
const limit = wholeNumber.min(1).max(PAGE_ITEMS_MAX).default(100);
const cursor = z
  .string()
  .regex(/^\d{1,15}$/, "must come from an earlier answer")
  .optional();

const ofJob = z.object({ id: wholeNumber });
const ofQueue = z.object({ queue: name });
const ofJobSet = z.object({ queue: name, set: name });
const ofWorker = z.object({ name });
const whichLog = { rank: wholeNumber.default(0), attempt: wholeNumber.min(1).optional() };
const nothing = z.object({});

const onJob = { roles: SUBMITTERS, params: ofJob, answer: jobView };
const onJobSet = { roles: SUBMITTERS, params: ofJobSet, answer: jobSetView };
const onWorker = { roles: ADMINS, params: ofWorker, answer: workerView };

export const endpoints = {
  submitJob: {
    route: "POST /v1/jobs",
    summary: "Submit a job. A repeated key answers 200 with the job it made",
    roles: SUBMITTERS,
    body: jobSpec,
    answer: jobView,
    statuses: [201, 200],
  },
  submitJobs: {
    route: "POST /v1/jobs/batch",
    summary: "Submit many jobs. Each succeeds or fails by itself",
    roles: SUBMITTERS,
    body: closedObject({ jobs: z.array(z.unknown().describe("A JobSpec")).max(BATCH_JOBS_MAX) }),
    answer: z.object({ results: z.array(z.union([z.object({ id: jobId }), z.object({ error: problem })])) }),
  },
  listJobs: {
    route: "GET /v1/jobs",
    summary: "List jobs, newest first. A page may be short; the list ends when `cursor` is null",
    roles: READERS,
    query: closedObject({
      state: jobState.optional(),
      queue: name.optional(),
      owner: name.optional(),
      jobSet: name.optional(),
      standalone: z.stringbool().optional().describe("Only jobs in no job set"),
      limit,
      cursor,
    }),
    answer: z.object({ jobs: z.array(jobView), cursor: z.string().nullable() }),
  },
  getJob: { ...onJob, route: "GET /v1/jobs/{id}", summary: "Get a job", roles: READERS },
  watchJob: {
    route: "GET /v1/jobs/{id}/watch",
    summary: "A socket that sends the job, and again whenever its state or attempt changes",
    roles: READERS,
    params: ofJob,
    statuses: [101],
  },
  listAttempts: {
    route: "GET /v1/jobs/{id}/attempts",
    summary: "List a job's attempts, oldest first",
    roles: READERS,
    params: ofJob,
    answer: z.object({ attempts: z.array(attemptView) }),
  },
  cancelJob: { ...onJob, route: "POST /v1/jobs/{id}/cancel", summary: "Cancel a job" },
  holdJob: { ...onJob, route: "POST /v1/jobs/{id}/hold", summary: "Keep a waiting job from starting" },
  releaseJob: { ...onJob, route: "POST /v1/jobs/{id}/release", summary: "Let a held job start" },
  retryJob: { ...onJob, route: "POST /v1/jobs/{id}/retry", summary: "Queue a failed or cancelled job again" },
  changeJob: {
    ...onJob,
    route: "PATCH /v1/jobs/{id}",
    summary: "Change a waiting job's priority",
    body: closedObject({ priority }),
  },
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
    statuses: [101],
  },

  listQueues: {
    route: "GET /v1/queues",
    summary: "List queues",
    roles: READERS,
    answer: z.object({ queues: z.array(queueView) }),
  },
  getQueue: {
    route: "GET /v1/queues/{queue}",
    summary: "Get a queue",
    roles: READERS,
    params: ofQueue,
    answer: queueView,
  },
  putQueue: {
    route: "PUT /v1/queues/{queue}",
    summary: "Make or change a queue. With `If-None-Match: *`, one that exists is left as it is",
    roles: ADMINS,
    params: ofQueue,
    body: queueChange,
    answer: queueView,
    statuses: [200, 201],
  },
  deleteQueue: {
    route: "DELETE /v1/queues/{queue}",
    summary: "Remove a queue whose jobs have all ended",
    roles: ADMINS,
    params: ofQueue,
    answer: nothing,
  },
  listJobSets: {
    route: "GET /v1/job-sets",
    summary: "List job sets, newest first",
    roles: READERS,
    query: closedObject({ queue: name.optional(), name: name.optional(), limit, cursor }),
    answer: z.object({ jobSets: z.array(jobSetView), cursor: z.string().nullable() }),
  },
  getJobSet: { ...onJobSet, route: "GET /v1/queues/{queue}/job-sets/{set}", summary: "Get a job set", roles: READERS },
  listEvents: {
    route: "GET /v1/queues/{queue}/job-sets/{set}/events",
    summary: "One page of a job set's events, oldest first. As a socket, it sends such pages as they happen",
    roles: READERS,
    params: ofJobSet,
    query: closedObject({ after: wholeNumber.default(0) }),
    answer: eventPage,
    statuses: [200, 101],
  },
  cancelJobSet: {
    ...onJobSet,
    route: "POST /v1/queues/{queue}/job-sets/{set}/cancel",
    summary: "Cancel all of a job set that has not ended. A user's cancel reaches their own jobs",
  },
  retryJobSet: {
    ...onJobSet,
    route: "POST /v1/queues/{queue}/job-sets/{set}/retry",
    summary: "Queue again a job set's jobs that ended in the given states",
    body: closedObject({
      states: z
        .array(z.enum(["failed", "cancelled"]))
        .min(1)
        .max(2),
    }),
  },
  getUsage: {
    route: "GET /v1/usage",
    summary: "Hours held by person and queue, counted from the start of the hour of `since`",
    roles: READERS,
    query: closedObject({ since: z.iso.datetime({ offset: true }) }),
    answer: z.object({ since: timestamp, usage: z.array(usageRow) }),
  },
  getStats: { route: "GET /v1/stats", summary: "Counts for the whole cluster", roles: READERS, answer: stats },
  getSettings: {
    route: "GET /v1/settings",
    summary: "Get the cluster's settings",
    roles: READERS,
    answer: clusterSettings,
  },
  changeSettings: {
    route: "PATCH /v1/settings",
    summary: "Change the cluster's settings",
    roles: ADMINS,
    body: closedObject(clusterSettings.partial().shape),
    answer: clusterSettings,
  },

  listWorkers: {
    route: "GET /v1/workers",
    summary: "List workers",
    roles: READERS,
    answer: z.object({ workers: z.array(workerView) }),
  },
  listGpus: {
    route: "GET /v1/gpus",
    summary: "List every card, with a fresh reading from each worker that answers in time",
    roles: READERS,
    answer: z.object({ gpus: z.array(gpuView) }),
  },
  drainWorker: { ...onWorker, route: "POST /v1/workers/{name}/drain", summary: "Give a worker no new jobs" },
  resumeWorker: { ...onWorker, route: "POST /v1/workers/{name}/resume", summary: "End a drain or a quarantine" },
  loseWorker: {
    ...onWorker,
    route: "POST /v1/workers/{name}/lost",
    summary: "End an offline worker's attempts at once",
  },
  removeWorker: {
    ...onWorker,
    route: "DELETE /v1/workers/{name}",
    summary: "Forget a worker that runs nothing, revoke its credential and free its name",
    answer: nothing,
  },

  getCaller: {
    route: "GET /v1/me",
    summary: "Whose token this is",
    roles: [...READERS, "agent"],
    answer: z.object({ name: z.string(), role }),
  },
  createToken: {
    route: "POST /v1/tokens",
    summary: "Make a token. It is shown only this once",
    roles: ADMINS,
    body: tokenRequest,
    answer: tokenView.extend({ token: z.string() }),
    statuses: [201],
  },
  listTokens: {
    route: "GET /v1/tokens",
    summary: "List tokens",
    roles: ADMINS,
    answer: z.object({ tokens: z.array(tokenView) }),
  },
  revokeToken: {
    route: "DELETE /v1/tokens/{id}",
    summary: "Revoke a token, and close the sockets opened with it",
    roles: ADMINS,
    params: z.object({ id: randomId }),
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
  createLogTicket: {
    route: "POST /v1/agent/log-tickets",
    summary: "Get a ticket to upload one log",
    roles: ["worker"],
    body: z.object({ ref: attemptRef }),
    answer: z.object({ ticket: z.string() }),
  },
} as const satisfies Record<string, Endpoint>;

type Endpoints = typeof endpoints;
export type EndpointName = keyof Endpoints;
type Part<Name extends EndpointName> = Extract<keyof Endpoints[Name], "params" | "query" | "body">;

/** What a client sends. */
export type RequestOf<Name extends EndpointName> = { [P in Part<Name>]: z.input<Endpoints[Name][P]> };
/** The same, validated and with defaults filled in. */
export type InputOf<Name extends EndpointName> = { [P in Part<Name>]: z.output<Endpoints[Name][P]> };
export type AnswerOf<Name extends EndpointName> = Endpoints[Name] extends { answer: infer Answer }
  ? z.output<Answer>
  : never;

export function splitRoute({ route }: Endpoint): { method: string; path: string } {
  const [method = "", path = ""] = route.split(" ");
  return { method, path };
}

/** Routes that an agent reaches with a ticket in place of a token. */
export const TICKET_PATHS = { logSegment: "/v1/agent/log/segment", log: "/v1/agent/log", relay: "/v1/agent/relay" };
