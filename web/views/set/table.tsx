import type { JobView } from "../../../src/protocol/job.ts";
import { formatMetric } from "../../../src/protocol/metrics.ts";
import { formatCount, titleOf } from "../../format.ts";
import { State } from "../../parts/marks.tsx";
import { amendQuery, hrefOf, type Query } from "../../route.ts";
import { type Column, ID, STATE } from "./columns.ts";

const FIRST_ROWS = 100;
const FIRST_METRICS = 12;

export interface Order {
  column: Column;
  isDescending: boolean;
}

export interface Plotting {
  /** Of the runs on the plot, by id. */
  colors: Map<number, string>;
  canToggle(job: JobView): boolean;
  toggle(job: JobView): void;
}

interface Props {
  /** In their order. */
  jobs: JobView[];
  columns: Column[];
  order: Order;
  plotting?: Plotting;
  query: Query;
}

export function RunTable({ jobs, columns, order, plotting, query }: Props) {
  const rowCount = Number(query.rows) || FIRST_ROWS;
  const metrics = columns.filter(({ kind }) => kind === "metric");
  const hidden = query.metrics === "all" ? [] : metrics.slice(FIRST_METRICS).filter((each) => each !== order.column);
  const shown = columns.filter((column) => !hidden.includes(column));
  return (
    <>
      <div class="scrolls runs">
        <table>
          <thead>
            <tr>
              {shown.map((column) => (
                <Heading key={column.key} column={column} order={order} />
              ))}
            </tr>
          </thead>
          <tbody>
            {jobs.slice(0, rowCount).map((job) => (
              <tr key={job.id}>
                {shown.map((column) => (
                  <td key={column.key} class={`of-${column.kind}`}>
                    <Cell job={job} column={column} plotting={plotting} />
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="tools">
        {jobs.length > rowCount && (
          <button type="button" onClick={() => amendQuery({ rows: `${2 * rowCount}` })}>
            Show more of {formatCount(jobs.length)} jobs
          </button>
        )}
        {hidden.length > 0 && (
          <button type="button" onClick={() => amendQuery({ metrics: "all" })}>
            Show all {metrics.length} metrics
          </button>
        )}
      </p>
    </>
  );
}

function Heading({ column, order }: { column: Column; order: Order }) {
  const direction = order.column !== column ? undefined : order.isDescending ? "descending" : "ascending";
  return (
    <th
      scope="col"
      class={`of-${column.kind}`}
      aria-sort={direction}
      title={column.kind === "fact" ? undefined : `A ${column.kind}`}
    >
      <button
        type="button"
        onClick={() => amendQuery({ sort: `${direction === "ascending" ? "-" : ""}${column.key}` })}
      >
        <bdi>{column.heading}</bdi>
      </button>
    </th>
  );
}

function Cell({ job, column, plotting }: { job: JobView; column: Column; plotting?: Plotting }) {
  if (column === STATE) return <State state={job.state} />;
  if (column !== ID) {
    const value = column.read(job);
    return value === undefined ? <span class="quiet">–</span> : <bdi>{formatMetric(value)}</bdi>;
  }
  return (
    <span class="run">
      {plotting && (
        <input
          type="checkbox"
          aria-label={`Plot job ${job.id}`}
          style={{ accentColor: plotting.colors.get(job.id) }}
          checked={plotting.colors.has(job.id)}
          disabled={!plotting.canToggle(job)}
          onChange={() => plotting.toggle(job)}
        />
      )}
      <a href={hrefOf(`jobs/${job.id}`)} title={titleOf(job.spec)}>
        {job.id}
      </a>
    </span>
  );
}
