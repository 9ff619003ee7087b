import { sleep } from "../../src/client/backoff.ts";
import { sinceBootMs } from "../../src/node/processes.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { Card, CardReading } from "../../src/protocol/worker.ts";
import type { Source } from "../devices/device.ts";
import { type Attribution, Attributor } from "./attribution.ts";
import { CardWatch, isWorkingByHand } from "./card-watch.ts";
import type { GpuJob } from "./gpu-job.ts";
import { IdleWatch } from "./idle-watch.ts";
import { VendorCards } from "./vendor-cards.ts";

const SAMPLE_INTERVAL_MS = 5000;
/** How long an exit, or the first hello, waits for a tool that may be hanging. */
const SAMPLE_PATIENCE_MS = 3000;

/** Samples one vendor's cards, and keeps what the scheduler needs to know of them. */
export class VendorMonitor {
  readonly #onChange: () => void;
  readonly #note: (message: string) => void;
  readonly #vendor: VendorCards;
  readonly #jobs = new Set<GpuJob>();
  readonly #attributor = new Attributor();
  readonly #idleWatch = new IdleWatch();
  readonly #watches = new Map<string, CardWatch>();
  readonly #assessed = new Map<string, { card: Card; sample: Attribution }>();
  /** By card id, the job that has left the card since it was last measured. */
  readonly #unchecked = new Map<string, number>();
  #hasSampled = false;
  #current: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(source: Source, onChange: () => void, note: (message: string) => void) {
    this.#vendor = new VendorCards(source);
    this.#onChange = onChange;
    this.#note = note;
  }

  async start(): Promise<void> {
    await Promise.race([this.#sample(), sleep(SAMPLE_PATIENCE_MS)]);
    setInterval(() => void this.#sample(), SAMPLE_INTERVAL_MS).unref();
  }

  /** Why none of the cards can take a job now. */
  get fault(): string | null {
    return this.#hasSampled ? this.#vendor.fault : `its ${this.#vendor.source.vendor} tool has not answered yet`;
  }

  cards(): Card[] {
    return this.#vendor.devices.map(({ card }) => {
      const assessed = this.#assessed.get(card.id)?.card ?? { ...card, withheld: "has not been measured yet" };
      const jobId = this.#unchecked.get(card.id);
      return jobId === undefined
        ? assessed
        : { ...assessed, withheld: `has not been measured since job ${jobId} ended` };
    });
  }

  readings(): CardReading[] {
    if (this.#vendor.fault !== null) return [];
    return this.#vendor.devices.map(({ card, usedMiB, utilizationPercent, temperatureCelsius, powerWatts }) => {
      const working = this.#assessed.get(card.id)?.sample.foreign.filter(isWorkingByHand) ?? [];
      const byHand = working.slice(0, 32).map((each) => ({ user: each.user ?? "unknown", usedMiB: each.usedMiB }));
      const idleSeconds = this.#idleWatch.idleSecondsOf(card.id, sinceBootMs());
      return { id: card.id, usedMiB, utilizationPercent, temperatureCelsius, powerWatts, byHand, idleSeconds };
    });
  }

  indexOf(cardId: string): number | undefined {
    // During a fault the last report is stale, and a card that has dropped out may still take up a number.
    return this.fault === null ? this.#vendor.devices.find(({ card }) => card.id === cardId)?.cudaIndex : undefined;
  }

  admit(job: GpuJob): void {
    if (!this.#vendor.source.isStatic) this.#jobs.add(job);
  }

  /** Resolves once `cards` says whether the job's memory has been freed. */
  async release(job: GpuJob): Promise<void> {
    const cardIds = this.#vendor.devices
      .map(({ card }) => card.id)
      .filter((id) => job.cardIds.includes(id) || this.#assessed.get(id)?.sample.strays.has(job));
    if (!this.#jobs.has(job) || cardIds.length === 0) return void this.#jobs.delete(job);
    // A sample under way may include the job's memory, and would count it as foreign if the job were removed now.
    const sampled = this.#current.then(() => {
      if (this.#jobs.delete(job)) for (const id of cardIds) this.#watchOf(id).expectReturn(job.id, sinceBootMs());
      return this.#sample();
    });
    if (await Promise.race([sampled.then(() => true), sleep(SAMPLE_PATIENCE_MS)])) return;
    for (const id of cardIds) this.#unchecked.set(id, job.id);
    this.#onChange();
    void sampled.then(() => {
      for (const id of cardIds) this.#unchecked.delete(id);
      this.#onChange();
    });
  }

  /** Resolves after a sample that began no earlier than this call. Samples never overlap. */
  #sample(): Promise<void> {
    this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      this.#current = this.#measure().catch((error: unknown) =>
        this.#note(`cannot sample the GPUs: ${messageOf(error)}`),
      );
      return this.#current;
    });
    return this.#next;
  }

  async #measure(): Promise<void> {
    const { source, fault: faultBefore } = this.#vendor;
    if (source.isStatic && this.fault === null) return;
    const devices = await this.#vendor.refresh(sinceBootMs());
    const jobs = [...this.#jobs];
    const samples = await this.#attributor.attribute(devices, jobs);
    const nowMs = sinceBootMs();
    for (const sample of samples) {
      const { id } = sample.device.card;
      this.#assessed.set(id, { card: this.#watchOf(id).assess(sample, nowMs), sample });
    }
    this.#idleWatch.observe(this.#vendor.fault === null ? devices : [], jobs, nowMs);
    this.#hasSampled = true;
    const { fault } = this.#vendor;
    if (fault !== faultBefore)
      this.#note(fault ? `offering no ${source.vendor} cards: ${fault}` : `the ${source.vendor} cards are back`);
    this.#onChange();
    for (const job of jobs) if (this.#jobs.has(job)) observe(job, samples, nowMs);
  }

  #watchOf(cardId: string): CardWatch {
    const watch = this.#watches.get(cardId) ?? new CardWatch();
    this.#watches.set(cardId, watch);
    return watch;
  }
}

function observe(job: GpuJob, samples: Attribution[], nowMs: number): void {
  for (const { device, strays } of samples) job.observeUnheld(device.card, strays.get(job) ?? 0, nowMs);
  const own = samples.filter(({ usedByJob }) => usedByJob.has(job));
  if (own.length === 0) return;
  const percents = own.flatMap(({ device }) => device.utilizationPercent ?? []);
  const meanPercent = percents.length > 0 ? Math.round(percents.reduce((a, b) => a + b) / percents.length) : null;
  job.observe(Math.max(...own.map(({ usedByJob }) => usedByJob.get(job) ?? 0)), meanPercent, nowMs);
}
