import type { Job } from "../../scheduling/model/job.ts";
import { Outbox } from "./outbox.ts";

/** What belongs to the handling of one event. Nothing in it outlives that step. */
export class Step {
  readonly nowMs: number;
  readonly outbox = new Outbox();
  /** The jobs whose watchers must be told, by id. */
  readonly changedJobs = new Map<number, Job>();
  /** The jobs of which a log or outputs have been stored, by id. */
  readonly storedJobs = new Map<number, Pick<Job, "id" | "jobSetId">>();

  constructor(nowMs: number) {
    this.nowMs = nowMs;
  }
}
