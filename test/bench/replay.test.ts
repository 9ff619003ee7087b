import { describe, expect, test } from "vitest";
import { FirstFitPolicy } from "../../bench/traces/first-fit-policy.ts";
import { LabqPolicy } from "../../bench/traces/labq-policy.ts";
import type { TraceJob } from "../../bench/traces/philly.ts";
import { type Policy, replay } from "../../bench/traces/replay.ts";
import { summarize } from "../../bench/traces/replay-summary.ts";

const HOUR_MS = 3_600_000;
const ONE_NODE = { nodes: 1, gpusPerNode: 2 };

type Line = [submittedAtHours: number, durationHours: number, gpus: number, queue?: string];

function jobsOf(lines: Line[]): TraceJob[] {
  return lines.map(([submittedAtHours, durationHours, gpus, queue = "a"], index) => ({
    id: index + 1,
    queue,
    submittedAtMs: submittedAtHours * HOUR_MS,
    durationMs: durationHours * HOUR_MS,
    gpus,
  }));
}

function startHours(lines: Line[], policy: Policy): number[] {
  const runs = replay(jobsOf(lines), policy).sort((a, b) => a.job.id - b.job.id);
  return runs.map(({ startedAtMs }) => startedAtMs / HOUR_MS);
}

describe("a large job, with a short and a long small one behind it", () => {
  const lines: Line[] = [
    [0, 8, 1],
    [1, 1, 2],
    [2, 1, 1],
    [3, 16, 1],
  ];

  test("FIFO runs them in order", () => {
    expect(startHours(lines, new FirstFitPolicy(ONE_NODE, "fifo"))).toEqual([0, 8, 9, 9]);
  });

  test("greedy lets both delay it", () => {
    expect(startHours(lines, new FirstFitPolicy(ONE_NODE, "greedy"))).toEqual([0, 19, 2, 3]);
  });

  test("labq keeps the room for it when there are no time limits", () => {
    expect(startHours(lines, new LabqPolicy(ONE_NODE))).toEqual([0, 8, 9, 9]);
  });

  test("labq lets in only the one whose time limit ends first", () => {
    expect(startHours(lines, new LabqPolicy(ONE_NODE, 1))).toEqual([0, 8, 2, 9]);
  });
});

test("small jobs run freely on a node that is not reserved", () => {
  const lines: Line[] = [
    [0, 9, 3],
    [5, 9, 3],
    [6, 1, 4],
    [7, 9, 1],
  ];
  expect(startHours(lines, new LabqPolicy({ nodes: 2, gpusPerNode: 4 }))[3]).toBe(7);
});

test("a queue that comes late goes ahead of another's long backlog", () => {
  const lines: Line[] = [...Array.from({ length: 100 }, (): Line => [0, 1, 1]), [0.5, 1, 1, "b"]];
  const hours = startHours(lines, new LabqPolicy(ONE_NODE));
  expect([hours.at(-1), Math.max(...hours)]).toEqual([1, 50]);
});

test("a gang waits for all of its nodes under every policy", () => {
  const cluster = { nodes: 2, gpusPerNode: 2 };
  const lines: Line[] = [
    [0, 2, 1],
    [1, 0, 4],
  ];
  const policies = [
    new LabqPolicy(cluster),
    new FirstFitPolicy(cluster, "fifo"),
    new FirstFitPolicy(cluster, "greedy"),
  ];
  for (const policy of policies) expect(startHours(lines, policy)).toEqual([0, 2]);
});

test("utilisation is measured up to the last submission, and waits by size and queue", () => {
  const jobs = jobsOf([
    [0, 2, 1],
    [1, 2, 2, "b"],
    [4, 100, 1],
  ]);
  expect(summarize(replay(jobs, new FirstFitPolicy(ONE_NODE, "fifo")), ONE_NODE)).toMatchObject({
    utilizationPercent: 75,
    utilizationWhileQueuedPercent: 50,
    waits: { jobs: 3, meanSeconds: 1200, medianSeconds: 0, p99Seconds: 3600 },
    waitsBySize: { "1": { jobs: 2, maxSeconds: 0 }, "2-4": { jobs: 1, medianSeconds: 3600 } },
    waitsByQueue: { a: { jobs: 2 }, b: { medianSeconds: 3600 } },
  });
});
