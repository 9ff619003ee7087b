// What the Lab and Admin views both say of a machine.
import { formatList } from "../../../src/protocol/format.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { formatTime } from "../../format.ts";
import { Ago, State } from "../../parts/marks.tsx";

const OWNERS_SHOWN_MAX = 6;
const SPAN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function MachineState({ worker: { state, reason } }: { worker: WorkerView }) {
  return <State state={state === "online" && reason ? "sick" : state} />;
}

export function MachineNotes({ worker }: { worker: WorkerView }) {
  const { state, reason, offlineSince, jobs, owners = [], needsUpgrade } = worker;
  const drain = describeDrain(worker);
  return (
    <>
      {owners.length > 0 && (
        <p class="quiet">Owned by {formatList(owners, OWNERS_SHOWN_MAX)}. Others' jobs must be preemptible.</p>
      )}
      {state === "offline" && offlineSince && (
        <p class="note">
          Contact was lost <Ago time={offlineSince} />.{jobs.length > 0 && " Its jobs may well be running still."}
        </p>
      )}
      {drain && <p class="note warning">{drain}</p>}
      {reason && state !== "offline" && <p class="note bad">{reason}</p>}
      {needsUpgrade && (
        <p class="note">
          Its agent needs upgrading. Run <code>labq agent upgrade</code> there.
        </p>
      )}
    </>
  );
}

function describeDrain({ state, isDrained, plannedDrain }: WorkerView): string {
  const now = isDrained && `It is drained, and takes no new jobs${state === "offline" ? " when it comes back" : ""}.`;
  if (!plannedDrain) return now || "";
  const { at, until, reason, by } = plannedDrain;
  const span = until ? `for ${SPAN.formatRange(new Date(at), new Date(until))}` : `from ${formatTime(at)}`;
  return `${now || ""} ${by} has planned a drain ${span}${reason ? `: ${reason}` : "."}`.trim();
}
