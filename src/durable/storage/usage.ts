import type { Sql } from "../host.ts";

export const HOUR_MS = 3_600_000;

/** Something held for a while. */
export interface Tenancy {
  owner: string;
  queue: string;
  gpus: number;
  cpus: number;
  fromMs: number;
  toMs: number;
}

/** What was held within one hour. */
export interface Held {
  /** Since 1970. */
  hour: number;
  owner: string;
  queue: string;
  gpuMs: number;
  cpuMs: number;
}

export function splitByHour({ owner, queue, gpus, cpus, fromMs, toMs }: Tenancy): Held[] {
  const parts: Held[] = [];
  for (let hour = Math.floor(fromMs / HOUR_MS); hour * HOUR_MS < toMs; hour++) {
    const heldMs = Math.max(0, Math.min(toMs, (hour + 1) * HOUR_MS) - Math.max(fromMs, hour * HOUR_MS));
    parts.push({ hour, owner, queue, gpuMs: gpus * heldMs, cpuMs: cpus * heldMs });
  }
  return parts;
}

/** By hours since 1970. */
type Hours = Record<number, [gpuMs: number, cpuMs: number]>;

/** What was held, by the hour, in one row for each day, person and queue. */
export class UsageStore {
  readonly #sql: Sql;
  readonly #changed = new Map<string, { day: number; owner: string; queue: string; hours: Hours }>();

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  add(tenancy: Tenancy): void {
    for (const held of splitByHour(tenancy)) {
      const hours = this.#edit(Math.floor(held.hour / 24), held.owner, held.queue);
      const [gpuMs, cpuMs] = hours[held.hour] ?? [0, 0];
      hours[held.hour] = [Math.round(gpuMs + held.gpuMs), Math.round(cpuMs + held.cpuMs)];
    }
  }

  /** `sinceMs` is the start of an hour. */
  since(sinceMs: number): Held[] {
    const firstHour = sinceMs / HOUR_MS;
    const query = "SELECT owner, queue, hours FROM usage WHERE day >= ?";
    const rows = this.#sql.all<{ owner: string; queue: string; hours: string }>(query, Math.floor(firstHour / 24));
    return rows.flatMap(({ owner, queue, hours }) =>
      Object.entries(JSON.parse(hours) as Hours)
        .filter(([hour]) => Number(hour) >= firstHour)
        .map(([hour, [gpuMs, cpuMs]]) => ({ hour: Number(hour), owner, queue, gpuMs, cpuMs })),
    );
  }

  flush(): void {
    for (const { day, owner, queue, hours } of this.#changed.values()) {
      const query = "INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET hours = excluded.hours";
      this.#sql.run(query, day, owner, queue, JSON.stringify(hours));
    }
    this.#changed.clear();
  }

  #edit(day: number, owner: string, queue: string): Hours {
    const key = `${day} ${owner} ${queue}`;
    const known = this.#changed.get(key);
    if (known) return known.hours;
    const query = "SELECT hours FROM usage WHERE day = ? AND owner = ? AND queue = ?";
    const hours = JSON.parse(this.#sql.all<{ hours: string }>(query, day, owner, queue)[0]?.hours ?? "{}") as Hours;
    this.#changed.set(key, { day, owner, queue, hours });
    return hours;
  }
}
