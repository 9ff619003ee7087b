import { type FrameOf, keyOf } from "../../protocol/frames.ts";
import type { JobView } from "../../protocol/job.ts";
import { continuing, METRICS_FEATURE, type MetricsSummary, viewMetrics } from "../../protocol/metrics.ts";
import { refOf } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";

/** How long an answer is waited for. A job whose agent gives none is shown with its stored values. */
const PATIENCE_MS = 2000;
/** Listings share an answer for this long, since each would otherwise cost a message from every worker. */
const SHARED_MS = 500;

interface Question extends PromiseWithResolvers<MetricsSummary | undefined> {
  askedAtMs: number;
}

/** Brings running jobs' metrics up to date. They are asked for when somebody looks, and the answers are never stored. */
export class FreshMetrics {
  /** By worker and attempt. */
  readonly #recent = new Map<string, Question>();

  receive(workerId: string, { ref, metrics }: FrameOf<"metrics">): void {
    this.#recent.get(`${workerId} ${keyOf(ref)}`)?.resolve(metrics);
  }

  /** Call within a step. Resolves when the views have been changed. */
  async refresh(
    { scheduling, step }: Parts<"scheduling" | "step">,
    views: JobView[],
    isListing: boolean,
  ): Promise<void> {
    const refreshes = views.map(async (view) => {
      const attempt = scheduling.liveJobs.get(view.id)?.attempt;
      const leader = attempt?.placements[0];
      const worker = leader?.state === "running" ? scheduling.fleet.workers.get(leader.workerId) : undefined;
      if (!attempt || !worker || worker.isUnresponsive) return;
      const { id, connectionId, features } = worker.record;
      if (connectionId === null || !features?.includes(METRICS_FEATURE)) return;

      const ref = refOf(view.id, attempt);
      const key = `${id} ${keyOf(ref)}`;
      let question = this.#recent.get(key);
      if (!question || !isListing || step.nowMs - question.askedAtMs >= SHARED_MS) {
        step.outbox.tell(worker.record, { type: "askMetrics", ref });
        question = this.#expect(key, step.nowMs);
      }
      const summary = await question.promise;
      if (summary) Object.assign(view, viewMetrics(continuing(view.metrics, summary)));
    });
    await Promise.all(refreshes);
  }

  #expect(key: string, askedAtMs: number): Question {
    const question = { ...Promise.withResolvers<MetricsSummary | undefined>(), askedAtMs };
    // The next answer serves an earlier question too.
    void question.promise.then(this.#recent.get(key)?.resolve);
    this.#recent.set(key, question);
    setTimeout(() => {
      question.resolve(undefined);
      if (this.#recent.get(key) === question) this.#recent.delete(key);
    }, PATIENCE_MS);
    return question;
  }
}
