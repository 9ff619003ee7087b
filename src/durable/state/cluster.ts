import { RateLimiter } from "../../scheduling/limits/rate-limit.ts";
import type { WorkerRecord } from "../../scheduling/model/worker.ts";
import type { Host } from "../host.ts";
import { migrate } from "../storage/migrations.ts";
import { RecordTable } from "../storage/records.ts";
import { openStores, type Stores } from "../storage/stores.ts";
import { Announcer } from "./announcer.ts";
import { Chores } from "./chores.ts";
import { Deadlines } from "./deadlines.ts";
import { JobWriter } from "./job-writer.ts";
import { Notices } from "./notices.ts";
import { Offers } from "./offers.ts";
import { ReadingMeter } from "./reading-meter.ts";
import { SchedulingCache } from "./scheduling-cache.ts";
import type { Step } from "./step.ts";
import { WorkerWriter } from "./worker-writer.ts";

/** The parts of one cluster, as one step sees them. No part knows this list: each is given what it uses. */
export interface Cluster {
  readonly host: Host;
  readonly stores: Stores;
  readonly scheduling: SchedulingCache;
  readonly offers: Offers;
  readonly chores: Chores;
  readonly deadlines: Deadlines;
  readonly notices: Notices;
  readonly announcer: Announcer;
  readonly rateLimiter: RateLimiter;
  readonly readingMeter: ReadingMeter;
  readonly jobWriter: JobWriter;
  readonly workerWriter: WorkerWriter;
  readonly step: Step;
}

/** A function names the parts that it uses, and the compiler keeps it from the others. */
export type Parts<Names extends keyof Cluster> = Pick<Cluster, Names>;
export type LastingParts = Omit<Cluster, "step">;

/** Migrates the database, and builds from it the parts that last until the object hibernates or a step fails. */
export function openCluster(host: Host): LastingParts {
  migrate(host.sql);
  const announcer = new Announcer();
  const readingMeter = new ReadingMeter();
  const sql = announcer.watching(readingMeter.watching(host.sql));
  const stores = openStores(host, sql);
  const workerRecords = new RecordTable<WorkerRecord>(sql, "workers", "id");
  const chores = new Chores(sql);
  const scheduling = new SchedulingCache(sql, stores, chores, workerRecords.all());
  const offers = new Offers(scheduling, () => host.randomId());
  const notices = new Notices(sql, stores);
  const ofJobWriter = { stores, scheduling, offers, chores, deadlines: new Deadlines(), notices };
  return {
    ...ofJobWriter,
    host,
    announcer,
    rateLimiter: new RateLimiter(),
    readingMeter,
    jobWriter: new JobWriter(ofJobWriter),
    workerWriter: new WorkerWriter(workerRecords, scheduling, offers),
  };
}
