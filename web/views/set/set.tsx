import { useMemo, useState } from "preact/hooks";
import { plural } from "../../../src/protocol/format.ts";
import { progressOf } from "../../../src/protocol/job-states.ts";
import type { JobSetView } from "../../../src/protocol/queue.ts";
import { formatCount } from "../../format.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { Progress } from "../../parts/job-marks.tsx";
import { Loaded, Problem } from "../../parts/layout.tsx";
import { Ago, Person } from "../../parts/marks.tsx";
import { hrefOf, type Query } from "../../route.ts";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";
import { countsOf } from "../jobs/job-sets.tsx";
import { SetReader } from "./reader.ts";
import { Runs } from "./runs.tsx";

/** Each job that is read is a billed row, so a larger set is read whole only when somebody asks. */
const JOBS_READ_UNASKED = 5000;

export function SetPage({ queue, name, query }: { queue: string; name: string; query: Query }) {
  const reader = useMemo(() => new SetReader(queue, name), []);
  const [jobsMax, setJobsMax] = useState(JOBS_READ_UNASKED);
  const live = useLive(`set ${jobsMax}`, (client) => reader.read(client, jobsMax), { gapMsMin: 1000 });
  return (
    <Loaded live={live}>
      {({ set, jobs, isWhole }) => (
        <>
          <Heading set={set} />
          {!isWhole && (
            <p class="note warning facts">
              The table and the plot have only the newest {formatCount(jobs.length)} jobs.
              <button type="button" onClick={() => setJobsMax(Number.POSITIVE_INFINITY)}>
                Read all {formatCount(progressOf(set.counts).total)}
              </button>
            </p>
          )}
          <Runs jobs={jobs} query={query} />
        </>
      )}
    </Loaded>
  );
}

function Heading({ set }: { set: JobSetView }) {
  const { client, role, name: me } = useSession();
  const action = useAction();
  const { queue, name, owners, counts, submittedAt, refusedRetries } = set;
  const params = { queue, set: name };
  const isControlled = role === "admin" || (role === "user" && owners.includes(me));
  const own = (role === "admin" ? undefined : countsOf(set, me)) ?? counts;
  const { ended, total } = progressOf(own);
  const whose = owners.length === 1 ? "the" : role === "admin" ? "everybody's" : "your";
  return (
    <>
      <div class="heading">
        <h1 class="long">
          <span class="quiet">Set</span> {name}
        </h1>
        {isControlled && (
          <span class="tools">
            {own.failed > 0 && (
              <ActionButton
                action={action}
                work={() => client.call("retryJobSet", { params, body: { states: ["failed"] } })}
              >
                Retry the failed
              </ActionButton>
            )}
            {ended < total && (
              <ActionButton
                action={action}
                question={`Cancel ${whose} unfinished jobs in the set ${name}?`}
                work={() => client.call("cancelJobSet", { params })}
              >
                Cancel the rest
              </ActionButton>
            )}
          </span>
        )}
      </div>
      <Problem message={action.problem} />
      {refusedRetries && counts.failed + counts.cancelled > 0 && (
        <p class="note warning">
          The last retry left out {plural(refusedRetries.count, "job")}. Job {refusedRetries.jobId}:{" "}
          {refusedRetries.message}
        </p>
      )}
      <p class="tools quiet long">
        {owners.map((owner) => (
          <Person key={owner} name={owner} />
        ))}
        <span>
          in <a href={hrefOf("jobs", { queue })}>{queue}</a>, <Ago time={submittedAt} />
        </span>
        <a href={hrefOf("jobs", { queue, jobSet: name })}>List its jobs</a>
      </p>
      <Progress counts={counts} filter={{ queue, jobSet: name }} />
    </>
  );
}
