// Every REST route, once. The Worker validates by this table, the Scheduler takes its roles from it,
// the client takes its types from it, and /openapi.json is made of it.

import type * as z from "zod";
import { backupEndpoints } from "./endpoints/backups.ts";
import { browserEndpoints } from "./endpoints/browsers.ts";
import { bundleEndpoints } from "./endpoints/bundles.ts";
import { checkEndpoints } from "./endpoints/checks.ts";
import { clusterEndpoints } from "./endpoints/clusters.ts";
import type { Endpoint } from "./endpoints/common.ts";
import { datasetEndpoints } from "./endpoints/datasets.ts";
import { fileEndpoints } from "./endpoints/files.ts";
import { functionEndpoints } from "./endpoints/functions.ts";
import { jobEndpoints } from "./endpoints/jobs.ts";
import { ledgerEndpoints } from "./endpoints/ledger.ts";
import { notificationEndpoints } from "./endpoints/notifications.ts";
import { peopleEndpoints } from "./endpoints/people.ts";
import { queueEndpoints } from "./endpoints/queues.ts";
import { stepEndpoints } from "./endpoints/steps.ts";
import { workerEndpoints } from "./endpoints/workers.ts";

export type { Endpoint };

export const endpoints = {
  ...jobEndpoints,
  ...bundleEndpoints,
  ...ledgerEndpoints,
  ...stepEndpoints,
  ...checkEndpoints,
  ...fileEndpoints,
  ...datasetEndpoints,
  ...functionEndpoints,
  ...queueEndpoints,
  ...workerEndpoints,
  ...peopleEndpoints,
  ...notificationEndpoints,
  ...backupEndpoints,
  ...browserEndpoints,
  ...clusterEndpoints,
};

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
export const TICKET_PATHS = {
  relay: "/v1/agent/relay",
  code: "/v1/agent/code",
  log: "/v1/agent/log",
  logSegment: "/v1/agent/log/segment",
  series: "/v1/agent/metrics",
  seriesSegment: "/v1/agent/metrics/segment",
  inputFile: "/v1/agent/inputs/file",
  outputFile: "/v1/agent/outputs/file",
  outputUpload: "/v1/agent/outputs/upload",
  outputPart: "/v1/agent/outputs/part",
  outputManifest: "/v1/agent/outputs/manifest",
};
