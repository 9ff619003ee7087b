import { entryOf } from "../../../src/client/ranking.ts";
import { progressOf } from "../../../src/protocol/job-states.ts";
import type { Counts, JobSetView } from "../../../src/protocol/queue.ts";
import { formatCount } from "../../format.ts";
import { Progress } from "../../parts/job-marks.tsx";
import { Panel } from "../../parts/layout.tsx";
import { Ago, Person } from "../../parts/marks.tsx";
import { hrefOfSet, type Query } from "../../route.ts";
import { useLive } from "../../use-live.ts";
import { Pager, readPage } from "./pages.tsx";

const SETS_PER_PAGE = 8;

export function JobSets({ query }: { query: Query }) {
  const { owner, queue, jobSet, setCursor } = query;
  const { value: page } = useLive(JSON.stringify([owner, queue, jobSet, setCursor]), (client) =>
    readPage(setCursor, SETS_PER_PAGE, async (cursor, limit) => {
      const found = await client.call("listJobSets", { query: { queue, name: jobSet, cursor, limit } });
      return { items: found.jobSets.filter(({ owners }) => !owner || owners.includes(owner)), cursor: found.cursor };
    }),
  );
  if (!page || (page.items.length === 0 && !page.cursor && !setCursor)) return null;
  return (
    <Panel title="Job sets" tools={<Pager query={query} name="setCursor" next={page.cursor} />}>
      {page.items.length === 0 && <p class="empty">None among the sets searched so far.</p>}
      {page.items.map((set) => (
        <JobSetRow key={`${set.queue}/${set.name}`} set={set} owner={owner} />
      ))}
    </Panel>
  );
}

/** Undefined for a set that was shared before the scheduler counted by owner. */
export function countsOf({ owners, counts, countsByOwner }: JobSetView, owner: string): Counts | undefined {
  return owners.length === 1 ? counts : entryOf(countsByOwner, owner);
}

function JobSetRow({ set, owner }: { set: JobSetView; owner?: string }) {
  const { queue, name, owners, submittedAt } = set;
  const own = owner ? countsOf(set, owner) : undefined;
  const counts = own ?? set.counts;
  const { ended, total } = progressOf(counts);
  return (
    <div class="job-set">
      <div>
        <a href={hrefOfSet(queue, name)}>{name}</a>
        <small class="quiet tools">
          {owners.slice(0, 3).map((each) => (
            <Person key={each} name={each} />
          ))}
          <span>
            in {queue}, <Ago time={submittedAt} />
          </span>
          {owner && owners.length > 1 && (
            <b>{own ? `Counting only the jobs of ${owner}` : "Counting everybody's jobs"}</b>
          )}
        </small>
      </div>
      <Progress counts={counts} filter={{ owner: own && owner, queue, jobSet: name }} />
      <span class="number">
        {formatCount(ended)} <span class="quiet">of {formatCount(total)}</span>
      </span>
    </div>
  );
}
