import type { clusterEndpoints } from "../../protocol/endpoints/clusters.ts";
import type { EndpointName } from "../../protocol/endpoints.ts";
import type { Actor } from "../access/actor.ts";
import type { Cluster } from "../state/cluster.ts";
import * as agents from "./agents.ts";
import * as backups from "./backups.ts";
import * as checks from "./checks.ts";
import * as checkpoints from "./data/checkpoints.ts";
import * as datasets from "./data/datasets.ts";
import * as files from "./data/files.ts";
import * as functions from "./data/functions.ts";
import * as inputs from "./data/inputs.ts";
import * as logs from "./data/logs.ts";
import * as series from "./data/series.ts";
import * as entering from "./entering.ts";
import * as prometheus from "./figures/prometheus.ts";
import * as stats from "./figures/stats.ts";
import * as usage from "./figures/usage.ts";
import * as jobControl from "./job-control.ts";
import * as jobSets from "./job-sets.ts";
import * as jobs from "./jobs.ts";
import * as browsers from "./people/browsers.ts";
import * as notifications from "./people/notifications.ts";
import * as secrets from "./people/secrets.ts";
import * as tokens from "./people/tokens.ts";
import * as users from "./people/users.ts";
import * as queues from "./queues.ts";
import * as settings from "./settings.ts";
import * as signals from "./signals.ts";
import * as bundles from "./slurm/bundles.ts";
import * as ledger from "./slurm/ledger.ts";
import * as steps from "./steps.ts";
import * as submit from "./submit.ts";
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
  ...logs,
  ...series,
  ...entering,
  ...bundles,
  ...ledger,
  ...steps,
  ...checks,
  ...files,
  ...checkpoints,
  ...datasets,
  ...functions,
  ...inputs,
  ...users,
  ...secrets,
  ...jobSets,
  ...queues,
  ...stats,
  ...settings,
  ...usage,
  ...prometheus,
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
