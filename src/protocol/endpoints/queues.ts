import * as z from "zod";
import { name, timestamp } from "../fields.ts";
import { eventPage, jobSetView, queueBoost, queueChange, queueView, stats, usageRow, usageStep } from "../queue.ts";
import { clusterSettings } from "../settings.ts";
import { closedObject } from "../validate.ts";
import {
  ADMINS,
  cursor,
  type Endpoint,
  limit,
  nothing,
  ofJobSet,
  ofQueue,
  onJobSet,
  READERS,
  wholeNumber,
} from "./common.ts";

const onQueue = { roles: ADMINS, params: ofQueue, answer: queueView };

export const queueEndpoints = {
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
  changeQueue: {
    ...onQueue,
    route: "PATCH /v1/queues/{queue}",
    summary: "Change a queue that exists",
    body: queueChange,
  },
  boostQueue: {
    ...onQueue,
    route: "PUT /v1/queues/{queue}/boost",
    summary: "Change a queue's weight or cap for a time, in place of any earlier boost",
    body: queueBoost,
  },
  endBoost: { ...onQueue, route: "DELETE /v1/queues/{queue}/boost", summary: "End a queue's boost now" },
  removeQueue: {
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
    query: closedObject({
      after: wholeNumber.default(0),
      files: z.stringbool().optional().describe("On a socket, also name the ended jobs whose files have been stored"),
    }),
    answer: eventPage,
    statuses: [200, 101],
  },
  cancelJobSet: {
    ...onJobSet,
    route: "POST /v1/queues/{queue}/job-sets/{set}/cancel",
    summary: "Cancel a job set's unfinished jobs. For a user who is not an admin, only their own",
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
    query: closedObject({
      since: z.iso
        .datetime({ offset: true })
        .refine((time) => /^[12]/.test(time), "must be in a year from 1000 to 2999"),
      stepHours: wholeNumber.min(1).optional().describe("Also answer with `series`, in steps of this length"),
    }),
    answer: z.object({
      since: timestamp,
      usage: z.array(usageRow),
      series: z.array(usageStep).optional().describe("Oldest first. A person who held nothing in a step is left out"),
    }),
  },
  getMetrics: {
    route: "GET /metrics",
    summary: "The cluster's metrics, for Prometheus",
    roles: READERS,
    textType: "text/plain; version=0.0.4; charset=utf-8",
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
} as const satisfies Record<string, Endpoint>;
