import type { Client } from "../../../src/client/client.ts";
import { formatDuration, formatList, plural } from "../../../src/protocol/format.ts";
import type { QueueView } from "../../../src/protocol/queue.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { DialogButton } from "../../parts/dialog.tsx";
import { Panel, Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { Boost } from "../lab/shares.tsx";
import { AddQueue, BoostQueue, EditQueue } from "./queue-dialogs.tsx";

const MEMBERS_SHOWN_MAX = 12;

export function Queues({ queues }: { queues: QueueView[] }) {
  return (
    <Panel title="Queues" tools={<DialogButton dialog={<AddQueue />}>Add a queue</DialogButton>}>
      {queues.length === 0 && <p class="empty">A person's own queue appears with their first job.</p>}
      {queues.length > 0 && (
        <ul class="rows">
          {queues.map((queue) => (
            <QueueRow key={queue.name} queue={queue} />
          ))}
        </ul>
      )}
    </Panel>
  );
}

function QueueRow({ queue }: { queue: QueueView }) {
  const { client } = useSession();
  const action = useAction();
  const { name, weight, members, shareLogs, boost } = queue;
  const request = { params: { queue: name } };
  return (
    <li class="with-buttons">
      <div>
        <b>{name}</b>
        <p class="quiet">
          {[`weight ${weight}`, ...limitsOf(queue), ...(shareLogs ? ["shared logs"] : [])].join(" · ")}
        </p>
        {members.length > 0 && <p class="quiet">Members: {formatList(members, MEMBERS_SHOWN_MAX)}</p>}
        <Boost queue={queue} />
        <Problem message={action.problem} />
      </div>
      <div class="buttons">
        <DialogButton dialog={<EditQueue queue={queue} />}>Edit</DialogButton>
        {boost ? (
          <ActionButton action={action} work={() => client.call("endBoost", request)}>
            End boost
          </ActionButton>
        ) : (
          <DialogButton dialog={<BoostQueue queue={queue} />}>Boost</DialogButton>
        )}
        <ActionButton
          action={action}
          question={() => removalQuestion(client, name)}
          work={() => client.call("removeQueue", request)}
        >
          Remove
        </ActionButton>
      </div>
    </li>
  );
}

function limitsOf({ maxGpus, maxTimeLimitSeconds, defaultTimeLimitSeconds, idleLimitSeconds }: QueueView): string[] {
  return [
    maxGpus !== null && `cap of ${plural(maxGpus, "GPU")}`,
    maxTimeLimitSeconds && `time limit of ${formatDuration(maxTimeLimitSeconds)}`,
    defaultTimeLimitSeconds && `default time limit of ${formatDuration(defaultTimeLimitSeconds)}`,
    idleLimitSeconds && `idle limit of ${formatDuration(idleLimitSeconds)}`,
  ].filter((limit) => typeof limit === "string");
}

async function removalQuestion(client: Client, name: string): Promise<string> {
  const [queue, { users }] = await Promise.all([
    client.call("getQueue", { params: { queue: name } }),
    client.call("listUsers"),
  ]);
  const limits = limitsOf({ ...queue, ...queue.boost?.before });
  const isOwn = users.some((user) => user.name === name);
  return [
    `Remove queue ${name}?`,
    isOwn && `It is ${name}'s own, and their next job makes it again, with weight 1 and no cap.`,
    isOwn && limits.length > 0 && `This lifts their ${new Intl.ListFormat("en").format(limits)}.`,
    queue.members.length > 0 && `${formatList(queue.members)} can then no longer submit to it.`,
  ]
    .filter(Boolean)
    .join(" ");
}
