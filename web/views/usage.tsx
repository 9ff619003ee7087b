import uPlot from "uplot";
import type { AnswerOf } from "../../src/protocol/endpoints.ts";
import { formatNumber } from "../../src/protocol/format.ts";
import { formatAmount } from "../amounts.ts";
import { distinctColorsOf, NEUTRAL_COLOR } from "../colors.ts";
import { percentOf } from "../format.ts";
import { Loaded, Panel, Table } from "../parts/layout.tsx";
import { Person } from "../parts/marks.tsx";
import { Plot } from "../parts/plot.tsx";
import { hrefOf, type Query } from "../route.ts";
import { useLive } from "../use-live.ts";

const HOUR_SECONDS = 3600;
const AXIS_HOURS_MIN = 0.01;
const WEEK = { name: "week", label: "7 days", steps: 7, stepHours: 24 };
const RANGES = [
  { name: "day", label: "24 hours", steps: 24, stepHours: 1 },
  WEEK,
  { name: "month", label: "30 days", steps: 30, stepHours: 24 },
  { name: "quarter", label: "90 days", steps: 90, stepHours: 24 },
];

type Range = typeof WEEK;
type Usage = AnswerOf<"getUsage">;

export function UsageView({ query }: { query: Query }) {
  const range = RANGES.find(({ name }) => name === query.range) ?? WEEK;
  const live = useLive(
    range.name,
    (client) => client.call("getUsage", { query: { since: startOf(range), stepHours: range.stepHours } }),
    { gapMsMin: 5000 },
  );
  return (
    <>
      <div class="heading">
        <h1>Usage</h1>
        <nav class="tools" aria-label="Range">
          {RANGES.map(({ name, label }) => (
            <a key={name} href={hrefOf("usage", { range: name })} aria-current={name === range.name}>
              {label}
            </a>
          ))}
        </nav>
      </div>
      <Loaded live={live}>
        {(usage) =>
          usage.usage.length === 0 ? (
            <p class="panel empty">Nothing has run in this time.</p>
          ) : (
            <Report usage={usage} range={range} />
          )
        }
      </Loaded>
    </>
  );
}

/** Days begin at the reader's midnight. */
function startOf({ steps, stepHours }: Range): string {
  const last = stepHours === 1 ? Date.now() : new Date().setHours(0, 0, 0, 0);
  return new Date(last - (steps - 1) * stepHours * HOUR_SECONDS * 1000).toISOString();
}

function Report({ usage, range }: { usage: Usage; range: Range }) {
  const people = [...new Set(usage.usage.map(({ owner }) => owner))]
    .map((name) => {
      const rows = usage.usage.filter(({ owner }) => owner === name);
      const sum = (field: "gpuHours" | "cpuHours") => rows.reduce((hours, row) => hours + row[field], 0);
      return { name, queues: rows.map(({ queue }) => queue), gpuHours: sum("gpuHours"), cpuHours: sum("cpuHours") };
    })
    .sort((a, b) => b.gpuHours - a.gpuHours);
  const colors = distinctColorsOf(people.map(({ name }) => name));
  const total = people.reduce((hours, { gpuHours }) => hours + gpuHours, 0);
  return (
    <>
      <Panel
        title={`GPU-hours by the ${range.stepHours === 1 ? "hour" : "day"}`}
        tools={<span class="quiet">{formatAmount(total)} in all</span>}
      >
        <StackedBars usage={usage} range={range} colors={colors} hasOthers={people.length > colors.size} />
      </Panel>
      <Panel title="By person">
        <Table columns={["Person", ["GPU-hours", "number"], "Share", ["CPU-hours", "wide number"], ["Queues", "wide"]]}>
          {people.map(({ name, queues, gpuHours, cpuHours }) => {
            const color = colors.get(name) ?? NEUTRAL_COLOR;
            return (
              <tr key={name}>
                <td class="wraps">
                  <a href={hrefOf("jobs", { owner: name })}>
                    <Person name={name} color={color} />
                  </a>
                </td>
                <td class="number">{formatAmount(gpuHours)}</td>
                <td class="stretches">
                  <div class="track">
                    <div style={{ width: percentOf(gpuHours, total), background: color }} />
                  </div>
                </td>
                <td class="wide number">{formatAmount(cpuHours)}</td>
                <td class="wide wraps quiet">{queues.join(", ")}</td>
              </tr>
            );
          })}
        </Table>
      </Panel>
    </>
  );
}

interface BarsProps {
  usage: Usage;
  range: Range;
  colors: Map<string, string>;
  hasOthers: boolean;
}

function StackedBars({ usage, range, colors, hasOthers }: BarsProps) {
  const named = [...colors.keys()];
  const [firstSeconds, stepSeconds] = [Date.parse(usage.since) / 1000, range.stepHours * HOUR_SECONDS];
  const times = Array.from({ length: range.steps }, (_, step) => firstSeconds + step * stepSeconds);
  const layers = [...named, ...(hasOthers ? ["the others"] : [])].map((label) => ({
    label,
    color: colors.get(label) ?? NEUTRAL_COLOR,
    hours: times.map(() => 0),
  }));
  for (const { at, owner, gpuHours } of usage.series ?? []) {
    const hours = layers.at(named.indexOf(owner))?.hours ?? [];
    const step = Math.round((Date.parse(at) / 1000 - firstSeconds) / stepSeconds);
    hours[step] = (hours[step] ?? 0) + gpuHours;
  }
  // To stack the bars, each is as tall as its layer plus all later layers, which are then drawn on top.
  const heights = layers.map((_, index) =>
    times.map((_, step) => layers.slice(index).reduce((sum, { hours }) => sum + (hours[step] ?? 0), 0)),
  );
  const format = new Intl.DateTimeFormat(
    undefined,
    range.stepHours === 1 ? { timeStyle: "short" } : { month: "short", day: "numeric" },
  );
  // A day is named from its noon, since daylight saving can move its start into the day before.
  const nameOf = (seconds: number) => format.format((seconds + (range.stepHours === 1 ? 0 : stepSeconds / 2)) * 1000);
  const bars = layers.map(
    ({ label, color, hours }): uPlot.Series => ({
      label,
      fill: color,
      width: 0,
      points: { show: false },
      paths: uPlot.paths.bars?.({ size: [0.72, 96] }),
      value: (_plot, _height, _series, step) => (step === null ? "–" : formatAmount(hours[step] ?? 0)),
    }),
  );
  return (
    <Plot
      label="GPU-hours over time, stacked by person"
      heightPx={300}
      data={[times, ...heights]}
      series={[{ label: "When", value: (_, seconds) => (seconds === null ? "–" : nameOf(seconds)) }, ...bars]}
      scales={{
        x: { time: false, range: [firstSeconds - stepSeconds / 2, firstSeconds + (range.steps - 0.5) * stepSeconds] },
        y: { range: [0, Math.max(AXIS_HOURS_MIN, ...(heights[0] ?? [])) * 1.05] },
      }}
      x={{
        splits: ({ width }) => times.filter((_, step) => step % Math.ceil((range.steps * 90) / width) === 0),
        values: (_, ticks) => ticks.map(nameOf),
      }}
      y={{ size: 52, values: (_, ticks) => ticks.map((tick) => formatNumber(tick, 4)) }}
    />
  );
}
