import { useState } from "preact/hooks";
import { role, type TokenView, type UserView } from "../../../src/protocol/access.ts";
import { ActionButton, ActionForm, Commands, useAction } from "../../parts/actions.tsx";
import { Panel, Problem, Table } from "../../parts/layout.tsx";
import { Person } from "../../parts/marks.tsx";
import { useSession } from "../../session.ts";
import { loginLines } from "../lab/first-steps.tsx";
import { describeLife, Revoke } from "./tokens.tsx";

export function People({ users, tokens }: { users: UserView[]; tokens: TokenView[] }) {
  const { client } = useSession();
  const action = useAction();
  const [made, setMade] = useState<{ name: string; token: string } | undefined>(undefined);
  const add = async (field: (name: string) => string) =>
    setMade(await client.call("createToken", { body: { name: field("name"), role: role.parse(field("role")) } }));
  return (
    <Panel title="People">
      {users.length > 0 && (
        <Table columns={["Name", "Tokens", ""]}>
          {users.map(({ name }) => (
            <tr key={name}>
              <td>
                <Person name={name} />
              </td>
              <td class="stretches">
                {tokens
                  .filter((token) => token.name === name)
                  .map((token) => (
                    <p key={token.id} class="facts token">
                      <span>
                        {token.role} <span class="wide quiet">{describeLife(token)}</span>
                      </span>
                      <Revoke action={action} token={token} />
                    </p>
                  ))}
              </td>
              <td class="number">
                <ActionButton
                  action={action}
                  question={`Remove ${name}? This revokes their tokens, deletes their secrets and cancels their jobs.`}
                  work={() => client.call("removeUser", { params: { name }, query: {} })}
                >
                  Remove
                </ActionButton>
              </td>
            </tr>
          ))}
        </Table>
      )}
      <ActionForm action={action} label="Make a token" work={add}>
        <label class="grows">
          Name
          <input name="name" autocomplete="off" autocapitalize="off" required />
        </label>
        <label>
          Role
          <select name="role">
            <option>user</option>
            <option>viewer</option>
            <option>admin</option>
          </select>
        </label>
      </ActionForm>
      <Problem message={action.problem} />
      {made && (
        <>
          <p role="status">The token is shown only now. Give {made.name} these lines:</p>
          <Commands lines={loginLines(made.token)} />
        </>
      )}
    </Panel>
  );
}
