import * as z from "zod";
import { datasetName, datasetView } from "../data/dataset.ts";
import { sha256 } from "../fields.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, limit, nothing, SUBMITTERS, wholeNumber } from "./common.ts";

const onDataset = { roles: SUBMITTERS, params: z.object({ name: datasetName }) };
const onObject = { roles: SUBMITTERS, params: z.object({ name: datasetName, sha256 }) };
const whichVersion = closedObject({ version: wholeNumber.min(1).optional() });

export const datasetEndpoints = {
  listDatasets: {
    route: "GET /v1/datasets",
    summary: "List the versions that the caller may read, by name and number",
    roles: SUBMITTERS,
    query: closedObject({
      limit,
      cursor: z
        .string()
        .regex(/^[^@]{1,64}@\d{1,15}$/u, "must come from an earlier answer")
        .optional(),
    }),
    answer: z.object({
      datasets: z.array(
        datasetView.extend({ workers: z.array(z.string()).optional().describe("Those that have a copy") }),
      ),
      cursor: z.string().nullable(),
    }),
  },
  getDataset: {
    ...onDataset,
    route: "GET /v1/datasets/{name}",
    summary: "A version, or the newest that the caller may read, with a ticket for its tree",
    query: whichVersion,
    answer: datasetView.extend({ ticket: z.string() }),
  },
  removeDataset: {
    ...onDataset,
    route: "DELETE /v1/datasets/{name}",
    summary: "Remove a version, or all of them and any unfinished push",
    query: whichVersion,
    answer: z.object({ versions: z.array(z.int()) }),
  },
  beginPush: {
    ...onDataset,
    route: "POST /v1/datasets/{name}/push",
    summary: "Begin a push, or go on with one; 413 if its bytes would pass the owner's limit",
    body: closedObject({ bytes: z.int().min(0).describe("About how much will be uploaded") }),
    answer: nothing,
  },
  getDatasetObject: {
    ...onObject,
    route: "GET /v1/datasets/{name}/objects/{sha256}",
    summary: "Whether an object need not be uploaded",
    answer: z.object({ isStored: z.boolean() }),
  },
  putDatasetObject: {
    ...onObject,
    route: "PUT /v1/datasets/{name}/objects/{sha256}",
    summary: "Upload a pack, a page or a root under its hash",
    takesBytes: true,
    answer: nothing,
  },
  finishPush: {
    ...onDataset,
    route: "POST /v1/datasets/{name}/versions",
    summary: "Make a tree the next version, unless it is the newest already; 409 if one of its objects is missing",
    body: closedObject({ tree: sha256, isShared: z.boolean().default(false) }),
    answer: datasetView,
    statuses: [200, 201],
  },
  getDataUsage: {
    route: "GET /v1/usage/data",
    summary: "How much the caller's datasets take in R2, and may take. An admin is told everybody's",
    roles: SUBMITTERS,
    answer: z.object({
      users: z.array(z.object({ name: z.string(), storedBytes: z.int(), limitBytes: z.number().nullable() })),
    }),
  },
} as const satisfies Record<string, Endpoint>;
