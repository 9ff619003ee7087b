import { type Endpoint, type EndpointName, endpoints } from "../../protocol/endpoints.ts";
import { isoTime } from "../../protocol/format.ts";
import type { Parts } from "../state/cluster.ts";
import type { Actor } from "./actor.ts";

interface Input {
  params?: Record<string, unknown>;
  query?: Record<string, unknown>;
  body?: Record<string, unknown>;
}

/** Records a change that only an admin could have made, or a worker's owner. */
export function recordIfAdministrative(
  cluster: Parts<"stores" | "scheduling" | "step">,
  actor: Actor,
  action: EndpointName,
  input: unknown,
): void {
  const { route, roles }: Endpoint = endpoints[action];
  const isOfWorker = route.includes("/v1/workers/");
  if ((actor.role !== "admin" && !isOfWorker) || route.startsWith("GET")) return;
  const { params, query, body } = input as Input;
  if (roles.includes("user") && !isOfWorker && !touchesOthersJobs(cluster, actor, params)) return;
  // A webhook's URL is its password, and a job's variables may hold passwords.
  const hidden = ["webhookUrl", "env"].filter((field) => body?.[field]).map((field) => [field, "(hidden)"]);
  const details = { ...params, ...query, ...body, ...Object.fromEntries(hidden) };
  cluster.stores.audit.add({ at: isoTime(cluster.step.nowMs), who: actor.name, action, details });
}

function touchesOthersJobs(
  { stores, scheduling }: Parts<"stores" | "scheduling">,
  actor: Actor,
  { id, queue, set }: Input["params"] = {},
): boolean {
  if (typeof id === "number") return scheduling.findJob(id)?.owner !== actor.name;
  return (
    set !== undefined &&
    Boolean(stores.jobSets.find(`${queue}`, `${set}`)?.owners.some((owner) => owner !== actor.name))
  );
}
