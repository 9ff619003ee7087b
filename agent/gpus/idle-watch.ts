import type { Device } from "../devices/device.ts";
import type { GpuJob } from "./gpu-job.ts";
import { IDLE_PERCENT } from "./usage-meter.ts";

/** Anything may have happened in a longer gap between samples. */
const GAP_MS_MAX = 20_000;

interface Spell {
  sinceMs: number;
  sampledAtMs: number;
  /** What the card held, and who held the card. */
  load: string;
}

/** Times how long each held card has been seen idle, in an unbroken run of samples. */
export class IdleWatch {
  /** By card id. */
  #spells = new Map<string, Spell>();

  observe(devices: Device[], jobs: GpuJob[], nowMs: number): void {
    const spells = new Map<string, Spell>();
    for (const { card, usedMiB, utilizationPercent } of devices) {
      const holders = jobs.filter(({ cardIds }) => cardIds.includes(card.id));
      const isBusy = utilizationPercent === null || utilizationPercent > IDLE_PERCENT;
      if (holders.length === 0 || isBusy || holders.some((job) => !job.hasStarted || job.isAttended())) continue;
      // Short bursts of work fall between samples, but most change the memory in use.
      const load = `${usedMiB} ${holders.map(({ id }) => id)}`;
      const last = this.#freshSpell(card.id, nowMs);
      spells.set(card.id, { sinceMs: last?.load === load ? last.sinceMs : nowMs, sampledAtMs: nowMs, load });
    }
    this.#spells = spells;
  }

  /** Undefined unless the card is idle now. */
  idleSecondsOf(cardId: string, nowMs: number): number | undefined {
    const spell = this.#freshSpell(cardId, nowMs);
    return spell && Math.round((spell.sampledAtMs - spell.sinceMs) / 1000);
  }

  #freshSpell(cardId: string, nowMs: number): Spell | undefined {
    const spell = this.#spells.get(cardId);
    return spell && nowMs - spell.sampledAtMs <= GAP_MS_MAX ? spell : undefined;
  }
}
