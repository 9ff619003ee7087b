import { useState } from "preact/hooks";
import { pathOf } from "../../../src/client/client.ts";
import { formatBytes } from "../../../src/protocol/format.ts";
import type { AttemptView, JobView } from "../../../src/protocol/job.ts";
import type { OutputsView } from "../../../src/protocol/outputs.ts";
import { formatCount } from "../../format.ts";
import { useAction } from "../../parts/actions.tsx";
import { Loaded, Panel, Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";
import { saveAs } from "./save.ts";

const FILES_PER_PAGE = 50;
const STATE_WORDS = {
  pending: "They are kept when the attempt ends.",
  complete: undefined,
  partial: "Some could not be kept.",
  expired: "They have expired.",
};

export function Outputs({ job, attempt: { attempt, outputsState } }: { job: JobView; attempt: AttemptView }) {
  const { id } = job;
  const { client } = useSession();
  const action = useAction();
  const [shownMax, setShownMax] = useState(FILES_PER_PAGE);
  // The list comes from R2, and changes only when `outputsState` does.
  const live = useLive(
    `outputs ${attempt} ${outputsState}`,
    (client) => client.call("listOutputs", { params: { id }, query: { attempt } }),
    { isFixed: true },
  );
  // A ticket in the URL stands in for the token, so that the browser can stream the file to disk itself.
  const download = async (file: OutputsView["files"][number]) => {
    const path = pathOf("readOutput", { params: { id, rank: file.rank, index: file.index }, query: { attempt } });
    const { ticket } = await client.call("createBrowserTicket", { body: { path } });
    saveAs(`${path}&ticket=${ticket}`, file.path.split("/").at(-1) ?? "");
  };
  return (
    <Panel title="Outputs">
      <Problem message={action.problem} />
      <Loaded live={live}>
        {({ files, notes, state }) => (
          <>
            {files.slice(0, shownMax).map((file) => (
              <p key={`${file.rank} ${file.index}`} class="facts">
                <button
                  type="button"
                  class="link path"
                  title={`Download ${file.path}`}
                  onClick={() => action.run(() => download(file))}
                >
                  {file.path}
                </button>
                <span class="quiet number">{formatBytes(file.sizeBytes)}</span>
              </p>
            ))}
            {files.length > shownMax && (
              <button type="button" onClick={() => setShownMax(shownMax * 4)}>
                Show more of {formatCount(files.length)}
              </button>
            )}
            {[STATE_WORDS[state], ...notes].map(
              (note) =>
                note && (
                  <p key={note} class="quiet">
                    {note}
                  </p>
                ),
            )}
            {files.length > 1 && (
              <p class="quiet">
                <code>
                  labq get {id}
                  {(attempt !== job.attempt || job.state === "queued") && ` --attempt ${attempt}`}
                </code>{" "}
                downloads them all.
              </p>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
