import type uPlot from "uplot";
import { formatDuration, formatMemory, formatNumber } from "../../../src/protocol/format.ts";
import type { AttemptView } from "../../../src/protocol/job.ts";
import type { JobSpec } from "../../../src/protocol/job-spec.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import { Panel } from "../../parts/layout.tsx";
import { Plot } from "../../parts/plot.tsx";
import { useLive } from "../../use-live.ts";

const HEIGHT_PX = 170;
const TICKS_SECONDS = [
  1,
  5,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => hours * 3600),
];
const TIME_AXIS: uPlot.Axis = { incrs: TICKS_SECONDS, space: 64, values: (_, ticks) => ticks.map(formatDuration) };
const TIME: uPlot.Series = {
  label: "After",
  value: (_, seconds) => (seconds === null ? "–" : formatDuration(seconds)),
};

export function GpuPlots({ spec, attempt }: { spec: JobSpec; attempt: AttemptView }) {
  const { series = [], peakVramMiB = 0, meanUtilizationPercent } = attempt.usage;
  const { value: cardGb } = useLive(
    `cards of ${attempt.attempt}`,
    async (client) => {
      if (!spec.gpus || spec.vramGb) return null;
      const held = (await client.call("listWorkers")).workers.flatMap(({ name, gpus }) =>
        gpus.filter(({ id }) => attempt.placements.some((each) => each.worker === name && each.gpus.includes(id))),
      );
      return held.length > 0 ? Math.max(...held.map(({ memoryMiB }) => memoryMiB)) / MIB_PER_GB : null;
    },
    { isFixed: true },
  );

  const reservedGb = spec.vramGb ?? cardGb ?? null;
  const times = series.map(([seconds]) => seconds);
  const x: uPlot.Scale = { time: false, range: [0, Math.max(10, ...times)] };
  const topGb = Math.max(reservedGb ?? 0, peakVramMiB / MIB_PER_GB, 0.1) * 1.1;
  const line = (label: string, unit: string, stroke: string): uPlot.Series => ({
    label,
    stroke,
    width: 2,
    points: { show: series.length === 1 },
    value: (_, amount) => (amount === null ? "–" : `${formatNumber(amount, 1)}${unit}`),
  });
  const axis = (unit: string): uPlot.Axis => ({
    values: (_, ticks) => ticks.map((tick) => `${formatNumber(tick)}${unit}`),
  });
  return (
    <div class="plots">
      <Panel
        title="GPU memory"
        tools={
          <span class="quiet">
            peak {formatMemory(peakVramMiB)}
            {reservedGb && ` of ${formatMemory(reservedGb * MIB_PER_GB)}`}
          </span>
        }
      >
        <Plot
          label="Memory of its fullest card over time, against its reservation"
          heightPx={HEIGHT_PX}
          data={[times, series.map(([, mebibytes]) => mebibytes / MIB_PER_GB), times.map(() => reservedGb)]}
          series={[
            TIME,
            { ...line("Used", " GB", "#4c7fe8"), fill: "#4c7fe822" },
            { ...line("Reserved", " GB", "#d9822b"), dash: [6, 5] },
          ]}
          scales={{ x, y: { range: [0, topGb] } }}
          x={TIME_AXIS}
          y={axis(" GB")}
        />
      </Panel>
      {typeof meanUtilizationPercent === "number" && (
        <Panel title="GPU utilisation" tools={<span class="quiet">mean {meanUtilizationPercent}%</span>}>
          <Plot
            label="Utilisation of its cards over time"
            heightPx={HEIGHT_PX}
            data={[times, series.map(([, , percent]) => percent)]}
            series={[TIME, { ...line("Busy", "%", "#1a9e84"), fill: "#1a9e8422" }]}
            scales={{ x, y: { range: [0, 100] } }}
            x={TIME_AXIS}
            y={axis("%")}
          />
        </Panel>
      )}
    </div>
  );
}
