import { useState } from "preact/hooks";
import type { JobView } from "../../../../src/protocol/job.ts";
import { Panel } from "../../../parts/layout.tsx";
import { lazy } from "../../../parts/lazy.tsx";
import type { ShellAddress } from "./shell.ts";

const TerminalScreen = lazy(async () => (await import("./screen.tsx")).TerminalScreen);

/** An open terminal stays on its rank, and keeps its text after the job has ended. */
export function TerminalPanel({ job, rank }: { job: JobView; rank: number }) {
  const [opened, setOpened] = useState<ShellAddress | undefined>(undefined);
  if (!opened && job.placements[rank]?.state !== "running") return null;
  const tools = (
    <span class="tools">
      {job.spec.nodes > 1 && <span class="quiet">Rank {opened?.rank ?? rank}</span>}
      <button type="button" onClick={() => setOpened(opened ? undefined : { id: job.id, attempt: job.attempt, rank })}>
        {opened ? "Close the terminal" : "Open a terminal"}
      </button>
    </span>
  );
  return (
    <Panel title="Terminal" tools={tools}>
      {opened && <TerminalScreen address={opened} />}
    </Panel>
  );
}
