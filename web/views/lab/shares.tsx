import { formatNumber, plural } from "../../../src/protocol/format.ts";
import type { QueueView } from "../../../src/protocol/queue.ts";
import { formatCount, percentOf } from "../../format.ts";
import { Panel } from "../../parts/layout.tsx";
import { hrefOf } from "../../route.ts";

export function Shares({ queues }: { queues: QueueView[] }) {
  const active = queues
    .filter(({ counts, share, fairShare }) => counts.queued + share + fairShare > 0)
    .sort((a, b) => b.weight - a.weight);
  const idle = queues.length - active.length;
  return (
    <Panel title="Queues" tools={idle > 0 && <span class="quiet">{idle} idle</span>}>
      {active.length === 0 && <p class="empty">Nothing runs or waits.</p>}
      {active.map(({ name, weight, counts, gpus, share, fairShare }) => (
        <div key={name} class="share">
          <p class="facts">
            <a class="clip" href={hrefOf("jobs", { queue: name })}>
              {name}
            </a>
            <span class={counts.queued > 0 ? "" : "quiet"}>{formatCount(counts.queued)} waiting</span>
          </p>
          <div class="track">
            <div style={{ width: percentOf(share, 1) }} />
            <i style={{ left: percentOf(fairShare, 1) }} />
          </div>
          <small class="quiet facts">
            <span>
              Holds {Math.round(share * 100)}% · {plural(Number(gpus.toFixed(1)), "GPU")}
            </span>
            <span>
              due {Math.round(fairShare * 100)}% at weight {formatNumber(weight, 6)}
            </span>
          </small>
        </div>
      ))}
    </Panel>
  );
}
