import type { TokenView, UserView } from "../../protocol/access.ts";
import { FIRST_MARK, type Mark } from "../../scheduling/limits/retention.ts";
import type { Host, Sql } from "../host.ts";
import { AttemptStore } from "./attempts.ts";
import { AuditLog } from "./audit.ts";
import { clusterIdOf } from "./cluster-id.ts";
import { DatasetStore } from "./data/datasets.ts";
import { TreeStore } from "./data/trees.ts";
import { DependencyStore } from "./dependencies.ts";
import { Footprints } from "./footprints.ts";
import { JobIds } from "./job-ids.ts";
import { JobSetStore } from "./job-sets.ts";
import { JobStore } from "./jobs.ts";
import { Ledger } from "./ledger.ts";
import { OpenBackup } from "./open-backup.ts";
import { QueueStore } from "./queues.ts";
import { Cell, RecordTable } from "./records.ts";
import { SecretStore } from "./secrets.ts";
import { SettingsStore } from "./settings.ts";
import { SnapshotStore } from "./snapshots.ts";
import { UsageStore } from "./usage.ts";
import { WriteMeter } from "./write-meter.ts";

/** How far expiry has come. A job's files are gone if the job ended no later than their mark. */
export interface Expired {
  log: Mark;
  outputs: Mark;
  /** The highest id to have left the database, which must not be given out again. */
  lastJobId: number;
}

export type Stores = ReturnType<typeof openStores>;

/** The tables that any room may read. The schema must be current. */
export function openStores(host: Host, sql: Sql) {
  const ledger = new Ledger(sql);
  const jobs = new JobStore(sql, ledger);
  const expired = new Cell<Expired>(sql, "expired", { log: FIRST_MARK, outputs: FIRST_MARK, lastJobId: 0 });
  const meter = new WriteMeter(host);
  const lastJobId = Math.max(jobs.lastId(), expired.value.lastJobId);
  return {
    jobs,
    ledger,
    expired,
    meter,
    attempts: new AttemptStore(sql),
    clusterId: clusterIdOf(sql, host),
    ids: new JobIds(sql, lastJobId),
    footprints: new Footprints(sql),
    jobSets: new JobSetStore(sql),
    dependencies: new DependencyStore(sql),
    queues: new QueueStore(sql, lastJobId),
    usage: new UsageStore(sql),
    tokens: new RecordTable<TokenView>(sql, "tokens", "id"),
    people: new RecordTable<Omit<UserView, "roles">>(sql, "people", "name"),
    secrets: new SecretStore(sql),
    snapshots: new SnapshotStore(sql),
    trees: new TreeStore(sql),
    datasets: new DatasetStore(sql),
    audit: new AuditLog(sql),
    openBackup: new OpenBackup(host.sql),
    settings: new SettingsStore(sql),
  };
}
