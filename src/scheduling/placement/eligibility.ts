import type { Group } from "../model/backlog.ts";
import type { Fleet } from "../model/fleet.ts";
import type { Shape } from "../model/shape.ts";
import { type Worker, whyCannotSend } from "../model/worker.ts";
import { isEligible } from "./fit.ts";

const remembered = new WeakMap<Shape, { version: number; untilMs: number; eligible: Worker[] }>();

/** The workers that a group's jobs could run on once there is room: for a gang, those of sites that are large enough. */
export function eligibleWorkers(fleet: Fleet, { shape }: Group): Worker[] {
  const known = remembered.get(shape);
  if (known?.version === fleet.version && fleet.nowMs <= known.untilMs) return known.eligible;

  const able = findAbsentHolder(fleet, shape)
    ? []
    : [...fleet.workers.values()].filter((worker) => isEligible(shape, worker));
  const eligible =
    shape.nodes === 1
      ? able
      : bySite(able, (worker) => worker)
          .filter((site) => site.length >= shape.nodes)
          .flat();
  // From then on, a job would no longer end before some worker's drain.
  const msUntilDrain = able.reduce((least, worker) => Math.min(least, worker.msUntilDrain), Number.POSITIVE_INFINITY);
  const untilMs = fleet.nowMs + msUntilDrain - (shape.durationMsMax ?? 0);
  remembered.set(shape, { version: fleet.version, untilMs, eligible });
  return eligible;
}

/** A holder that has been removed is not waited for. The attempt then fails, and says why. */
export function findAbsentHolder({ workers }: Fleet, { checkpointHolders }: Shape): Worker | undefined {
  return checkpointHolders?.map((id) => workers.get(id)).find((holder) => holder && whyCannotSend(holder.record));
}

export function bySite<T>(items: T[], workerOf: (item: T) => Worker): T[][] {
  return [...Map.groupBy(items, (item) => workerOf(item).record.site).values()];
}

/**
 * Picks the `nodes` best options that share a site, or null. `options` come best first, and a team is as
 * good as its worst member. A team of one GPU model beats any mixed one, since the slowest card sets a gang's pace.
 */
export function pickWithinSite<T extends { worker: Worker; model?: string }>(options: T[], nodes: number): T[] | null {
  const firstFull = (keyOf: (option: T) => string): T[] | null => {
    const teams = new Map<string, T[]>();
    for (const option of options) {
      const team = teams.get(keyOf(option)) ?? [];
      teams.set(keyOf(option), team);
      if (team.push(option) === nodes) return team;
    }
    return null;
  };
  return (
    firstFull(({ worker, model }) => `${worker.record.site}\n${model}`) ?? firstFull(({ worker }) => worker.record.site)
  );
}
