import { installLines } from "../../../src/protocol/version.ts";
import { ActionButton, Commands, useAction } from "../../parts/actions.tsx";
import { Panel, Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { useNewToken } from "../admin/new-token.ts";

export function joinLines(token: string): string[] {
  return [installLines(location.origin).node, `LABQ_URL=${location.origin} LABQ_TOKEN=${token} labq agent`];
}

export function loginLines(token?: string): string[] {
  return [installLines(location.origin).node, `labq login ${location.origin}${token ? ` ${token}` : ""}`];
}

export function FirstSteps({ hasMachine, hasJobs }: { hasMachine: boolean; hasJobs: boolean }) {
  const { role } = useSession();
  const action = useAction();
  const { made, make } = useNewToken();
  return (
    <div class="first-steps">
      {!hasMachine && (
        <Panel title="Add a machine">
          <p>Run this on a machine with GPUs. It needs Node 22 or later, and no root and no open port.</p>
          <Commands lines={joinLines(made?.token ?? "JOIN_TOKEN")} />
          <Problem message={action.problem} />
          {role !== "admin" && <p class="quiet">An admin can give you a join token.</p>}
          {role === "admin" && !made && (
            <p>
              <ActionButton action={action} work={() => make({ name: "first machines", role: "agent" })}>
                Make a join token and fill it in
              </ActionButton>
            </p>
          )}
        </Panel>
      )}
      {!hasJobs && (
        <Panel title="Submit a first job">
          <p>On your own computer, sign in. It asks for your token.</p>
          <Commands lines={loginLines()} />
          <p>
            Then run something. Without <code>--no-code</code>, the job runs in a copy of the current folder.
          </p>
          <Commands lines={["labq run --no-code -- echo hello", "labq run --no-code --gpus 1 -- nvidia-smi"]} />
          <p>For a notebook:</p>
          <Commands lines={[installLines(location.origin).python]} />
        </Panel>
      )}
    </div>
  );
}
