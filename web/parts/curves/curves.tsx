import { useMemo } from "preact/hooks";
import uPlot from "uplot";
import type { JobView } from "../../../src/protocol/job.ts";
import { formatMetric } from "../../../src/protocol/metrics.ts";
import { amendQuery, type Query } from "../../route.ts";
import { Problem } from "../layout.tsx";
import { Plot } from "../plot.tsx";
import type { Curve } from "./series.ts";
import { useSeries } from "./use-series.ts";

/** Names that usually count a run's progress, with the best choice first. */
const COUNTERS = [/(^|[_/])step$/i, /^iter(ation)?$/i, /(^|[_/])epoch$/i];
/** As the value of `x` in the address. */
const IN_ORDER = "#";
/** A curve of so few points shows them, since one alone draws no line. */
const DOTTED_POINTS_MAX = 20;

export interface Run {
  job: JobView;
  label: string;
  color: string;
}

interface Props {
  runs: Run[];
  /** Holds the choice of `x`, `y` and `scale`. */
  query: Query;
  /** The metric to show until one is chosen. */
  preferred?: string;
  heightPx: number;
}

export function Curves({ runs, query, preferred, heightPx }: Props) {
  const { all, error } = useSeries(runs.map(({ job }) => job));
  const names = [...new Set(all.flatMap((series) => series?.names ?? []))];
  const counters = COUNTERS.flatMap((pattern) => names.filter((name) => pattern.test(name)));
  const firstKnown = (...choices: (string | undefined)[]) => choices.find((name) => name && names.includes(name));
  const x = query.x === IN_ORDER ? undefined : firstKnown(query.x, ...counters);
  const y = firstKnown(query.y, preferred, ...names.filter((name) => !counters.includes(name)), ...names);
  const isLog = query.scale === "log";
  const curves = useMemo(
    () => all.map((series): Curve => (series && y ? series.curve(x, y) : [[], []])),
    [x, y, all.length, ...all],
  );
  if (y === undefined) {
    const text = all.includes(undefined) ? "Loading…" : "No series of numbers is kept. It expires with the log.";
    return error ? <Problem message={error} /> : <p class="empty">{text}</p>;
  }

  const drawn = curves.map(([xs, ys]): Curve => [xs, ys.map((value) => (isLog && (value ?? 0) <= 0 ? null : value))]);
  const value = (_: uPlot, amount: number | null) => (typeof amount === "number" ? formatMetric(amount) : "–");
  const lines = runs.map(({ label, color }, index): uPlot.Series => {
    const points = { show: (curves[index]?.[0].length ?? 0) <= DOTTED_POINTS_MAX, size: 5, fill: color };
    return { label, stroke: color, width: 1.75, points, value };
  });
  return (
    <div class="curves">
      <div class="fields">
        <Choice label="Metric" name="y" value={y} names={names} />
        <Choice label="Against" name="x" value={x ?? IN_ORDER} names={[...names, IN_ORDER]} />
        <button type="button" aria-pressed={isLog} onClick={() => amendQuery({ scale: isLog ? undefined : "log" })}>
          Log scale
        </button>
      </div>
      <Problem message={error} />
      <Plot
        label={`${y} against ${x ?? "the order of the reports"}`}
        heightPx={heightPx}
        data={uPlot.join(drawn)}
        series={[{ label: x ?? "Report", value }, ...lines]}
        scales={{ x: { time: false }, y: { distr: isLog ? 3 : 1 } }}
        x={{ values: formatTicks, space: 70 }}
        y={{ values: formatTicks, size: 64 }}
      />
    </div>
  );
}

function formatTicks(_: uPlot, ticks: (number | null)[]): string[] {
  const isExtreme = (tick: number) => tick !== 0 && (Math.abs(tick) < 1e-3 || Math.abs(tick) >= 1e6);
  return ticks.map((tick) => {
    const rounded = Number(tick?.toPrecision(6));
    return tick === null ? "" : isExtreme(rounded) ? rounded.toExponential() : `${rounded}`;
  });
}

function Choice({ label, name, value, names }: { label: string; name: string; value: string; names: string[] }) {
  return (
    <label>
      {label}
      <select value={value} onChange={({ currentTarget }) => amendQuery({ [name]: currentTarget.value })}>
        {names.map((each) => (
          <option key={each} value={each}>
            {each === IN_ORDER ? "order of reports" : each}
          </option>
        ))}
      </select>
    </label>
  );
}
