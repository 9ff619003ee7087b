import type { Command } from "commander";
import { print } from "../../cli/terminal/output.ts";
import { table } from "../../cli/terminal/table.ts";
import { CARDS_PER_WORKER_MAX } from "../../src/protocol/limits.ts";
import { TraceError } from "./csv.ts";
import { FirstFitPolicy } from "./first-fit-policy.ts";
import { LabqPolicy } from "./labq-policy.ts";
import { parseFactor, wholeNumberUpTo } from "./options.ts";
import { readJobs } from "./philly.ts";
import { layoutOf, type Policy, replay } from "./replay.ts";
import { type Summary, summarize, type Waits } from "./replay-summary.ts";

interface Options {
  jobs: string;
  nodeCount: number;
  gpusPerNode: number;
  timeLimitFactor?: number;
  json?: boolean;
}

export function addReplayCommand(program: Command): void {
  program
    .command("replay")
    .description("replay a job list under labq, plain FIFO and greedy first-fit, and report utilisation and waits")
    .requiredOption("--jobs <file>", "CSV of timestamp, duration (seconds), num_gpus, cluster (the queue)")
    .option("--node-count <count>", "nodes in the cluster", wholeNumberUpTo(10_000), 64)
    .option("--gpus-per-node <count>", "cards in each", wholeNumberUpTo(CARDS_PER_WORKER_MAX), 8)
    .option(
      "--time-limit-factor <factor>",
      "limit each job to this multiple of its duration, rounded up to 15m, 30m, 1h, 2h... (default: no limits)",
      parseFactor,
    )
    .option("--json", "print JSON")
    .action(reportReplay);
}

function reportReplay(options: Options): void {
  const cluster = { nodes: options.nodeCount, gpusPerNode: options.gpusPerNode };
  const traced = readJobs(options.jobs);
  // Under FIFO, one job that can never start would stop all the rest.
  const jobs = traced.filter((job) => layoutOf(job, cluster).nodes <= cluster.nodes);
  if (jobs.length === 0) throw new TraceError(`${options.jobs}: every job is larger than the cluster`);
  const measure = (policy: Policy) => summarize(replay(jobs, policy), cluster);
  const policies = {
    labq: measure(new LabqPolicy(cluster, options.timeLimitFactor)),
    fifo: measure(new FirstFitPolicy(cluster, "fifo")),
    greedy: measure(new FirstFitPolicy(cluster, "greedy")),
  };
  const jobsTooLarge = traced.length - jobs.length;
  const report = { ...cluster, timeLimitFactor: options.timeLimitFactor ?? null, jobsTooLarge, policies };
  print(options, report, () => {
    const note = jobsTooLarge > 0 ? `\n\nLeft out as larger than the cluster: ${jobsTooLarge}` : "";
    return render(policies) + note;
  });
}

function render(policies: { labq: Summary } & Record<string, Summary>): string {
  const summaries = Object.values(policies);
  const hours = (seconds: number) => (seconds / 3600).toFixed(1);
  const waitRow = (title: string, pick: (summary: Summary) => Waits | undefined) => [
    title,
    pick(policies.labq)?.jobs,
    ...summaries
      .map(pick)
      .map((waits) => waits && [waits.medianSeconds, waits.p99Seconds, waits.maxSeconds].map(hours).join(" / ")),
  ];
  const { waitsBySize, waitsByQueue } = policies.labq;
  return table([
    ["", "JOBS", ...Object.keys(policies)],
    ["Utilisation, %", "", ...summaries.map((each) => each.utilizationPercent.toFixed(1))],
    ["  while jobs wait", "", ...summaries.map((each) => each.utilizationWhileQueuedPercent?.toFixed(1))],
    ["Mean wait, h", "", ...summaries.map(({ waits }) => hours(waits.meanSeconds))],
    waitRow("Median / p99 / max wait, h", ({ waits }) => waits),
    ...Object.keys(waitsBySize).map((size) => waitRow(`  GPUs ${size}`, (each) => each.waitsBySize[size])),
    ...Object.keys(waitsByQueue).map((queue) => waitRow(`  queue ${queue}`, (each) => each.waitsByQueue[queue])),
  ]);
}
