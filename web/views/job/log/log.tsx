import { useState } from "preact/hooks";
import { type LogAddress, readLogPages } from "../../../../src/client/logs.ts";
import type { AttemptView } from "../../../../src/protocol/job.ts";
import { formatCount } from "../../../format.ts";
import { useAction } from "../../../parts/actions.tsx";
import { Panel, Problem } from "../../../parts/layout.tsx";
import { useSession } from "../../../session.ts";
import { saveAs } from "../save.ts";
import type { LogLines } from "./lines.ts";
import { LogRows, type Place, placeOf } from "./rows.tsx";
import { useLog } from "./use-log.ts";

interface Search {
  text: string;
  pattern: RegExp;
  row?: number;
}

export function Log({ id, attempt, rank }: { id: number; attempt: AttemptView; rank: number }) {
  const address = { id, attempt: attempt.attempt, rank };
  const placement = attempt.placements[rank];
  const isAway = placement?.state === "unreachable";
  const { lines, isOver, problem, tryAgain } = useLog(address, attempt.logState, isAway);
  const [place, setPlace] = useState<Place | null>(null);
  const [isWrapped, setWrapped] = useState(false);
  const [search, setSearch] = useState<Search | undefined>(undefined);
  const find = (text: string, direction: 1 | -1) => {
    if (text === "") return setSearch(undefined);
    const pattern = new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
    const from = (search?.text === text ? search.row : undefined) ?? (direction > 0 ? -1 : lines.length);
    const row = lines.find(pattern, from, direction);
    setSearch({ text, pattern, row });
    if (row !== undefined) setPlace(placeOf(row));
  };

  const tools = (
    <span class="tools">
      {place && (
        <button type="button" class="link" onClick={() => setPlace(null)}>
          Go to the end
        </button>
      )}
      <span class="quiet">
        Attempt {attempt.attempt}, {formatCount(lines.length)} {lines.length === 1 ? "line" : "lines"}
      </span>
    </span>
  );
  return (
    <Panel title="Log" tools={tools}>
      <div class="log-tools">
        <SearchForm search={search} onFind={find} />
        <button type="button" aria-pressed={isWrapped} onClick={() => setWrapped(!isWrapped)}>
          Wrap
        </button>
        <Exports address={address} lines={lines} />
      </div>
      {problem && (
        <p class="note bad facts" role="alert">
          {problem}
          <button type="button" onClick={tryAgain}>
            Try again
          </button>
        </p>
      )}
      {isAway && <p class="note warning">The log goes on when {placement.worker} is back in contact.</p>}
      {attempt.logState === "partial" && <p class="note warning">Its worker was lost, so the end may be missing.</p>}
      <LogRows
        lines={lines}
        place={place}
        onMove={setPlace}
        isWrapped={isWrapped}
        sought={search?.pattern}
        foundRow={search?.row}
        emptyText={problem ? "It could not be read." : describeEmpty(attempt, isAway, isOver)}
      />
    </Panel>
  );
}

function describeEmpty({ logState }: AttemptView, isAway: boolean, isOver?: boolean): string {
  if (logState === "expired") return "The log has expired.";
  if (!isOver) return logState === "pending" && !isAway ? "Waiting for output…" : "Loading…";
  return isAway || logState === "partial" ? "Its worker had sent none of it." : "It printed nothing.";
}

function SearchForm({ search, onFind }: { search?: Search; onFind(text: string, direction: 1 | -1): void }) {
  const [text, setText] = useState("");
  return (
    <form
      aria-label="Search the log"
      onSubmit={(event) => {
        event.preventDefault();
        onFind(text, 1);
      }}
    >
      <input
        type="search"
        aria-label="Text to find"
        placeholder="Search"
        autocapitalize="off"
        value={text}
        onInput={({ currentTarget: { value } }) => {
          setText(value);
          if (value === "") onFind("", 1);
        }}
      />
      <button type="button" aria-label="Previous match" title="Previous match" onClick={() => onFind(text, -1)}>
        ↑
      </button>
      <button type="submit" aria-label="Next match" title="Next match">
        ↓
      </button>
      <output class="quiet number">
        {search?.text === text && (search.row === undefined ? "No match" : `Line ${formatCount(search.row + 1)}`)}
      </output>
    </form>
  );
}

/** A copy is the text as it is shown. A download is the stored bytes, as `labq logs` prints them. */
function Exports({ address, lines }: { address: LogAddress; lines: LogLines }) {
  const { client } = useSession();
  const action = useAction();
  const [copiedBytes, setCopiedBytes] = useState(-1);
  const copy = async () => {
    await navigator.clipboard.writeText(lines.toText()).catch(() => {
      throw new Error("the browser did not let the page copy; download the log instead");
    });
    setCopiedBytes(lines.bytes);
  };
  const download = async () => {
    const pages = await Array.fromAsync(readLogPages(client, address), ({ settled }) => settled.slice());
    const url = URL.createObjectURL(new Blob(pages, { type: "application/octet-stream" }));
    saveAs(url, `job-${address.id}-attempt-${address.attempt}${address.rank > 0 ? `-rank-${address.rank}` : ""}.log`);
    // Safari reads it only once the person has agreed to the download.
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  };
  return (
    <>
      {isSecureContext && (
        <button type="button" onClick={() => action.run(copy)}>
          {copiedBytes === lines.bytes ? "Copied" : "Copy"}
        </button>
      )}
      <button type="button" aria-disabled={action.isBusy} onClick={() => action.run(download)}>
        Download
      </button>
      <Problem message={action.problem} />
    </>
  );
}
