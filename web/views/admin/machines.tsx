import type { Client } from "../../../src/client/client.ts";
import { formatList, plural } from "../../../src/protocol/format.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { titleOf } from "../../format.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { Panel, Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { MachineControls } from "../lab/machine-controls.tsx";
import { MachineNotes, MachineState } from "../lab/machine-notes.tsx";

const JOBS_NAMED_MAX = 12;

export function Machines({ workers }: { workers: WorkerView[] }) {
  const outdated = workers.filter(({ needsUpgrade }) => needsUpgrade).length;
  return (
    <Panel title="Machines" tools={outdated > 0 && <span class="quiet">{plural(outdated, "agent")} to upgrade</span>}>
      {workers.length === 0 && <p class="empty">A join token adds the first.</p>}
      {workers.length > 0 && (
        <ul class="rows">
          {workers.map((worker) => (
            <MachineRow key={worker.name} worker={worker} />
          ))}
        </ul>
      )}
    </Panel>
  );
}

function MachineRow({ worker }: { worker: WorkerView }) {
  const { client } = useSession();
  const action = useAction();
  const { name, jobs, version, offlineSince } = worker;
  const params = { name };
  const isOffline = worker.state === "offline";
  return (
    <li class="with-buttons">
      <div>
        <b>{name}</b> <MachineState worker={worker} />
        <p class="quiet">{[plural(jobs.length, "job"), ...(version ? [`agent ${version}`] : [])].join(" · ")}</p>
        <MachineNotes worker={worker} />
        <Problem message={action.problem} />
      </div>
      <div class="buttons">
        <MachineControls worker={worker} action={action} />
        {isOffline && jobs.length > 0 && (
          <ActionButton
            action={action}
            question={() => lossQuestion(client, worker)}
            // The scheduler refuses this if the machine has come back while the question was open.
            work={() => client.call("loseWorker", { params, query: { offlineSince: offlineSince ?? undefined } })}
          >
            Declare lost
          </ActionButton>
        )}
        {isOffline && jobs.length === 0 && (
          <ActionButton
            action={action}
            question={`Remove ${name}? To come back, its agent must be started with a join token.`}
            work={() => client.call("removeWorker", { params })}
          >
            Remove
          </ActionButton>
        )}
      </div>
    </li>
  );
}

async function lossQuestion(client: Client, { name, jobs: ids }: WorkerView): Promise<string> {
  const named = await Promise.all(ids.slice(0, JOBS_NAMED_MAX).map((id) => client.call("getJob", { params: { id } })));
  const others = ids.slice(JOBS_NAMED_MAX).map(String);
  return [
    `Declare ${name} lost? This ends its attempts at ${plural(ids.length, "job")}. Do it only if they cannot be running.\n`,
    ...named.map(({ id, owner, spec }) => `Job ${id} of ${owner}: ${titleOf(spec).replace(/\s+/g, " ").slice(0, 50)}`),
    ...(others.length > 0 ? [`Also ${formatList(others, JOBS_NAMED_MAX)}`] : []),
  ].join("\n");
}
