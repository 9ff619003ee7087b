import { formatNumber, plural } from "../../../src/protocol/format.ts";
import type { QueueView } from "../../../src/protocol/queue.ts";
import { formatAmount, formatPercent } from "../../amounts.ts";
import { formatCount, formatTime, percentOf } from "../../format.ts";
import { Panel } from "../../parts/layout.tsx";
import { hrefOf } from "../../route.ts";

export function Shares({ queues }: { queues: QueueView[] }) {
  const active = queues
    .filter(({ counts, gpus, share, fairShare, boost }) => boost || counts.queued + gpus + share + fairShare > 0)
    .sort((a, b) => b.weight - a.weight);
  const idle = queues.length - active.length;
  return (
    <Panel title="Queues" tools={idle > 0 && <span class="quiet">{idle} idle</span>}>
      {active.length === 0 && <p class="empty">Nothing runs or waits.</p>}
      {active.map((queue) => (
        <Share key={queue.name} queue={queue} />
      ))}
    </Panel>
  );
}

function Share({ queue }: { queue: QueueView }) {
  const { name, weight, counts, gpus, share, fairShare } = queue;
  return (
    <div class="share">
      <p class="facts">
        <a href={hrefOf("jobs", { queue: name })}>{name}</a>
        <span class={counts.queued > 0 ? "" : "quiet"}>{formatCount(counts.queued)} waiting</span>
      </p>
      <div class="track">
        <div style={{ width: percentOf(share, 1) }} />
        <i style={{ left: percentOf(fairShare, 1) }} />
      </div>
      <small class="quiet facts">
        <span>
          Holds {formatPercent(share * 100)} · {formatAmount(gpus)} {gpus === 1 ? "GPU" : "GPUs"}
          {counts.unreachable > 0 ? ", offline ones included" : share === 0 && gpus > 0 && ", on owned machines"}
        </span>
        <span>
          due {formatPercent(fairShare * 100)} at weight {formatNumber(weight, 6)}
        </span>
      </small>
      <Boost queue={queue} />
    </div>
  );
}

export function Boost({ queue: { boost } }: { queue: QueueView }) {
  if (!boost) return null;
  const { weight, maxGpus } = boost.before;
  const afterwards = [
    weight !== undefined && `weight ${weight}`,
    maxGpus !== undefined && (maxGpus === null ? "no cap" : `a cap of ${plural(maxGpus, "GPU")}`),
  ];
  return (
    <p class="note warning">
      Boosted until {formatTime(boost.until)}, then back to {afterwards.filter(Boolean).join(" and ")}.
    </p>
  );
}
