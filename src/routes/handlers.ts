// The endpoints that need more than one call passed through to the Scheduler.

import type { EndpointName } from "../protocol/endpoints.ts";
import { requireSpecSize } from "../protocol/job-spec.ts";
import * as browserHandlers from "./access/browsers.ts";
import * as bundleHandlers from "./access/bundles.ts";
import { putSecret, revealSecrets } from "./access/secrets.ts";
import { signGrant, TICKET_SECONDS } from "./access/signing.ts";
import { createToken, removeUser, revokeToken } from "./access/tokens.ts";
import * as backupHandlers from "./backups.ts";
import { submitInParts } from "./batch.ts";
import * as clusterHandlers from "./clusters.ts";
import * as datasetHandlers from "./files/datasets.ts";
import * as callHandlers from "./files/functions.ts";
import { readHistory } from "./files/history.ts";
import { readLog, streamLog } from "./files/logs.ts";
import { listInput, listOutputs, readOutput } from "./files/outputs.ts";
import { readMetrics } from "./files/series.ts";
import * as snapshotHandlers from "./files/snapshots.ts";
import * as notificationHandlers from "./notifications.ts";
import { callScheduler, isUpgrade, openSchedulerSocket, passThrough } from "./objects/calls.ts";
import { relay } from "./objects/channels.ts";
import type { Handler } from "./serve.ts";
import { getUsage } from "./usage.ts";

export const handlers: { [Name in EndpointName]?: Handler<Name> } = {
  async submitJob(c, { body }) {
    const { job, isNew } = await callScheduler(c, "submitJob", { body: requireSpecSize(body) }, body.key !== undefined);
    return c.json(job, isNew ? 201 : 200);
  },

  async rerunJob(c, input) {
    const { job, isNew } = await callScheduler(c, "rerunJob", input, typeof input.body.key === "string");
    return c.json(job, isNew ? 201 : 200);
  },

  submitJobs: async (c, { body }) => c.json({ results: await submitInParts(c, body.jobs) }),

  testSocket: (c) => openSchedulerSocket(c, "testSocket", {}),
  watchJob: (c, input) => openSchedulerSocket(c, "watchJob", input),
  readLog,
  streamLog,
  readMetrics,
  ...snapshotHandlers,
  ...datasetHandlers,
  ...callHandlers,
  listOutputs,
  readOutput,
  listInput,
  putSecret,
  revealSecrets,
  ...bundleHandlers,
  ...browserHandlers,
  ...clusterHandlers,
  ...notificationHandlers,
  ...backupHandlers,
  createToken,
  revokeToken,
  removeUser,
  readHistory,
  getUsage,

  forwardJob: (c, input) => relay(c, (relayTicket) => callScheduler(c, "forwardJob", { ...input, relayTicket })),
  enterJob: (c, input) => relay(c, (relayTicket) => callScheduler(c, "enterJob", { ...input, relayTicket })),
  readCheckpoints: (c, input) =>
    relay(c, (relayTicket) => callScheduler(c, "readCheckpoints", { ...input, relayTicket })),
  fetchCheckpoints: (c, input) =>
    relay(c, (relayTicket) => callScheduler(c, "fetchCheckpoints", { ...input, relayTicket })),

  async createTicket(c, input) {
    const { path } = await callScheduler(c, "createTicket", input, true);
    return c.json({
      ticket: await signGrant(c.env, { cluster: c.var.cluster, use: input.body.use, sub: path }, TICKET_SECONDS),
    });
  },

  async putQueue(c, input) {
    const onlyIfAbsent = c.req.header("if-none-match") === "*";
    const { queue, isNew } = await callScheduler(c, "putQueue", { ...input, onlyIfAbsent }, true);
    return c.json(queue, isNew ? 201 : 200);
  },

  async listEvents(c, input) {
    if (isUpgrade(c)) return openSchedulerSocket(c, "listEvents", { ...input, isSocket: true });
    return passThrough(c, "listEvents", input);
  },

  async joinWorker(c, input) {
    const { workerId } = await callScheduler(c, "joinWorker", input, true);
    return c.json({ credential: await signGrant(c.env, { cluster: c.var.cluster, use: "worker", sub: workerId }) });
  },

  connectWorker: (c) =>
    openSchedulerSocket(c, "connectWorker", { publicAddress: c.req.header("cf-connecting-ip") ?? "0.0.0.0" }),
};
