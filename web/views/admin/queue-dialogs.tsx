import type { Client } from "../../../src/client/client.ts";
import { formatList } from "../../../src/protocol/format.ts";
import type { QueueView } from "../../../src/protocol/queue.ts";
import type { Field } from "../../parts/actions.tsx";
import { FormDialog } from "../../parts/dialog.tsx";
import { DurationField, NamesField, NumberField, namesIn, numberIn, secondsIn } from "../../parts/fields.tsx";
import { useSession } from "../../session.ts";

type Settings = Pick<QueueView, "weight" | "maxGpus" | "members" | "idleLimitSeconds" | "shareLogs">;

export function AddQueue() {
  const { client } = useSession();
  const add = async (field: Field) => {
    const queue = field("name");
    if ((await client.call("listQueues")).queues.some(({ name }) => name === queue))
      throw new Error(`queue ${queue} exists; edit it instead`);
    const body = { ...settingsIn(field), members: namesIn(field, "members", [], []) };
    await requirePeople(client, body.members);
    await client.call("putQueue", { params: { queue }, body, headers: { "if-none-match": "*" } });
  };
  return (
    <FormDialog title="Add a queue" label="Add" work={add}>
      <label class="whole">
        Name
        <input name="name" autocomplete="off" autocapitalize="off" required />
      </label>
      <SettingsFields weight={1} maxGpus={null} members={[]} />
    </FormDialog>
  );
}

/** Sends only what was changed in the form, so that it undoes nobody else's change. */
export function EditQueue({ queue: opened }: { queue: QueueView }) {
  const { client } = useSession();
  const save = async (field: Field) => {
    const params = { queue: opened.name };
    const current = await client.call("getQueue", { params });
    const members = namesIn(field, "members", opened.members, current.members);
    await requirePeople(
      client,
      members.filter((member) => !current.members.includes(member)),
    );
    const changes = Object.entries(settingsIn(field)).filter(([key, value]) => value !== opened[key as keyof Settings]);
    const body = { ...Object.fromEntries(changes), ...(`${members}` !== `${current.members}` && { members }) };
    if (Object.keys(body).length > 0) await client.call("changeQueue", { params, body });
  };
  return (
    <FormDialog title={`Edit queue ${opened.name}`} label="Save" work={save}>
      {opened.boost && <p class="note warning">It is boosted. A value that you change here stays after the boost.</p>}
      <SettingsFields {...opened} />
    </FormDialog>
  );
}

export function BoostQueue({ queue }: { queue: QueueView }) {
  const { client } = useSession();
  const lasting = { ...queue, ...queue.boost?.before };
  const boost = async (field: Field) => {
    const [weight, maxGpus] = [numberIn(field, "weight") ?? lasting.weight, numberIn(field, "maxGpus")];
    const values = { ...(weight !== lasting.weight && { weight }), ...(maxGpus !== lasting.maxGpus && { maxGpus }) };
    if (Object.keys(values).length === 0) throw new Error("give another weight or GPU cap than the queue's own");
    const body = { ...values, forSeconds: secondsIn(field, "for") ?? 0 };
    await client.call("boostQueue", { params: { queue: queue.name }, body });
  };
  return (
    <FormDialog title={`Boost queue ${queue.name}`} label="Boost" work={boost}>
      <p class="quiet">After this time, the weight and the cap go back by themselves.</p>
      <NumberField name="weight" label="Weight" value={queue.weight} />
      <NumberField name="maxGpus" label="GPU cap" value={queue.maxGpus} empty="none" />
      <DurationField name="for" label="Length" value={86_400} />
    </FormDialog>
  );
}

function SettingsFields({ weight, maxGpus, members, idleLimitSeconds, shareLogs }: Settings) {
  return (
    <>
      <NumberField name="weight" label="Weight" value={weight} />
      <NumberField name="maxGpus" label="GPU cap" value={maxGpus} empty="none" />
      <NamesField name="members" label="Members" value={members} empty="names, with commas between" />
      <DurationField name="idleLimit" label="Idle limit" value={idleLimitSeconds} empty="none" />
      <p class="quiet">A job whose cards are idle for this long is cancelled, if another job waits for them.</p>
      <label class="choice">
        <input name="shareLogs" type="checkbox" defaultChecked={shareLogs} />
        Share logs and outputs within the queue, for jobs submitted from now on
      </label>
    </>
  );
}

function settingsIn(field: Field): Omit<Settings, "members"> {
  return {
    weight: Number(field("weight")),
    maxGpus: numberIn(field, "maxGpus"),
    idleLimitSeconds: secondsIn(field, "idleLimit"),
    shareLogs: field("shareLogs") !== "",
  };
}

/** The API takes any name, so that a script can set up queues before people. In a form it is a typing mistake. */
async function requirePeople(client: Client, names: string[]): Promise<void> {
  const { users } = await client.call("listUsers");
  const unknown = names.filter((name) => !users.some((user) => user.name === name));
  if (unknown.length > 0) throw new Error(`nobody is called ${formatList(unknown)}; add them under People first`);
}
