import { sleep } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { watchJobSet } from "../../src/client/watch.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { hasEnded, progressOf } from "../../src/protocol/job-states.ts";
import { say } from "../terminal/output.ts";
import type { Submitter } from "./plan.ts";
import { Tally } from "./tally.ts";

/** Small batches let the scheduler serve other people between them. */
const JOBS_PER_REQUEST = 50;
const DELAY_POLL_MS = 100;

interface Target {
  params: { queue: string; set: string };
  /** The sequence number of the job set's last event before this run. */
  afterSeq: number;
  /** The job set has unfinished jobs from before this run, so it must not be cancelled as a whole. */
  isShared: boolean;
  ids: number[];
}

/** The submitting, following and cancelling of one load test's jobs. */
export class LoadTest {
  readonly tally = new Tally();
  readonly #client: Client;
  readonly #submitters: Submitter[];
  readonly #targets = new Map<string, Target>();
  readonly #toldRefusals = new Set<string>();
  readonly #failure = Promise.withResolvers<never>();
  #isStopped = false;

  constructor(client: Client, submitters: Submitter[]) {
    this.#client = client;
    this.#submitters = submitters;
    this.failure.catch(() => {});
  }

  /** Rejects if events can no longer be followed. */
  get failure(): Promise<never> {
    return this.#failure.promise;
  }

  /** Makes the queues that are absent, if the caller may. */
  async prepare(): Promise<void> {
    const isAdmin = (await this.#client.call("getCaller")).role === "admin";
    if (!isAdmin) say("only an admin makes queues, so the test uses them as they are");
    for (const { queue, jobSet: set, weight } of this.#submitters) {
      if (isAdmin)
        await this.#client.call("putQueue", { params: { queue }, body: { weight }, headers: { "if-none-match": "*" } });
      const earlier = await this.#client.call("getJobSet", { params: { queue, set } }).catch((error) => {
        if (!hasStatus(error, 404)) throw error;
      });
      const { ended, total } = earlier ? progressOf(earlier.counts) : { ended: 0, total: 0 };
      this.#targets.set(`${queue}/${set}`, {
        params: { queue, set },
        afterSeq: earlier?.lastSeq ?? 0,
        isShared: ended < total,
        ids: [],
      });
    }
  }

  async submit(isFollowed: boolean): Promise<void> {
    const beganMs = performance.now();
    await Promise.all(this.#submitters.map((submitter) => this.#submitAs(submitter, beganMs, isFollowed)));
  }

  /** Call before `cancel`, and wait for `submit` to return. */
  stopSubmitting(): void {
    this.#isStopped = true;
  }

  async cancel(): Promise<void> {
    for (const { params, isShared, ids } of this.#targets.values()) {
      const unfinished = ids.filter((id) => !hasEnded(this.tally.stateOf(id)));
      if (isShared) for (const id of unfinished) await this.#client.call("cancelJob", { params: { id } });
      else if (unfinished.length > 0) await this.#client.call("cancelJobSet", { params });
    }
  }

  async #submitAs({ queue, jobSet, batches }: Submitter, beganMs: number, isFollowed: boolean): Promise<void> {
    const target = this.#targets.get(`${queue}/${jobSet}`);
    for (const { spec, count, delayMs } of batches) {
      while (!this.#isStopped && performance.now() < beganMs + delayMs) await sleep(DELAY_POLL_MS);
      for await (const results of this.#client.submitAll(this.#repeat(spec, count), JOBS_PER_REQUEST)) {
        for (const result of results) {
          if ("error" in result) {
            this.#noteRefusal(result.error.message);
            continue;
          }
          this.tally.addOwn(result.id);
          // A set can be watched only once it has a job.
          if (target?.ids.push(result.id) === 1 && isFollowed) this.#follow(target).catch(this.#failure.reject);
        }
      }
    }
  }

  *#repeat(spec: JobSpec, count: number): Generator<JobSpec> {
    for (let made = 0; made < count && !this.#isStopped; made++) yield spec;
  }

  async #follow({ params, afterSeq }: Target): Promise<void> {
    for await (const { events } of watchJobSet(this.#client, params, afterSeq, say)) {
      for (const { jobId, state } of events) this.tally.record(jobId, state);
    }
  }

  #noteRefusal(message: string): void {
    this.tally.refused++;
    if (!this.#toldRefusals.has(message)) say(`a job was refused: ${message}`);
    this.#toldRefusals.add(message);
  }
}
