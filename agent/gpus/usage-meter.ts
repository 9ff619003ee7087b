import type { Reason } from "../../src/protocol/fields.ts";
import { formatDuration, formatMemory } from "../../src/protocol/format.ts";
import { type GpuUsage, USAGE_POINTS_MAX } from "../../src/protocol/job.ts";

const WARM_UP_SECONDS = 300;
const LEAK_EVIDENCE_SECONDS = 600;
const LEAK_GROWTH = 1.1;
const LEAK_WINDOWS = 4;
const IDLE_SECONDS = 1800;
export const IDLE_PERCENT = 1;

type Point = GpuUsage["series"][number];

/** All that is kept of a job's samples. Plain data, so that a restarted agent can carry on from it. */
export interface Meter {
  samples: number;
  peakMiB: number;
  sumMiB: number;
  utilizationSamples: number;
  peakPercent: number;
  sumPercent: number;
  /** Every `stride`th sample. When the series is full, every other point is dropped and the stride doubles. */
  series: Point[];
  stride: number;
  /** When the job first held any GPU memory. */
  loadedAtSeconds: number | null;
  /** The job's memory at the end of its warm-up. */
  baselineMiB: number | null;
  busyAtSeconds: number;
  latest: Point;
  /** Set for good once the job has worked on a card that it does not hold. */
  unheldCardWarning?: Reason;
}

export function newMeter(): Meter {
  const zeros = {
    samples: 0,
    peakMiB: 0,
    sumMiB: 0,
    utilizationSamples: 0,
    peakPercent: 0,
    sumPercent: 0,
    busyAtSeconds: 0,
  };
  return { ...zeros, series: [], stride: 1, loadedAtSeconds: null, baselineMiB: null, latest: [0, 0, null] };
}

export function record(meter: Meter, point: Point): void {
  const [seconds, usedMiB, percent] = point;
  meter.latest = point;
  meter.peakMiB = Math.max(meter.peakMiB, usedMiB);
  meter.sumMiB += usedMiB;
  if (percent !== null) {
    meter.utilizationSamples++;
    meter.peakPercent = Math.max(meter.peakPercent, percent);
    meter.sumPercent += percent;
  }
  if (percent === null || percent > IDLE_PERCENT) meter.busyAtSeconds = seconds;
  if (usedMiB > 0) meter.loadedAtSeconds ??= seconds;
  if (meter.loadedAtSeconds !== null && seconds >= meter.loadedAtSeconds + WARM_UP_SECONDS)
    meter.baselineMiB ??= usedMiB;

  if (meter.samples++ % meter.stride === 0) meter.series.push(point);
  if (meter.series.length >= USAGE_POINTS_MAX) {
    meter.series = meter.series.filter((_, index) => index % 2 === 0);
    meter.stride *= 2;
  }
}

export function usageOf(meter: Meter): GpuUsage {
  const hasUtilization = meter.utilizationSamples > 0;
  return {
    peakVramMiB: meter.peakMiB,
    meanVramMiB: Math.round(meter.sumMiB / Math.max(1, meter.samples)),
    peakUtilizationPercent: hasUtilization ? meter.peakPercent : null,
    meanUtilizationPercent: hasUtilization ? Math.round(meter.sumPercent / meter.utilizationSamples) : null,
    series: [...meter.series],
    warnings: [meter.unheldCardWarning ?? null, findLeak(meter), findIdleness(meter)].filter(
      (warning) => warning !== null,
    ),
  };
}

/** A leak raises the lowest reading of each successive window. Loading a model late, or bursts of use, do not. */
function findLeak({ series, latest: [seconds, usedMiB], loadedAtSeconds, baselineMiB }: Meter): Reason | null {
  if (loadedAtSeconds === null || baselineMiB === null || usedMiB <= baselineMiB * LEAK_GROWTH) return null;
  const warmSeconds = seconds - loadedAtSeconds - WARM_UP_SECONDS;
  if (warmSeconds < LEAK_EVIDENCE_SECONDS) return null;
  const windowSeconds = Math.max(LEAK_EVIDENCE_SECONDS, warmSeconds / 2) / LEAK_WINDOWS;
  const lows = Array.from({ length: LEAK_WINDOWS }, (_, index) => {
    const end = seconds - (LEAK_WINDOWS - 1 - index) * windowSeconds;
    return Math.min(
      ...series.filter(([at]) => at > end - windowSeconds && at <= end).map(([, mebibytes]) => mebibytes),
    );
  });
  if (!lows.every((low, index) => Number.isFinite(low) && low > (lows[index - 1] ?? -1))) return null;
  const growth = `from ${formatMemory(baselineMiB)} after warm-up to ${formatMemory(usedMiB)}`;
  return { code: "vram_leak", message: `GPU memory is climbing steadily, ${growth}; it may be leaking` };
}

function findIdleness({ latest: [seconds], busyAtSeconds }: Meter): Reason | null {
  if (seconds - busyAtSeconds < IDLE_SECONDS) return null;
  return { code: "gpu_idle", message: `its GPUs have been idle for ${formatDuration(seconds - busyAtSeconds)}` };
}
