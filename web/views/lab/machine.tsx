import { formatMemory, formatNumber, plural } from "../../../src/protocol/format.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { colorOf } from "../../colors.ts";
import { percentOf } from "../../format.ts";
import { Ago, State } from "../../parts/marks.tsx";
import { hrefOf } from "../../route.ts";

type Card = WorkerView["gpus"][number];

export function Machine({ worker, readings }: { worker: WorkerView; readings: GpuView[] }) {
  const { name, state, gpus, cpus, freeCpus, jobs } = worker;
  const models = gpus.map(
    ({ model, sizeGb }) => `${model.replace(/^NVIDIA (GeForce )?|[- ]\d+GB\b/g, "")} ${sizeGb} GB`,
  );
  const kinds = [...new Set(models)].map((model) => `${models.filter((each) => each === model).length} × ${model}`);
  return (
    <section class={`panel machine ${state}`} aria-label={name}>
      <header>
        <h2 class="clip">{name}</h2>
        <State state={state === "online" && worker.reason ? "sick" : state} />
      </header>
      <p class="quiet facts">
        <span>{kinds.join(", ") || "No GPU"}</span>
        <span>
          {plural(jobs.length, "job")} · {formatNumber(cpus - freeCpus, 1)} of {plural(cpus, "CPU")}
        </span>
      </p>
      <Trouble worker={worker} />
      {gpus.map((card, index) => (
        <CardRow
          key={card.id}
          index={index}
          card={card}
          reading={state === "offline" ? undefined : readings.find(({ id }) => id === card.id)}
          isOffered={state === "online" && worker.reason === null && card.reason === null}
        />
      ))}
    </section>
  );
}

function Trouble({ worker: { state, reason, offlineSince, jobs } }: { worker: WorkerView }) {
  if (state === "offline" && offlineSince) {
    return (
      <p class="note">
        Contact was lost <Ago time={offlineSince} />.{jobs.length > 0 && " Its jobs may well be running still."}
      </p>
    );
  }
  return (
    <>
      {state === "draining" && <p class="note warning">An admin has drained it: it takes no new jobs.</p>}
      {reason && <p class="note bad">{reason}</p>}
    </>
  );
}

function CardRow({
  index,
  card,
  reading,
  isOffered,
}: {
  index: number;
  card: Card;
  reading?: GpuView;
  isOffered: boolean;
}) {
  const { memoryMiB, jobs, reason } = card;
  const { byHand = [], usedMiB = null, utilizationPercent = null } = reading ?? {};
  const isEmpty = jobs.length + byHand.length === 0;
  return (
    <div class="card">
      <span class="quiet" title={`${card.model} ${card.id}`}>
        {index}
      </span>
      <div>
        <div class="memory">
          {jobs.map(({ id, owner, reservedMiB }) => (
            <a
              key={id}
              href={hrefOf(`jobs/${id}`)}
              title={`Job ${id} of ${owner} has reserved ${formatMemory(reservedMiB)}`}
              style={{ width: percentOf(reservedMiB, memoryMiB), background: colorOf(owner) }}
            >
              <b>{owner}</b> <span>{id}</span>
            </a>
          ))}
          {byHand.map(({ user, usedMiB }, position) => (
            <span
              key={position}
              class="by-hand"
              title={`${user} uses ${usedMiB === null ? "it" : formatMemory(usedMiB)} by hand, outside labq`}
              style={{ width: percentOf(usedMiB ?? memoryMiB, memoryMiB) }}
            >
              <b>{user}</b> <span>by hand</span>
            </span>
          ))}
          {isEmpty && isOffered && <span class="free">free</span>}
        </div>
        <div
          class="measured"
          style={{ width: percentOf(usedMiB ?? 0, memoryMiB) }}
          title={`${formatMemory(usedMiB ?? 0)} in use`}
        />
      </div>
      <span class="utilization" title="Utilisation">
        <i style={{ "--percent": percentOf(utilizationPercent ?? 0, 100) }} />
        {utilizationPercent === null ? "–" : `${Math.round(utilizationPercent)}%`}
      </span>
      {reason && byHand.length === 0 && <small class="quiet">It {reason}</small>}
    </div>
  );
}
