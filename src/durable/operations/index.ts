import type { clusterEndpoints } from "../../protocol/endpoints/clusters.ts";
import type { EndpointName } from "../../protocol/endpoints.ts";
import type { Actor } from "../access/actor.ts";
import type { Cluster } from "../state/cluster.ts";
import * as agents from "./agents.ts";
import * as backups from "./backups.ts";
import * as browsers from "./browsers.ts";
import * as checks from "./checks.ts";
import * as calls from "./data/calls.ts";
import * as checkpoints from "./data/checkpoints.ts";
import * as datasets from "./data/datasets.ts";
import * as inputs from "./data/inputs.ts";
import * as entering from "./entering.ts";
import * as files from "./files.ts";
import * as jobControl from "./job-control.ts";
import * as jobSets from "./job-sets.ts";
import * as jobs from "./jobs.ts";
import * as metrics from "./metrics.ts";
import * as notifications from "./notifications.ts";
import * as people from "./people.ts";
import * as queues from "./queues.ts";
import * as relayed from "./relayed.ts";
import * as secrets from "./secrets.ts";
import * as series from "./series.ts";
import * as settings from "./settings.ts";
import * as signals from "./signals.ts";
import * as bundles from "./slurm/bundles.ts";
import * as ledger from "./slurm/ledger.ts";
import * as stats from "./stats.ts";
import * as steps from "./steps.ts";
import * as submit from "./submit.ts";
import * as tokens from "./tokens.ts";
import * as usage from "./usage.ts";
import * as workers from "./workers.ts";

/**
 * The Scheduler's side of each endpoint. For minutes after a deploy a new Worker calls these on an old object,
 * so an input may gain only optional fields.
 */
export const operations = {
  ...submit,
  ...jobs,
  ...jobControl,
  ...signals,
  ...relayed,
  ...series,
  ...entering,
  ...bundles,
  ...ledger,
  ...steps,
  ...checks,
  ...files,
  ...checkpoints,
  ...datasets,
  ...calls,
  ...inputs,
  ...people,
  ...secrets,
  ...jobSets,
  ...queues,
  ...stats,
  ...settings,
  ...usage,
  ...metrics,
  ...browsers,
  ...workers,
  ...tokens,
  ...agents,
  ...notifications,
  ...backups,
} satisfies Record<OperationName, (cluster: Cluster, actor: Actor, input: never) => unknown>;

/** The Directory keeps the list of clusters, so those endpoints have no operation here. */
export type OperationName = Exclude<EndpointName, keyof typeof clusterEndpoints>;
type ArgumentsOf<Name extends OperationName> = Parameters<(typeof operations)[Name]>;
export type InputFor<Name extends OperationName> =
  ArgumentsOf<Name> extends [unknown, Actor, infer Input] ? Input : unknown;
export type OutputOf<Name extends OperationName> = ReturnType<(typeof operations)[Name]>;
