import { useEffect, useState } from "preact/hooks";
import type { Client } from "../../../src/client/client.ts";
import { formatList } from "../../../src/protocol/format.ts";
import { JOB_STATES, type JobState, type JobView } from "../../../src/protocol/job.ts";
import { resourcesOf, titleOf } from "../../format.ts";
import { Loaded, Panel, Table } from "../../parts/layout.tsx";
import { Ago, Elapsed, Person, State } from "../../parts/marks.tsx";
import { hrefOf, navigate, type Query } from "../../route.ts";
import { useLive } from "../../use-live.ts";
import { JobSets } from "./job-sets.tsx";
import { Pager, readPage } from "./pages.tsx";

const JOBS_PER_PAGE = 50;
const TEXT_FILTERS = { owner: "Person", queue: "Queue", jobSet: "Set" };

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
                  "Person",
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

function Filters({ state, query }: { state?: JobState; query: Query }) {
  const apply = (form: HTMLFormElement) =>
    navigate("jobs", Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, `${value}`.trim()])));
  return (
    <form
      class="fields filters"
      aria-label="Filters"
      onSubmit={(event) => {
        event.preventDefault();
        apply(event.currentTarget);
      }}
    >
      <label>
        State
        <select name="state" value={state ?? ""} onChange={({ currentTarget: { form } }) => form && apply(form)}>
          <option value="">any</option>
          {JOB_STATES.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      </label>
      {Object.entries(TEXT_FILTERS).map(([name, label]) => (
        <label key={name} for={`filter-${name}`}>
          {label}
          <TextFilter name={name} applied={query[name] ?? ""} />
        </label>
      ))}
      <button type="submit">Filter</button>
    </form>
  );
}

/** Follows the URL, and keeps what is being typed when the page is redrawn around it. */
function TextFilter({ name, applied }: { name: string; applied: string }) {
  const [text, setText] = useState(applied);
  useEffect(() => setText(applied), [applied]);
  return (
    <input
      id={`filter-${name}`}
      name={name}
      placeholder="any"
      autocapitalize="off"
      value={text}
      onInput={(event) => setText(event.currentTarget.value)}
    />
  );
}

function JobRow({
  job: { id, spec, state, owner, reason, placements, submittedAt, startedAt, finishedAt },
}: {
  job: JobView;
}) {
  const detail = reason?.message ?? formatList(placements.map(({ worker }) => worker));
  return (
    <tr>
      <td class="clip stretches">
        <a href={hrefOf(`jobs/${id}`)} title={titleOf(spec)}>
          <span class="quiet">{id}</span> <bdi>{titleOf(spec)}</bdi>
        </a>
      </td>
      <td>
        <State state={state} />
      </td>
      <td>
        <Person name={owner} />
      </td>
      <td class="wide">{spec.queue}</td>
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
