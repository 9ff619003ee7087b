import type { Client } from "../../../src/client/client.ts";
import { formatList } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { JOB_STATES } from "../../../src/protocol/job-states.ts";
import { resourcesOf, titleOf } from "../../format.ts";
import { JobState } from "../../parts/job-marks.tsx";
import { Loaded, Panel, Table } from "../../parts/layout.tsx";
import { Ago, Elapsed, Person } from "../../parts/marks.tsx";
import { hrefOf, type Query } from "../../route.ts";
import { useLive } from "../../use-live.ts";
import { Filters, NameHelp } from "./filters.tsx";
import { JobSets } from "./job-sets.tsx";
import { Pager, readPage } from "./pages.tsx";

const JOBS_PER_PAGE = 50;

export function JobsView({ query }: { query: Query }) {
  const { owner, queue, jobSet, cursor } = query;
  const state = JOB_STATES.find((each) => each === query.state);
  const isFolded = !state && !jobSet;
  const filter = { state, owner, queue, jobSet, standalone: isFolded ? "true" : undefined };
  const read = (client: Client) =>
    readPage(cursor, JOBS_PER_PAGE, async (cursor, limit) => {
      const page = await client.call("listJobs", { query: { ...filter, cursor, limit } });
      return { items: page.jobs, cursor: page.cursor };
    });
  const page = useLive(JSON.stringify([filter, cursor]), read);
  return (
    <>
      <div class="heading">
        <h1>Jobs</h1>
        <Filters state={state} query={query} />
      </div>
      {(owner || queue || jobSet) && page.value?.items.length === 0 && <NameHelp query={query} />}
      {(isFolded || jobSet) && <JobSets query={query} />}
      <Panel
        title={isFolded ? "Single jobs" : "Matching jobs"}
        tools={<Pager query={query} name="cursor" next={page.value?.cursor} />}
      >
        <Loaded live={page}>
          {({ items, cursor }) =>
            items.length === 0 ? (
              <p class="empty">{cursor ? "None among the jobs searched so far. Older ones may match." : "No jobs."}</p>
            ) : (
              <Table
                columns={[
                  "Job",
                  "State",
                  ["Person", "wide"],
                  ["Queue", "wide"],
                  ["Asks for", "wide"],
                  ["Where, or why", "wide"],
                  ["Ran for", "wide number"],
                  ["Submitted", "wide number"],
                ]}
              >
                {items.map((job) => (
                  <JobRow key={job.id} job={job} />
                ))}
              </Table>
            )
          }
        </Loaded>
      </Panel>
    </>
  );
}

function JobRow({ job }: { job: JobView }) {
  const { id, spec, state, owner, reason, placements, submittedAt, startedAt, finishedAt } = job;
  const detail = reason?.message ?? formatList(placements.map(({ worker }) => worker));
  const labels = Object.entries(spec.labels ?? {}).map((pair) => pair.join("="));
  return (
    <tr>
      <td class="clip stretches">
        <a href={hrefOf(`jobs/${id}`)} title={titleOf(spec)}>
          <span class="quiet">{id}</span> <bdi>{titleOf(spec)}</bdi>
        </a>
        {labels.length > 0 && (
          <small class="tools labels">
            {labels.map((label) => (
              <bdi key={label}>{label}</bdi>
            ))}
          </small>
        )}
        <small class="narrow quiet">
          <Person name={owner} />
          {reason && <span>{reason.message}</span>}
        </small>
      </td>
      <td>
        <JobState job={job} />
      </td>
      <td class="wide clip name" title={owner}>
        <Person name={owner} />
      </td>
      <td class="wide clip name" title={spec.queue}>
        {spec.queue}
      </td>
      <td class="wide">{resourcesOf(spec)}</td>
      <td class="wide clip stretches quiet" title={detail}>
        {detail}
      </td>
      <td class="wide number">{startedAt && state !== "queued" && <Elapsed from={startedAt} to={finishedAt} />}</td>
      <td class="wide number quiet">
        <Ago time={submittedAt} />
      </td>
    </tr>
  );
}
