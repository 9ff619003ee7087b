import { useMemo, useRef } from "preact/hooks";
import { rankBy } from "../../../src/client/ranking.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { Panel } from "../../parts/layout.tsx";
import { lazy } from "../../parts/lazy.tsx";
import { amendQuery, type Query } from "../../route.ts";
import { useSession } from "../../session.ts";
import { useMayRead } from "../job/rights.ts";
import { columnsOf, ID, varies } from "./columns.ts";
import { type Order, type Plotting, RunTable } from "./table.tsx";

const Curves = lazy(async () => (await import("../../parts/curves/curves.tsx")).Curves);

/** Each can be seen on both the light and the dark page. */
const COLORS = "#4c7fe8 #e07b1a #1a9e84 #d9434e #9463e0 #8c9a1c #d856a8 #1fa5c9 #a8744f #7b8494 #c9a00e #4fae3d".split(
  " ",
);
const FIRST_CURVES = 8;

/** The plot and the table. Until runs are ticked, the plot has the table's first. */
export function Runs({ jobs, query }: { jobs: JobView[]; query: Query }) {
  const { feed } = useSession();
  const mayRead = useMayRead(jobs);
  const columns = useMemo(() => columnsOf(jobs), [jobs]);
  const { sort = "" } = query;
  const column = columns.find(({ key }) => key === sort.replace(/^-/, "")) ?? ID;
  const order: Order = { column, isDescending: sort.startsWith("-") };
  const ranked = useMemo(() => rankBy(jobs, column.read, order.isDescending), [jobs, sort]);

  const hasCurve = (job: JobView) =>
    mayRead(job) && Object.values(job.metrics ?? {}).some((value) => typeof value === "number" || value === null);
  const plottable = ranked.filter(hasCurve);
  const ticked = query.runs?.split(",").map(Number);
  const plotted = ticked
    ? plottable.filter(({ id }) => ticked.includes(id)).slice(0, COLORS.length)
    : plottable.slice(0, FIRST_CURVES);
  const ids = plotted.map(({ id }) => id);
  const colors = useColors(ids);
  const plotting: Plotting = {
    colors,
    canToggle: (job) => colors.has(job.id) || (hasCurve(job) && colors.size < COLORS.length),
    toggle: ({ id }) =>
      amendQuery({ runs: (colors.has(id) ? ids.filter((each) => each !== id) : [...ids, id]).join() || "none" }),
  };
  const swept = columns.filter((each) => each.kind === "label" && varies(each, jobs));
  const labelOf = (job: JobView) => [job.id, ...swept.map(({ heading, read }) => `${heading}=${read(job) ?? ""}`)];

  const tools = (
    <span class="tools">
      <span class="quiet">
        {ticked ? "" : "The table's first "}
        {plotted.length} of {plottable.length}
      </span>
      {ticked && (
        <button type="button" class="link" onClick={() => amendQuery({ runs: undefined })}>
          Follow the table
        </button>
      )}
      {jobs.some(({ state }) => state === "running") && (
        <button type="button" class="link" onClick={() => feed.refresh()}>
          Read again
        </button>
      )}
    </span>
  );
  return (
    <>
      {plottable.length > 0 && (
        <Panel title="Curves" tools={tools}>
          {plotted.length === 0 ? (
            <p class="empty">Tick runs in the table to plot them.</p>
          ) : (
            <Curves
              runs={plotted.map((job) => ({ job, label: labelOf(job).join(" "), color: colors.get(job.id) ?? "" }))}
              query={query}
              preferred={column.kind === "metric" ? column.heading : undefined}
              heightPx={300}
            />
          )}
        </Panel>
      )}
      <Panel title="Runs">
        {!columns.some(({ kind }) => kind === "metric") ? (
          <p class="quiet">
            No job has reported metrics. A job does so by appending lines of JSON to the file <code>$LABQ_METRICS</code>
            .
          </p>
        ) : (
          !jobs.some(mayRead) && <p class="quiet">The curves are for those who may read these jobs' logs.</p>
        )}
        <RunTable
          jobs={ranked}
          columns={columns}
          order={order}
          plotting={plottable.length > 0 ? plotting : undefined}
          query={query}
        />
      </Panel>
    </>
  );
}

/** A run keeps its colour for as long as it is on the plot. */
function useColors(ids: number[]): Map<number, string> {
  const last = useRef(new Map<number, string>());
  const colors = new Map([...last.current].filter(([id]) => ids.includes(id)));
  const unused = COLORS.filter((color) => ![...colors.values()].includes(color));
  for (const id of ids) if (!colors.has(id)) colors.set(id, unused.shift() ?? "");
  last.current = colors;
  return colors;
}
