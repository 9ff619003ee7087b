import type { JobView } from "../../src/protocol/job.ts";
import { ENDED_STATES, LIVE_STATES, progressOf } from "../../src/protocol/job-states.ts";
import type { Counts } from "../../src/protocol/queue.ts";
import { formatCount } from "../format.ts";
import { hrefOf, type Query } from "../route.ts";
import { State } from "./marks.tsx";

const STATES_BY_PROGRESS = [...ENDED_STATES, ...LIVE_STATES, "queued"] as const;

export function JobState({ job: { state, spec } }: { job: JobView }) {
  return <State state={state === "queued" && spec.held ? "held" : state} />;
}

/** Each count links to its jobs, which are those of `filter` in that state. */
export function Progress({ counts, filter }: { counts: Counts; filter: Query }) {
  const states = STATES_BY_PROGRESS.filter((state) => counts[state] > 0);
  const { ended, total } = progressOf(counts);
  return (
    <div>
      <div class="progress" role="progressbar" aria-label={filter.jobSet} aria-valuenow={ended} aria-valuemax={total}>
        {states.map((state) => (
          <i key={state} class={`is-${state}`} style={{ flexGrow: `${counts[state]}` }} />
        ))}
      </div>
      <small class="tools">
        {states.map((state) => (
          <a key={state} class={`count is-${state}`} href={hrefOf("jobs", { ...filter, state })}>
            {formatCount(counts[state])} {state}
          </a>
        ))}
      </small>
    </div>
  );
}
