import type { Client } from "../../src/client/client.ts";
import type { AnswerOf } from "../../src/protocol/endpoints.ts";
import { formatBytes, plural } from "../../src/protocol/format.ts";
import { formatCount } from "../format.ts";
import { Commands } from "../parts/actions.tsx";
import { Loaded, Panel } from "../parts/layout.tsx";
import { Ago, Person } from "../parts/marks.tsx";
import { hrefOf, type Query } from "../route.ts";
import { useLive } from "../use-live.ts";
import { readPage } from "./jobs/pages.tsx";

const VERSIONS_PER_PAGE = 200;
const WORKERS_SHOWN_MAX = 6;

type Version = AnswerOf<"listDatasets">["datasets"][number];

/** `from` in the address is the NAME@VERSION after which the list begins. */
export function DatasetsView({ query: { from } }: { query: Query }) {
  const read = async (client: Client) => {
    const [page, { users }] = await Promise.all([
      readPage(from, VERSIONS_PER_PAGE, async (cursor, limit) => {
        const found = await client.call("listDatasets", { query: { cursor, limit } });
        return { items: found.datasets, cursor: found.cursor };
      }),
      client.call("getDataUsage"),
    ]);
    return { ...page, users };
  };
  const live = useLive(`data ${from}`, read, { gapMsMin: 1000 });
  return (
    <>
      <div class="heading">
        <h1>Data</h1>
        <span class="tools">
          {from && <a href={hrefOf("data")}>From the start</a>}
          {live.value?.cursor && <a href={hrefOf("data", { from: live.value.cursor })}>Further</a>}
        </span>
      </div>
      <Loaded live={live}>
        {({ items, cursor, users }) => (
          <div class="job">
            <div>
              {[...Map.groupBy(items, ({ name }) => name)].map(([name, versions]) => (
                <Dataset key={name} name={name} versions={versions.toReversed()} />
              ))}
              {items.length === 0 && (
                <Panel title="Datasets">
                  <p class="quiet">
                    {from || cursor
                      ? "None that you may read is in this part of the list."
                      : "There is none that you may read."}{" "}
                    To store a folder and give it to a job:
                  </p>
                  <Commands lines={["labq data push NAME FOLDER", "labq submit --input data=data:NAME -- COMMAND"]} />
                </Panel>
              )}
            </div>
            <div>
              <Storage users={users} />
            </div>
          </div>
        )}
      </Loaded>
    </>
  );
}

function Dataset({ name, versions }: { name: string; versions: Version[] }) {
  return (
    <section class="panel" aria-label={name}>
      <header class="tools long">
        <h2>{name}</h2>
        {versions[0] && <Person name={versions[0].owner} />}
      </header>
      {versions.map(({ version, isShared, files, bytes, pushedAt, workers }) => (
        <div key={version} class="version">
          <b>Version {version}</b>
          <span>
            {formatBytes(bytes)}{" "}
            <span class="quiet">
              in {formatCount(files)} {files === 1 ? "file" : "files"}
            </span>
          </span>
          <span class="quiet">
            {isShared ? "Shared" : "Private"}, <Ago time={pushedAt} />
          </span>
          {workers && <Holders workers={workers} />}
        </div>
      ))}
    </section>
  );
}

function Holders({ workers }: { workers: string[] }) {
  if (workers.length === 0) return <span class="quiet">On no worker</span>;
  if (workers.length <= WORKERS_SHOWN_MAX) return <span>On {workers.join(", ")}</span>;
  return (
    <details>
      <summary>On {plural(workers.length, "worker")}</summary>
      {workers.join(", ")}
    </details>
  );
}

function Storage({ users }: AnswerOf<"getDataUsage">) {
  return (
    <Panel title="Storage">
      {users.map(({ name, storedBytes, limitBytes }) => (
        <p key={name} class="facts">
          <span class="clip">
            <Person name={name} />
          </span>
          <span class="number">
            {formatBytes(storedBytes)} {limitBytes !== null && <span class="quiet">of {formatBytes(limitBytes)}</span>}
          </span>
        </p>
      ))}
      <small class="quiet">What several versions have in common is stored once.</small>
    </Panel>
  );
}
