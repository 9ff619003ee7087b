import { useState } from "preact/hooks";
import type { TokenView } from "../../../src/protocol/access.ts";
import { formatTime } from "../../format.ts";
import { type Action, ActionButton, ActionForm, Commands, useAction } from "../../parts/actions.tsx";
import { Panel, Problem, Table } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { joinLines } from "../lab/first-steps.tsx";

export function JoinTokens({ tokens }: { tokens: TokenView[] }) {
  const { client } = useSession();
  const action = useAction();
  const [made, setMade] = useState<string | undefined>(undefined);
  const make = async (name: string) =>
    setMade((await client.call("createToken", { body: { name, role: "agent" } })).token);
  return (
    <Panel title="Join tokens">
      {tokens.length > 0 && (
        <Table columns={["Note", ["Made", "wide"], ""]}>
          {tokens.map((token) => (
            <tr key={token.id}>
              <td class="clip stretches" title={token.name}>
                {token.name}
              </td>
              <td class="wide quiet">{describeLife(token)}</td>
              <td class="number">
                <Revoke action={action} token={token} />
              </td>
            </tr>
          ))}
        </Table>
      )}
      <ActionForm action={action} label="Make a join token" work={(field) => make(field("note"))}>
        <label class="grows">
          Note
          <input name="note" placeholder="rack 2" required />
        </label>
      </ActionForm>
      <Problem message={action.problem} />
      {made && (
        <>
          <p role="status">The token is shown only now. Run this on each machine:</p>
          <Commands lines={joinLines(made)} />
        </>
      )}
    </Panel>
  );
}

export function describeLife({ createdAt, expiresAt }: TokenView): string {
  return `${formatTime(createdAt)}${expiresAt ? `, until ${formatTime(expiresAt)}` : ""}`;
}

export function Revoke({ action, token: { id, name, role } }: { action: Action; token: TokenView }) {
  const { client } = useSession();
  const question =
    role === "agent" ? `Revoke "${name}"? Machines that joined with it stay.` : `Revoke this ${role} token of ${name}?`;
  return (
    <ActionButton action={action} question={question} work={() => client.call("revokeToken", { params: { id } })}>
      Revoke
    </ActionButton>
  );
}
