import * as z from "zod";
import { problem } from "../errors.ts";
import { jobId, name } from "../fields.ts";
import { jobRecord } from "../history.ts";
import { attemptView, jobState, jobView } from "../job.ts";
import { jobChanges } from "../job-changes.ts";
import { jobSpec, specChanges } from "../job-spec.ts";
import { BATCH_JOBS_MAX } from "../limits.ts";
import { signalName, signalTarget } from "../signals.ts";
import { closedObject } from "../validate.ts";
import { visitKind } from "../visit.ts";
import { ADMINS, cursor, type Endpoint, limit, ofJob, onJob, READERS, SUBMITTERS, wholeNumber } from "./common.ts";

export const jobEndpoints = {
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
  readHistory: {
    route: "GET /v1/history",
    summary: "List every job, archived ones too. If a job is listed twice, its first record is the newer",
    roles: ADMINS,
    query: closedObject({
      cursor: z
        .string()
        .regex(/^(\d{1,15}|a[\w.-]{0,64})$/, "must come from an earlier answer")
        .optional(),
    }),
    answer: z.object({ jobs: z.array(jobRecord), cursor: z.string().nullable() }),
  },
  getJob: { ...onJob, route: "GET /v1/jobs/{id}", summary: "Get a job", roles: READERS },
  watchJob: {
    route: "GET /v1/jobs/{id}/watch",
    summary: "A socket that sends the job, and again whenever its state or attempt changes",
    roles: READERS,
    params: ofJob,
    query: closedObject({
      files: z.stringbool().optional().describe("Also send the job when a log or outputs have been stored"),
    }),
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
  rerunJob: {
    ...onJob,
    route: "POST /v1/jobs/{id}/rerun",
    summary: "Submit a new job with this job's spec, code and inputs, and these changes. A repeated key answers 200",
    body: specChanges,
    statuses: [201, 200],
  },
  changeJob: {
    ...onJob,
    route: "PATCH /v1/jobs/{id}",
    summary: "Change a waiting job. A running job can be renamed, and its time limit extended",
    body: jobChanges,
  },
  requeueJob: {
    ...onJob,
    route: "POST /v1/jobs/{id}/requeue",
    summary: "Stop a running job and queue it again, with no retry used",
    body: closedObject({
      reason: z.string().max(500).optional(),
      held: z.boolean().optional().describe("Then wait until released"),
      evenIfEnded: z.boolean().optional().describe("Also queue a job that has ended, unless it succeeded with outputs"),
      attempt: z.int().positive().optional().describe("The attempt to stop. With it, the request is safe to repeat"),
    }),
  },
  signalJob: {
    ...onJob,
    route: "POST /v1/jobs/{id}/signal",
    summary: "Send a signal to a running job, on each of its workers",
    body: closedObject({ signal: signalName, target: signalTarget.default("command") }),
  },
  forwardJob: {
    route: "GET /v1/jobs/{id}/forward",
    summary: "A socket that carries one TCP connection to a port of the job's worker. Its owner only",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({
      rank: wholeNumber.default(0),
      port: wholeNumber.min(1).max(65_535).optional().describe("A service's LABQ_PORT unless given"),
    }),
    statuses: [101],
  },
  enterJob: {
    route: "GET /v1/jobs/{id}/enter",
    summary: "A socket that starts a process inside a running job, and carries its streams. Its owner only",
    roles: SUBMITTERS,
    params: ofJob,
    query: closedObject({
      kind: visitKind.default("exec"),
      rank: wholeNumber.default(0),
      resume: z.stringbool().default(false).describe("Go on with a visit whose socket was lost"),
    }),
    takesTicket: true,
    statuses: [101],
  },
} as const satisfies Record<string, Endpoint>;
