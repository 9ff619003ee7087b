import { role, type TokenView, type UserView } from "../../../src/protocol/access.ts";
import { ActionButton, ActionForm, type Field, useAction } from "../../parts/actions.tsx";
import { Panel, Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { loginLines } from "../lab/first-steps.tsx";
import { useNewToken } from "./new-token.ts";
import { Handover, lastAdminWarning, Token } from "./tokens.tsx";

export function People({ users, tokens }: { users: UserView[]; tokens: TokenView[] }) {
  const action = useAction();
  const { made, make, dismiss } = useNewToken();
  const add = (field: Field) => make({ name: field("name"), role: role.parse(field("role")) });
  return (
    <Panel title="People">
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
      {made && <Handover advice={`Give ${made.name} these lines:`} lines={loginLines(made.token)} onDone={dismiss} />}
      {users.length > 0 && (
        <ul class="rows">
          {users.map(({ name }) => (
            <PersonRow key={name} name={name} tokens={tokens.filter((token) => token.name === name)} />
          ))}
        </ul>
      )}
    </Panel>
  );
}

function PersonRow({ name, tokens }: { name: string; tokens: TokenView[] }) {
  const { client } = useSession();
  const action = useAction();
  const question = async () =>
    `Remove ${name}? This revokes their tokens, deletes their secrets and cancels their jobs.` +
    (await lastAdminWarning(client, (token) => token.name === name));
  return (
    <li>
      <p class="facts">
        <b>{name}</b>
        <ActionButton
          action={action}
          question={question}
          work={() => client.call("removeUser", { params: { name }, query: {} })}
        >
          Remove
        </ActionButton>
      </p>
      <Problem message={action.problem} />
      <div class="tokens">
        {tokens.length === 0 && <span class="quiet">no token</span>}
        {tokens.map((token) => (
          <Token key={token.id} token={token} />
        ))}
      </div>
    </li>
  );
}
