import type { WorkerView } from "../../../src/protocol/worker.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { Panel, Problem, Table } from "../../parts/layout.tsx";
import { State } from "../../parts/marks.tsx";
import { useSession } from "../../session.ts";

export function Machines({ workers }: { workers: WorkerView[] }) {
  const { client } = useSession();
  const action = useAction();
  return (
    <Panel title="Machines">
      <Problem message={action.problem} />
      <Table columns={["Name", "State", ["Jobs", "wide number"], ["Version", "wide"], ""]}>
        {workers.map(({ name, state, jobs, version }) => {
          const request = { params: { name } };
          const isResumable = state === "draining" || state === "quarantined";
          return (
            <tr key={name}>
              <td class="clip stretches">{name}</td>
              <td>
                <State state={state} />
              </td>
              <td class="wide number">{jobs.length}</td>
              <td class="wide quiet">{version}</td>
              <td class="number">
                {state !== "offline" && (
                  <ActionButton
                    action={action}
                    work={() => client.call(isResumable ? "resumeWorker" : "drainWorker", request)}
                  >
                    {isResumable ? "Resume" : "Drain"}
                  </ActionButton>
                )}
                {state === "offline" && jobs.length > 0 && (
                  <ActionButton
                    action={action}
                    question={`End the attempts on ${name}? Do it only if they cannot be running.`}
                    work={() => client.call("loseWorker", { ...request, query: {} })}
                  >
                    Declare lost
                  </ActionButton>
                )}
                {state === "offline" && jobs.length === 0 && (
                  <ActionButton
                    action={action}
                    question={`Remove ${name}? It will need a join token to come back.`}
                    work={() => client.call("removeWorker", request)}
                  >
                    Remove
                  </ActionButton>
                )}
              </td>
            </tr>
          );
        })}
      </Table>
    </Panel>
  );
}
