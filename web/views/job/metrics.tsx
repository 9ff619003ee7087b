import { plural } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { formatMetric } from "../../../src/protocol/metrics.ts";
import { Panel } from "../../parts/layout.tsx";
import { lazy } from "../../parts/lazy.tsx";
import type { Query } from "../../route.ts";
import { useSession } from "../../session.ts";

const Curves = lazy(async () => (await import("../../parts/curves/curves.tsx")).Curves);

export function Metrics({ job, mayRead, query }: { job: JobView; mayRead: boolean; query: Query }) {
  const { feed } = useSession();
  const { metrics = {}, metricsSkippedLines, metricsWarnings = [] } = job;
  const values = Object.entries(metrics);
  const skipped = metricsSkippedLines ? [`${plural(metricsSkippedLines, "bad line")} skipped`] : [];
  if (values.length + skipped.length + metricsWarnings.length === 0) return null;
  const tools = job.state === "running" && (
    <button type="button" class="link" onClick={() => feed.refresh()}>
      Read again
    </button>
  );
  return (
    <Panel title="Metrics" tools={tools}>
      {[...skipped, ...metricsWarnings].map((warning) => (
        <p key={warning} class="note warning">
          {warning}
        </p>
      ))}
      <dl class="metrics">
        {values.map(([name, value]) => (
          <div key={name}>
            <dt class="quiet">{name}</dt>
            <dd>{formatMetric(value)}</dd>
          </div>
        ))}
      </dl>
      {mayRead && values.some(([, value]) => typeof value === "number" || value === null) && (
        <Curves runs={[{ job, label: `Job ${job.id}`, color: "#4c7fe8" }]} query={query} heightPx={220} />
      )}
    </Panel>
  );
}
