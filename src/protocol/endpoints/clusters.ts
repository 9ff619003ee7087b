// The routes that manage a deployment's clusters.
import * as z from "zod";
import { timestamp } from "../fields.ts";
import { closedObject } from "../validate.ts";
import type { Endpoint } from "./common.ts";

/** The cluster that a deployment starts with, and that LABQ_ADMIN_TOKEN is an admin of. */
export const DEFAULT_CLUSTER = "default";

export const LOCATION_HINTS = [
  "wnam",
  "enam",
  "sam",
  "weur",
  "eeur",
  "apac",
  "apac-ne",
  "apac-se",
  "oc",
  "afr",
  "me",
] as const;

const name = z
  .string()
  .regex(
    /^[a-z\d][a-z\d-]{0,62}$/,
    "must be up to 63 lower-case letters, digits and hyphens, and not start with a hyphen",
  );

const locationHint = z.enum(LOCATION_HINTS).describe("The region to run it in, if Cloudflare can");

const clusterView = z
  .object({
    name: z.string(),
    locationHint: locationHint.nullable(),
    createdAt: timestamp.nullable(),
    prefix: z
      .string()
      .optional()
      .describe("Its folder in R2, where that is not its name because a removed cluster had it"),
    isBeingRemoved: z.boolean().optional(),
  })
  .meta({ id: "Cluster" });

export type ClusterView = z.infer<typeof clusterView>;

const withToken = z.object({
  ...clusterView.shape,
  token: z.string().describe("An admin token, shown only this once"),
});
const OWNER = { roles: ["admin"], needsDeploymentToken: true } as const;

export const clusterEndpoints = {
  createCluster: {
    ...OWNER,
    route: "POST /v1/clusters",
    summary: "Make a cluster, with its first admin token",
    body: closedObject({ name, locationHint: locationHint.optional() }),
    answer: withToken,
    statuses: [201],
  },
  listClusters: {
    ...OWNER,
    route: "GET /v1/clusters",
    summary: "List the deployment's clusters",
    answer: z.object({ clusters: z.array(clusterView) }),
  },
  createClusterToken: {
    ...OWNER,
    route: "POST /v1/clusters/{name}/tokens",
    summary: "Make another admin token for a cluster, as when its own are lost",
    params: z.object({ name }),
    answer: withToken,
    statuses: [201],
  },
  removeCluster: {
    ...OWNER,
    route: "DELETE /v1/clusters/{name}",
    summary: "Remove a cluster for good, with its records and its files. Repeat until `isDone`",
    params: z.object({ name }),
    query: z.object({ confirm: z.string().max(100).describe("The cluster's name again") }),
    answer: z.object({ isDone: z.boolean(), deletedFiles: z.int().describe("By this request") }),
  },
} as const satisfies Record<string, Endpoint>;
