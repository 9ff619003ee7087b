import { plural } from "../../../src/protocol/format.ts";
import { LIVE_STATES } from "../../../src/protocol/job-states.ts";
import type { Stats } from "../../../src/protocol/queue.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { formatAmount, formatPercent, sum } from "../../amounts.ts";
import { formatCount } from "../../format.ts";
import { isIdle } from "./card.tsx";

interface Props {
  stats: Stats;
  workers: WorkerView[];
  /** Of connected machines. */
  readings: GpuView[];
}

export function Totals({ stats: { gpus, jobs, queueDepth }, workers, readings }: Props) {
  const percents = readings.flatMap(({ utilizationPercent }) => utilizationPercent ?? []);
  const offline = workers.filter(({ state }) => state === "offline");
  const pools = Object.entries(queueDepth).filter(([, count]) => count > 0);
  const reported = percents.length < gpus.total && `${percents.length} of ${plural(gpus.total, "card")} reported`;
  return (
    <dl class="totals">
      <Total
        label="GPUs allocated"
        figure={formatAmount(gpus.allocated)}
        of={gpus.total}
        remarks={[counted(sum(offline.map((worker) => worker.gpus.length)), "more offline")]}
      />
      <Total
        label="Utilisation"
        figure={percents.length > 0 ? formatPercent(sum(percents) / percents.length) : "–"}
        remarks={[reported, counted(readings.filter(isIdle).length, "held but idle")]}
      />
      <Total
        label="Running"
        figure={formatCount(sum(LIVE_STATES.map((state) => jobs[state])))}
        remarks={[counted(jobs.unreachable, "unreachable")]}
      />
      <Total
        label="Waiting"
        figure={formatCount(jobs.queued)}
        remarks={pools.length > 1 ? pools.map(([pool, count]) => counted(count, pool)) : []}
      />
      <Total
        label="Machines connected"
        figure={formatCount(workers.length - offline.length)}
        of={workers.length}
        remarks={[
          counted(workers.filter(({ state }) => state === "draining").length, "draining"),
          counted(workers.filter(({ state }) => state === "quarantined").length, "quarantined"),
          counted(workers.filter(({ needsUpgrade }) => needsUpgrade).length, "to upgrade"),
        ]}
      />
    </dl>
  );
}

function Total({
  label,
  figure,
  of,
  remarks,
}: {
  label: string;
  figure: string;
  of?: number;
  remarks: (string | false)[];
}) {
  return (
    <div class="panel">
      <dt>{label}</dt>
      <dd>
        <b>{figure}</b> {of !== undefined && `of ${formatCount(of)}`}
      </dd>
      <dd>
        <small>{remarks.filter(Boolean).join(", ")}</small>
      </dd>
    </div>
  );
}

function counted(count: number, words: string): string | false {
  return count > 0 && `${formatCount(count)} ${words}`;
}
