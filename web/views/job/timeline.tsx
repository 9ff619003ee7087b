import { formatList } from "../../../src/protocol/format.ts";
import type { AttemptView, JobView } from "../../../src/protocol/job.ts";
import type { JobState } from "../../../src/protocol/job-states.ts";
import { formatTime } from "../../format.ts";
import { Panel } from "../../parts/layout.tsx";
import { Elapsed } from "../../parts/marks.tsx";
import { hrefOf } from "../../route.ts";

export function Timeline({ job, attempts, shown }: { job: JobView; attempts: AttemptView[]; shown?: number }) {
  const queuedAt = job.queuedAt ?? job.submittedAt;
  return (
    <Panel title="Timeline">
      <ol class="timeline">
        <li class="is-queued">
          <p>Submitted</p>
          <small class="quiet">{formatTime(job.submittedAt)}</small>
        </li>
        {attempts.map((each) => {
          const { attempt, placements, startedAt, finishedAt, reason } = each;
          const state = stateOf(each, job);
          return (
            <li key={attempt} class={`is-${state}`}>
              <p class="facts">
                <a
                  href={hrefOf(`jobs/${job.id}`, { attempt: each === attempts.at(-1) ? undefined : `${attempt}` })}
                  aria-current={attempt === shown}
                >
                  Attempt {attempt}
                </a>
                <span class="quiet">
                  {state}, {startedAt && <Elapsed from={startedAt} to={finishedAt} />}
                </span>
              </p>
              <small class="quiet">
                {startedAt && formatTime(startedAt)} on {formatList(placements.map(({ worker }) => worker))}
                {startedAt && startedAt >= queuedAt && each === attempts.at(-1) && (
                  <>
                    , after waiting <Elapsed from={queuedAt} to={startedAt} />
                  </>
                )}
              </small>
              {reason && <small>{reason.message}</small>}
            </li>
          );
        })}
        {job.state === "queued" && (
          <li class="is-queued">
            <p class="facts">
              Waiting{" "}
              <span class="quiet">
                <Elapsed from={queuedAt} />
              </span>
            </p>
          </li>
        )}
      </ol>
    </Panel>
  );
}

export function History({ job: { history = [] } }: { job: JobView }) {
  if (history.length === 0) return null;
  return (
    <Panel title="History">
      {history.map(({ at, message }, index) => (
        <p key={index}>
          <small class="quiet">{formatTime(at)}</small>
          <br />
          {message}
        </p>
      ))}
    </Panel>
  );
}

function stateOf({ finishedAt, reason }: AttemptView, job: JobView): JobState | "preempted" {
  if (finishedAt === null) return job.state;
  if (reason === null) return "succeeded";
  return reason.code === "cancelled" || reason.code === "preempted" ? reason.code : "failed";
}
