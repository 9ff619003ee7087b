import path from "node:path";
import { readRecord, withoutDisk, writeRecord } from "../../src/node/files.ts";
import type { Reason } from "../../src/protocol/fields.ts";
import { formatMemory } from "../../src/protocol/format.ts";
import type { GpuUsage } from "../../src/protocol/job.ts";
import type { Card } from "../../src/protocol/worker.ts";
import type { Execution } from "../attempts/execution.ts";
import { appendNotice } from "../logs/attempt-log.ts";
import { type Meter, newMeter, record, usageOf } from "./usage-meter.ts";

/** One sample over the share may be a passing peak. */
const SAMPLES_OVER_SHARE_MAX = 3;
/**
 * Limits for one process on a card that its job does not hold. Merely querying a card makes a context of some hundreds
 * of MiB, or over 1 GB under older CUDA libraries, and the context lasts as long as the process.
 */
const UNHELD = { warnMiB: 768, stopMiB: 1536, stopAfterMs: 30_000 };
const UNHELD_CAUSE =
  "it probably ignores or overwrites the visible-devices variable that labq sets, as deepspeed does with --num_gpus or --include";
const VISITORS_FIRST = { waitMs: 4000, onceInMs: 15_000 };
const REPORT_GAP_SECONDS = 60;
const REFRESH_SECONDS = 900;
/** A peak is worth reporting once it is this many times the last one reported. */
const PEAK_GROWTH = 1.1;

/** Records one attempt's use of GPUs, and stops the attempt if it goes over its share or works on a card that it does not hold. */
export class GpuJob {
  readonly execution: Execution;
  /** Whether its owner is at work in it, so that its cards do not count as idle. */
  readonly isAttended: () => boolean;
  readonly #report: (usage: GpuUsage) => void;
  readonly #meterFile: string;
  readonly #meter: Meter;
  /** By card id, since when the job has been over the stopping limit on a card that it does not hold. */
  readonly #unheldSinceMs = new Map<string, number>();
  #samplesOverShare = 0;
  #visitorsStoppedAtMs = Number.NEGATIVE_INFINITY;
  #reported: { seconds: number; usage: GpuUsage } | undefined;

  constructor(execution: Execution, report: (usage: GpuUsage) => void, isAttended = () => false) {
    this.isAttended = isAttended;
    this.execution = execution;
    this.#report = report;
    this.#meterFile = path.join(execution.dir, "usage.json");
    this.#meter = readRecord<Meter>(this.#meterFile) ?? newMeter();
  }

  get id(): number {
    return this.execution.entry.order.ref.jobId;
  }

  get hasStarted(): boolean {
    return this.execution.main() !== undefined;
  }

  get cardIds(): string[] {
    return this.execution.entry.order.gpus;
  }

  /** Null for whole cards. */
  get shareMiB(): number | null {
    return this.execution.entry.order.vramMiB;
  }

  usage(): GpuUsage | undefined {
    return this.#meter.samples > 0 || this.#meter.unheldCardWarning ? usageOf(this.#meter) : undefined;
  }

  /** `usedMiB` is the job's memory on the card where it uses most. */
  observe(usedMiB: number, utilizationPercent: number | null, nowMs: number): void {
    const seconds = Math.max(0, Math.round((nowMs - this.execution.entry.startedAtMs) / 1000));
    record(this.#meter, [seconds, usedMiB, utilizationPercent]);
    this.#enforceShare(usedMiB, nowMs);
    const usage = usageOf(this.#meter);
    if (this.#isReportDue(usage, seconds)) {
      this.#reported = { seconds, usage };
      this.#report(usage);
    }
    withoutDisk(() => writeRecord(this.#meterFile, this.#meter));
  }

  /** `usedMiB` is that of the job's largest process on the card, and 0 if it has none there or holds the card. */
  observeUnheld(card: Card, usedMiB: number, nowMs: number): void {
    if (usedMiB <= UNHELD.stopMiB) this.#unheldSinceMs.delete(card.id);
    else if (!this.#unheldSinceMs.has(card.id)) this.#unheldSinceMs.set(card.id, nowMs);
    if (usedMiB <= UNHELD.warnMiB) return;

    const cause = this.cardIds.length > 0 ? UNHELD_CAUSE : `it asked for no GPU (see --gpus), and ${UNHELD_CAUSE}`;
    const message = `used ${formatMemory(usedMiB)} of card ${card.id} (${card.model}), which it does not hold; ${cause}`;
    this.#meter.peakMiB = Math.max(this.#meter.peakMiB, usedMiB);
    if (!this.#meter.unheldCardWarning) this.#warnOfUnheld(message);
    if (nowMs - (this.#unheldSinceMs.get(card.id) ?? nowMs) >= UNHELD.stopAfterMs)
      this.#stopFor({ code: "gpu_not_held", message }, nowMs);
  }

  #warnOfUnheld(finding: string): void {
    const limit = `over ${formatMemory(UNHELD.stopMiB)} of such a card for ${UNHELD.stopAfterMs / 1000} s`;
    const message = `the job ${finding}. A job that keeps ${limit} is stopped`;
    this.#meter.unheldCardWarning = { code: "gpu_not_held", message };
    this.#report(usageOf(this.#meter));
    withoutDisk(() => {
      appendNotice(this.execution.dir, message);
      writeRecord(this.#meterFile, this.#meter);
    });
  }

  #enforceShare(usedMiB: number, nowMs: number): void {
    const { shareMiB } = this;
    this.#samplesOverShare = shareMiB !== null && usedMiB > shareMiB ? this.#samplesOverShare + 1 : 0;
    if (shareMiB === null || this.#samplesOverShare < SAMPLES_OVER_SHARE_MAX) return;
    const message = `used ${usedMiB} MiB of GPU memory, and its share is ${shareMiB} MiB (${formatMemory(shareMiB)})`;
    this.#stopFor({ code: "vram_exceeded", message }, nowMs);
  }

  /** What the owner has started inside the job may be the cause, so that goes first. The job goes if the excess lasts. */
  #stopFor(reason: Reason, nowMs: number): void {
    const { visitors } = this.execution;
    const sinceMs = nowMs - this.#visitorsStoppedAtMs;
    if (visitors.haveCome && visitors.whyStopped === undefined && sinceMs > VISITORS_FIRST.onceInMs) {
      this.#visitorsStoppedAtMs = nowMs;
      visitors.stop(`the job and what had entered it ${reason.message}`);
    } else if (sinceMs > VISITORS_FIRST.waitMs) {
      this.execution.stop(reason);
    }
  }

  /** Each report is a billed write, so only a higher peak or a changed warning is reported promptly. */
  #isReportDue(usage: GpuUsage, seconds: number): boolean {
    if (!this.#reported) return true;
    const sinceSeconds = seconds - this.#reported.seconds;
    const codesOf = ({ warnings }: GpuUsage) => warnings.map(({ code }) => code).join();
    const hasChanged =
      usage.peakVramMiB > this.#reported.usage.peakVramMiB * PEAK_GROWTH ||
      codesOf(usage) !== codesOf(this.#reported.usage);
    return sinceSeconds >= (hasChanged ? Math.min(REPORT_GAP_SECONDS, seconds / 4) : REFRESH_SECONDS);
  }
}
