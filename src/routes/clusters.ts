import { proxyDurable } from "itty-durable";
import type { Directory } from "../durable/objects/directory.ts";
import { type ClusterView, DEFAULT_CLUSTER } from "../protocol/endpoints/clusters.ts";
import { ApiError, unwrap } from "../protocol/errors.ts";
import { isoTime } from "../protocol/format.ts";
import { issueToken } from "./access/tokens.ts";
import type { AppContext } from "./context.ts";
import { withRetries } from "./objects/errors.ts";
import type { Handler } from "./serve.ts";

export const createCluster: Handler<"createCluster"> = async (c, { body: { name, locationHint } }) => {
  if (name === DEFAULT_CLUSTER) throw new ApiError("conflict", `every deployment has the cluster ${name} already`);
  const wanted = { name, locationHint: locationHint ?? null, createdAt: isoTime(Date.now()) };
  return admitTo(c, unwrap(await withRetries(() => directoryOf(c).add(wanted), false)));
};

export const listClusters: Handler<"listClusters"> = async (c) => c.json({ clusters: await clustersOf(c) });

export const createClusterToken: Handler<"createClusterToken"> = async (c, { params }) => {
  const cluster = (await clustersOf(c)).find(({ name }) => name === params.name);
  if (!cluster) throw new ApiError("not_found", `there is no cluster ${params.name}`);
  if (cluster.isBeingRemoved) throw new ApiError("conflict", `the cluster ${cluster.name} is being removed`);
  return admitTo(c, cluster);
};

export const removeCluster: Handler<"removeCluster"> = async (c, { params: { name }, query }) => {
  if (name === DEFAULT_CLUSTER) throw new ApiError("conflict", `the cluster ${name} cannot be removed`);
  if (query.confirm !== name) throw new ApiError("invalid_request", `confirm: must be the cluster's name, ${name}`);
  const cluster = unwrap(await withRetries(() => directoryOf(c).beginRemoval(name), true));
  if (!cluster) return c.json({ isDone: true, deletedFiles: 0 });
  const prefix = prefixOf(cluster);
  // After the Scheduler has stopped admitting sockets to the Relay, and even if R2 then fails.
  const removal = await withRetries(() => c.env.SCHEDULER.getByName(prefix).remove(), true).finally(() =>
    withRetries(() => c.env.RELAY.getByName(prefix).closeAll("the cluster has been removed"), true),
  );
  if (removal.isDone) await withRetries(() => directoryOf(c).finishRemoval(cluster), true);
  return c.json({ isDone: removal.isDone, deletedFiles: removal.deletedFiles });
};

/** The name of its objects and of its folder in R2, and what its tokens call it. */
function prefixOf({ name, prefix }: ClusterView): string {
  return prefix ?? name;
}

async function admitTo(c: AppContext, cluster: ClusterView): Promise<Response> {
  // The first call to an object fixes its location. No other request can reach a cluster that has no token yet.
  const place = { locationHint: cluster.locationHint ?? undefined };
  for (const objects of [c.env.SCHEDULER, c.env.RELAY])
    await withRetries(() => objects.getByName(prefixOf(cluster), place).touch(), true);
  c.set("cluster", prefixOf(cluster));
  const { token } = await issueToken(c, { name: "admin", role: "admin" });
  return c.json({ ...cluster, token }, 201);
}

async function clustersOf(c: AppContext): Promise<ClusterView[]> {
  const added = await withRetries(async () => directoryOf(c).list(), true);
  return [{ name: DEFAULT_CLUSTER, locationHint: null, createdAt: null }, ...added];
}

/** Every method of this proxy returns a promise, whatever its type says. */
function directoryOf(c: AppContext): Pick<Directory, "add" | "list" | "beginRemoval" | "finishRemoval"> {
  return proxyDurable(c.env.DIRECTORY, { parse: true }).get("directory");
}
