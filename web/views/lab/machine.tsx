import { formatMemory, formatNumber, plural } from "../../../src/protocol/format.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { useAction } from "../../parts/actions.tsx";
import { Problem } from "../../parts/layout.tsx";
import { useSession } from "../../session.ts";
import { Card } from "./card.tsx";
import { MachineControls, mayDrain } from "./machine-controls.tsx";
import { MachineNotes, MachineState } from "./machine-notes.tsx";

interface Props {
  worker: WorkerView;
  readings: GpuView[];
  colors: Map<string, string>;
}

export function Machine({ worker, readings, colors }: Props) {
  const session = useSession();
  const action = useAction();
  const { name, state, gpus, cpus, freeCpus, jobs } = worker;
  const models = gpus.map(
    ({ model, sizeGb }) => `${model.replace(/^NVIDIA (GeForce )?|[- ]\d+GB\b/g, "")} ${sizeGb} GB`,
  );
  const kinds = [...new Set(models)].map((model) => `${models.filter((each) => each === model).length} × ${model}`);
  return (
    <section class={`panel machine ${state}`} aria-label={name}>
      <header>
        <h2>{name}</h2>
        <MachineState worker={worker} />
      </header>
      <p class="quiet facts">
        <span>{kinds.join(", ") || "No GPU"}</span>
        <span>
          {plural(jobs.length, "job")} · {formatNumber(cpus - freeCpus)} of {plural(cpus, "CPU")}
        </span>
      </p>
      <MachineNotes worker={worker} />
      {gpus.map((card, index) => (
        <Card
          key={card.id}
          index={index}
          card={card}
          reading={readings.find(({ id }) => id === card.id)}
          colors={colors}
          isOffered={state === "online" && worker.reason === null}
          shortage={shortageOf(worker)}
        />
      ))}
      <Problem message={action.problem} />
      {mayDrain(session, worker) && (
        <footer>
          <MachineControls worker={worker} action={action} />
        </footer>
      )}
    </section>
  );
}

/** What keeps an ordinary job off the machine's idle cards. Such a job needs a CPU, some memory and a batch slot. */
function shortageOf({
  cpus,
  freeCpus,
  memoryMiB,
  freeMemoryMiB,
  slots,
  freeSlots = slots,
}: WorkerView): string | undefined {
  if (freeCpus < Math.min(1, cpus)) return freeCpus > 0 ? `only ${formatNumber(freeCpus, 3)} CPU free` : "no CPU free";
  if (freeMemoryMiB < Math.min(MIB_PER_GB, memoryMiB))
    return freeMemoryMiB > 0 ? `only ${formatMemory(freeMemoryMiB)} of main memory free` : "no main memory free";
  if (Object.values(freeSlots).every((free) => free === 0)) return "no slot free";
  return slots.batch && freeSlots.batch === 0 ? "no batch slot free" : undefined;
}
