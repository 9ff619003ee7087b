import type { Job, Placement } from "../../scheduling/model/job.ts";
import type { Sql } from "../host.ts";

export const HOUR_MS = 3_600_000;

/** What one rank held, from when to when. */
export interface UsageInterval {
  owner: string;
  queue: string;
  gpus: number;
  cpus: number;
  fromMs: number;
  toMs: number;
}

export function usageIntervalOf(job: Job, placement: Placement, toMs: number): UsageInterval {
  const fromMs = job.attempt?.startedAtMs ?? toMs;
  const cpus = placement.milliCpus === undefined ? job.spec.cpus : placement.milliCpus / 1000;
  return { owner: job.owner, queue: job.queue, gpus: placement.milliGpus / 1000, cpus, fromMs, toMs };
}

/** What was held within one hour. */
export interface HourlyUsage {
  /** Since 1970. */
  hour: number;
  owner: string;
  queue: string;
  gpuMs: number;
  cpuMs: number;
}

function splitByHour({ owner, queue, gpus, cpus, fromMs, toMs }: UsageInterval): HourlyUsage[] {
  const parts: HourlyUsage[] = [];
  for (let hour = Math.floor(fromMs / HOUR_MS); hour * HOUR_MS < toMs; hour++) {
    const heldMs = Math.max(0, Math.min(toMs, (hour + 1) * HOUR_MS) - Math.max(fromMs, hour * HOUR_MS));
    parts.push({ hour, owner, queue, gpuMs: gpus * heldMs, cpuMs: cpus * heldMs });
  }
  return parts;
}

/** By hours since 1970. */
type Hours = Record<number, [gpuMs: number, cpuMs: number]>;

/** A queue's row is written whenever one of its jobs ends, so this many hours are kept there at no extra write. */
const UNFILED_MAX = 24;

/** What was held, by the hour, in one row for each day, person and queue. */
export class UsageStore {
  readonly #sql: Sql;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  /** `unfiled` is the queue's, and is changed in place. */
  add(unfiled: HourlyUsage[], interval: UsageInterval): void {
    for (const held of splitByHour(interval)) {
      const same = unfiled.find(({ hour, owner }) => hour === held.hour && owner === held.owner);
      if (same) Object.assign(same, { gpuMs: same.gpuMs + held.gpuMs, cpuMs: same.cpuMs + held.cpuMs });
      else unfiled.push(held);
    }
    if (unfiled.length <= UNFILED_MAX) return;
    const rows = Map.groupBy(unfiled.splice(0), ({ hour, owner }) => `${dayOf(hour)} ${owner}`);
    for (const parts of rows.values()) this.#file(parts);
  }

  /** The end of the day in which this many rows from `fromMs` on are reached. Undefined if there are fewer. */
  endOfRows(fromMs: number, rows: number): number | undefined {
    const query = "SELECT day FROM usage WHERE day >= ? ORDER BY day LIMIT 1 OFFSET ?+0";
    const [row] = this.#sql.all<{ day: number }>(query, dayOf(fromMs / HOUR_MS), rows);
    return row && (row.day + 1) * 24 * HOUR_MS;
  }

  /** What has been filed for the days from that of `fromMs` to the one before that of `untilMs`. */
  between(fromMs: number, untilMs: number): HourlyUsage[] {
    const rows = this.#sql.all<{ owner: string; queue: string; hours: string }>(
      "SELECT owner, queue, hours FROM usage WHERE day >= ? AND day < ?",
      ...[dayOf(fromMs / HOUR_MS), dayOf(untilMs / HOUR_MS)],
    );
    return rows.flatMap(({ owner, queue, hours }) =>
      Object.entries(JSON.parse(hours) as Hours).map(([hour, [gpuMs, cpuMs]]) => ({
        hour: Number(hour),
        owner,
        queue,
        gpuMs,
        cpuMs,
      })),
    );
  }

  /** All parts must have the same day, owner and queue. */
  #file(parts: HourlyUsage[]): void {
    const [first] = parts;
    if (!first) return;
    const key = [dayOf(first.hour), first.owner, first.queue];
    const query = "SELECT hours FROM usage WHERE day = ? AND owner = ? AND queue = ?";
    const hours = JSON.parse(this.#sql.all<{ hours: string }>(query, ...key)[0]?.hours ?? "{}") as Hours;
    for (const held of parts) {
      const [gpuMs, cpuMs] = hours[held.hour] ?? [0, 0];
      hours[held.hour] = [Math.round(gpuMs + held.gpuMs), Math.round(cpuMs + held.cpuMs)];
    }
    this.#sql.run(
      "INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET hours = excluded.hours",
      ...key,
      JSON.stringify(hours),
    );
  }
}

function dayOf(hour: number): number {
  return Math.floor(hour / 24);
}
