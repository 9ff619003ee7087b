import type { WorkerView } from "../../../src/protocol/worker.ts";
import { formatTime } from "../../format.ts";
import { type Action, ActionButton, type Field } from "../../parts/actions.tsx";
import { DialogButton, FormDialog } from "../../parts/dialog.tsx";
import { DurationField, NamesField, namesIn, secondsIn } from "../../parts/fields.tsx";
import { type Login, useSession } from "../../session.ts";

export function mayDrain({ name, role }: Login, { owners = [] }: WorkerView): boolean {
  return role === "admin" || (role === "user" && owners.includes(name));
}

/** The buttons of somebody who `mayDrain` the machine. */
export function MachineControls({ worker, action }: { worker: WorkerView; action: Action }) {
  const { client, role } = useSession();
  const { name, state, isDrained, plannedDrain } = worker;
  const request = { params: { name } };
  const isStopped = isDrained || state === "quarantined";
  const comingAt = plannedDrain && Date.parse(plannedDrain.at) > Date.now() ? plannedDrain.at : undefined;
  const resume = () => client.call("resumeWorker", request);
  return (
    <>
      <ActionButton
        action={action}
        question={
          isStopped && comingAt
            ? `Resume ${name}? This also calls off its drain of ${formatTime(comingAt)}.`
            : undefined
        }
        work={isStopped ? resume : () => client.call("drainWorker", request)}
      >
        {isStopped ? "Resume" : "Drain"}
      </ActionButton>
      {plannedDrain && !isStopped ? (
        <ActionButton action={action} work={resume}>
          Call off
        </ActionButton>
      ) : (
        <DialogButton dialog={<PlanDrain worker={worker} />}>Plan a drain</DialogButton>
      )}
      {role === "admin" && <DialogButton dialog={<EditOwners worker={worker} />}>Owners</DialogButton>}
    </>
  );
}

function PlanDrain({ worker: { name, plannedDrain } }: { worker: WorkerView }) {
  const { client } = useSession();
  const plan = (field: Field) => {
    const body = {
      at: field("at") ? new Date(field("at")).toISOString() : undefined,
      forSeconds: secondsIn(field, "for") ?? undefined,
      reason: field("reason") || undefined,
    };
    return client.call("planDrain", { params: { name }, body });
  };
  return (
    <FormDialog title={`Plan a drain of ${name}`} label="Plan it" work={plan}>
      <p class="quiet">
        Until it begins, the machine takes only jobs whose time limit ends in time. It stops no job.
        {plannedDrain && " It replaces the drain that is planned now."}
      </p>
      <label class="whole">
        Start, in your time zone (now, if left empty)
        <input name="at" type="datetime-local" max="9999-12-31T23:59" />
      </label>
      <DurationField name="for" label="Length" empty="until resumed" />
      <label class="whole">
        Reason
        <input name="reason" placeholder="driver upgrade" autocomplete="off" />
      </label>
    </FormDialog>
  );
}

function EditOwners({ worker: { name, owners: opened = [] } }: { worker: WorkerView }) {
  const { client } = useSession();
  const save = async (field: Field) => {
    const current = (await client.call("listWorkers")).workers.find((worker) => worker.name === name)?.owners ?? [];
    await client.call("changeWorker", {
      params: { name },
      body: { owners: namesIn(field, "owners", opened, current) },
    });
  };
  return (
    <FormDialog title={`Owners of ${name}`} label="Save" work={save}>
      <p class="quiet">
        Other people's jobs run there only if they are preemptible, and give way to an owner's. Owners may drain and
        resume the machine.
      </p>
      <NamesField name="owners" label="Owners" value={opened} empty="none: it is the whole lab's" />
    </FormDialog>
  );
}
