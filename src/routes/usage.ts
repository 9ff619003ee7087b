import { byMostHeld } from "../protocol/queue.ts";
import { callScheduler, withinRate } from "./objects/calls.ts";
import type { Handler } from "./serve.ts";

/** Asks for a part of the history at a time, so that other requests get their turns in between. */
export const getUsage: Handler<"getUsage"> = async (c, input) => {
  const first = await callScheduler(c, "getUsage", { ...input, fromMs: 0 });
  const parts = [first];
  for (let part = first; part.nextFromMs !== undefined; parts.push(part))
    part = await withinRate(() => callScheduler(c, "getUsage", { ...input, fromMs: part.nextFromMs }));
  const usage = parts.flatMap((part) => part.usage);
  const series = parts.flatMap((part) => part.series ?? []);
  return c.json({
    since: first.since,
    usage: sumBy(usage, ({ owner, queue }) => `${owner} ${queue}`).sort(byMostHeld),
    series: first.series && sumBy(series, ({ owner, at }) => `${owner} ${at}`),
  });
};

/** Keeps the order in which the keys first appear. */
function sumBy<Row extends { gpuHours: number; cpuHours: number }>(rows: Row[], keyOf: (row: Row) => string): Row[] {
  const sums = new Map<string, Row>();
  for (const row of rows) {
    const { gpuHours = 0, cpuHours = 0 } = sums.get(keyOf(row)) ?? {};
    sums.set(keyOf(row), { ...row, gpuHours: gpuHours + row.gpuHours, cpuHours: cpuHours + row.cpuHours });
  }
  return [...sums.values()];
}
