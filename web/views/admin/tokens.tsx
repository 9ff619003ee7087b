import { useEffect, useState } from "preact/hooks";
import type { Client } from "../../../src/client/client.ts";
import type { TokenView } from "../../../src/protocol/access.ts";
import { formatTime } from "../../format.ts";
import { ActionButton, ActionForm, Commands, useAction } from "../../parts/actions.tsx";
import { Panel, Problem } from "../../parts/layout.tsx";
import { State } from "../../parts/marks.tsx";
import { useSession } from "../../session.ts";
import { joinLines } from "../lab/first-steps.tsx";
import { useNewToken } from "./new-token.ts";

/** A longer timer overflows, and rings at once. */
const TIMER_MS_MAX = 2 ** 31 - 1;

export function JoinTokens({ tokens }: { tokens: TokenView[] }) {
  const action = useAction();
  const { made, make, dismiss } = useNewToken();
  return (
    <Panel title="Join tokens">
      <ActionForm
        action={action}
        label="Make a join token"
        work={(field) => make({ name: field("note"), role: "agent" })}
      >
        <label class="grows">
          Note
          <input name="note" placeholder="rack 2" required />
        </label>
      </ActionForm>
      <Problem message={action.problem} />
      {made && <Handover advice="Run this on each machine:" lines={joinLines(made.token)} onDone={dismiss} />}
      {tokens.length > 0 && (
        <ul class="rows">
          {tokens.map((token) => (
            <li key={token.id}>
              <Token token={token} />
            </li>
          ))}
        </ul>
      )}
    </Panel>
  );
}

export function Handover({ advice, lines, onDone }: { advice: string; lines: string[]; onDone(): void }) {
  return (
    <>
      <p class="facts" role="status">
        The token is shown only now. {advice}
        <button type="button" onClick={onDone}>
          Done
        </button>
      </p>
      <Commands lines={lines} />
    </>
  );
}

export function Token({ token }: { token: TokenView }) {
  const { client } = useSession();
  const action = useAction();
  const { id, name, role, createdAt, expiresAt } = token;
  const isExpired = useIsExpired(token);
  const question = async () =>
    role === "agent"
      ? `Revoke "${name}"? Machines that joined with it stay.`
      : `Revoke this ${role} token of ${name}?${await lastAdminWarning(client, (each) => each.id === id)}`;
  return (
    <div class="token">
      <p class="facts">
        <span>
          {role === "agent" ? <b>{name}</b> : role} {isExpired && <State state="expired" />}{" "}
          <span class="quiet">
            made {formatTime(createdAt)}
            {expiresAt && `, ${isExpired ? "ended" : "ends"} ${formatTime(expiresAt)}`}
          </span>
        </span>
        <ActionButton action={action} question={question} work={() => client.call("revokeToken", { params: { id } })}>
          {isExpired ? "Delete" : "Revoke"}
        </ActionButton>
      </p>
      <Problem message={action.problem} />
    </div>
  );
}

/** Words to add to a question, if the tokens that are about to go are the last that can administer the cluster. */
export async function lastAdminWarning(client: Client, isGoing: (token: TokenView) => boolean): Promise<string> {
  const admins = (await client.call("listTokens")).tokens.filter((each) => each.role === "admin" && msLeftOf(each) > 0);
  if (admins.length === 0 || !admins.every(isGoing)) return "";
  return "\n\nThis takes away the last admin token. Only whoever has the deployment's LABQ_ADMIN_TOKEN can then make another.";
}

function msLeftOf({ expiresAt }: TokenView): number {
  return expiresAt === null ? Number.POSITIVE_INFINITY : Date.parse(expiresAt) - Date.now();
}

/** The scheduler announces no expiry, so this keeps its own timer. */
function useIsExpired(token: TokenView): boolean {
  const [, rerender] = useState(0);
  const leftMs = msLeftOf(token);
  useEffect(() => {
    if (leftMs <= 0 || leftMs > TIMER_MS_MAX) return;
    const timer = setTimeout(() => rerender(Date.now()), leftMs);
    return () => clearTimeout(timer);
  }, [leftMs]);
  return leftMs <= 0;
}
