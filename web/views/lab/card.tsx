import { formatDuration, formatMemory } from "../../../src/protocol/format.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { formatPercent, sum } from "../../amounts.ts";
import { colorOf } from "../../colors.ts";
import { percentOf } from "../../format.ts";
import { hrefOf } from "../../route.ts";

/** A shorter pause is ordinary: a job loads data, or saves. */
const IDLE_SECONDS_MIN = 60;

interface Props {
  index: number;
  card: WorkerView["gpus"][number];
  reading?: GpuView;
  /** By person. */
  colors: Map<string, string>;
  /** False while the machine takes no GPU jobs, for a reason that its notes give. */
  isOffered: boolean;
  /** What else the machine has run out of, such as "no CPU free". */
  shortage?: string;
}

export function isIdle({ idleSeconds = 0 }: GpuView): boolean {
  return idleSeconds >= IDLE_SECONDS_MIN;
}

/** A card that one job holds is named in its bar. Shares can be too narrow for that, so they are listed under it. */
export function Card({ index, card, reading, colors, isOffered, shortage }: Props) {
  const { memoryMiB, jobs, reason } = card;
  const { byHand = [], usedMiB = null, utilizationPercent = null } = reading ?? {};
  const shares = jobs.map((job) => ({ ...job, background: colors.get(job.owner) ?? colorOf(job.owner) }));
  const whole = shares.find(({ reservedMiB }) => reservedMiB === memoryMiB);
  const isEmpty = jobs.length + byHand.length === 0;
  const leftMiB = card.freeMiB ?? memoryMiB - sum(jobs.map(({ reservedMiB }) => reservedMiB));
  return (
    <div class="card">
      <span class="quiet" title={`${card.model} ${card.id}`}>
        {index}
      </span>
      <div>
        <div class="memory">
          {whole ? (
            <a href={hrefOf(`jobs/${whole.id}`)} title={whole.owner} style={{ background: whole.background }}>
              <b class="clip">{whole.owner}</b> <span>#{whole.id}</span>
            </a>
          ) : (
            shares.map(({ id, reservedMiB, background }) => (
              <i key={id} style={{ width: percentOf(reservedMiB, memoryMiB), background }} />
            ))
          )}
          {byHand.map(({ usedMiB }, position) => (
            <i key={position} class="by-hand" style={{ width: percentOf(usedMiB ?? memoryMiB, memoryMiB) }} />
          ))}
          {isEmpty && isOffered && !reason && <span class={shortage ? "warns" : "quiet"}>{shortage ?? "free"}</span>}
        </div>
        <div
          class="measured"
          style={{ width: percentOf(usedMiB ?? 0, memoryMiB) }}
          title={`${formatMemory(usedMiB ?? 0)} in use`}
        />
      </div>
      <span class="utilization" title="Utilisation">
        <i style={{ "--percent": percentOf(utilizationPercent ?? 0, 100) }} />
        {utilizationPercent === null ? "–" : formatPercent(utilizationPercent)}
      </span>
      <div class="holders">
        {!whole &&
          shares.map(({ id, owner, reservedMiB, background }) => (
            <a key={id} href={hrefOf(`jobs/${id}`)}>
              <i class="swatch" style={{ background }} />
              <b>{owner}</b> #{id} <span class="quiet">· {formatMemory(reservedMiB)}</span>
            </a>
          ))}
        {byHand.map(({ user, usedMiB }, position) => (
          <span key={position}>
            <i class="swatch by-hand" />
            <b>{user}</b> by hand {usedMiB !== null && <span class="quiet">· {formatMemory(usedMiB)}</span>}
          </span>
        ))}
        {!whole && !isEmpty && !(reason && leftMiB === 0) && (
          <span class="quiet">
            {formatMemory(leftMiB)} left{isOffered && shortage && <span class="warns">, but {shortage}</span>}
          </span>
        )}
        {reading && isIdle(reading) && jobs.length > 0 && (
          <span class="warns">idle for {formatDuration(reading.idleSeconds ?? 0)}</span>
        )}
        {reason && (byHand.length === 0 || leftMiB === 0) && <span class="quiet">It {reason}</span>}
      </div>
    </div>
  );
}
