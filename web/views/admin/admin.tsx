import "../../styles/admin.css";
import { Dialogs } from "../../parts/dialog.tsx";
import { Loaded } from "../../parts/layout.tsx";
import { useLive } from "../../use-live.ts";
import { Machines } from "./machines.tsx";
import { People } from "./people.tsx";
import { Queues } from "./queues.tsx";
import { JoinTokens } from "./tokens.tsx";

export function AdminView() {
  const live = useLive("admin", async (client) => {
    const [{ users }, { tokens }, { queues }, { workers }] = await Promise.all([
      client.call("listUsers"),
      client.call("listTokens"),
      client.call("listQueues"),
      client.call("listWorkers"),
    ]);
    return { users, tokens, queues, workers };
  });
  return (
    <Dialogs>
      <div class="heading">
        <h1>Admin</h1>
      </div>
      <Loaded live={live}>
        {({ users, tokens, queues, workers }) => (
          <div class="admin">
            <div>
              <People users={users} tokens={tokens.filter(({ role }) => role !== "agent")} />
              <Queues queues={queues} />
            </div>
            <div>
              <JoinTokens tokens={tokens.filter(({ role }) => role === "agent")} />
              <Machines workers={workers} />
            </div>
          </div>
        )}
      </Loaded>
    </Dialogs>
  );
}
