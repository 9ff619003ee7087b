import type { Command } from "commander";
import {
  formatCommand,
  formatCommit,
  formatDuration,
  formatMemory,
  formatNumber,
  plural,
} from "../../../src/protocol/format.ts";
import type { AttemptView, JobView } from "../../../src/protocol/job.ts";
import { isLive } from "../../../src/protocol/job-states.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import { formatMetric } from "../../../src/protocol/metrics.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { describeAge, describeOutcome } from "../../terminal/describe.ts";
import { plain, print } from "../../terminal/output.ts";
import { type Cell, table } from "../../terminal/table.ts";

const HEADROOM = 1.25;
const SUGGESTION_STEP_MIB = 256;

export function addShowCommands(program: Command): void {
  defineCommand(program, "show <job>", "show a job's details", "labq show last").action(
    async (reference: string, options: JsonOption) => {
      const client = connect();
      const params = { id: await resolveJob(client, reference) };
      const job = await client.call("getJob", { params });
      const attempts = job.attempt > 1 && !options.json ? (await client.call("listAttempts", { params })).attempts : [];
      const workers = job.usage.peakVramMiB && !options.json ? (await client.call("listWorkers")).workers : [];
      print(options, job, () =>
        table(
          [
            ...factsOf(job),
            ...attempts.map(attemptRow),
            ...stepsOf(job),
            ...metricsOf(job),
            ...usageOf(job, workers),
            ...historyOf(job),
          ].filter(([, value]) => value !== undefined && value !== null && value !== ""),
        ),
      );
    },
  );

  defineCommand(program, "why <job>", "say why a job waits, or why it ended badly", "labq why last").action(
    async (reference: string, options: JsonOption) => {
      const client = connect();
      const job = await client.call("getJob", { params: { id: await resolveJob(client, reference) } });
      print(options, { id: job.id, state: job.state, reason: job.reason }, () => plain(describeOutcome(job)));
    },
  );
}

function factsOf(job: JobView): Cell[][] {
  const { spec } = job;
  const pairs = (record: Record<string, string> = {}) =>
    Object.entries(record)
      .map((pair) => pair.join("="))
      .join(" ");
  const needs = [
    spec.nodes > 1 && `${spec.nodes} nodes, each with`,
    spec.exclusive && "a whole worker, with at least",
    spec.gpus && `${spec.vramGb ? `${formatMemory(spec.vramGb * MIB_PER_GB)} of ` : ""}${plural(spec.gpus, "GPU")}`,
    spec.minVramGb && `${formatNumber(spec.minVramGb)} GB cards`,
    spec.gpuBackend,
    spec.gpuModels?.join(" or "),
    plural(spec.cpus, "CPU"),
    spec.memoryGb && `${formatMemory(spec.memoryGb * MIB_PER_GB)} of memory`,
    pairs(spec.workerLabels),
    spec.workers?.length && `on ${spec.workers.join(" or ")}`,
    spec.excludeWorkers?.length && `not on ${spec.excludeWorkers.join(" or ")}`,
  ];
  return [
    ["Job", job.id],
    ["Name", spec.name],
    ["State", job.state],
    ["Reason", job.reason?.message],
    ["Exit code", job.exitCode],
    ["Command", formatCommand(spec.command)],
    ["Owner", job.owner],
    ["Queue", `${spec.queue} (priority ${spec.priority}, ${spec.tier}${spec.preemptible ? ", preemptible" : ""})`],
    ["Shared", job.shareLogs ? "its queue's members may read its log, metrics and outputs" : null],
    ["Job set", spec.jobSet],
    ["Resumes", spec.resume && `the checkpoints of job ${spec.resume}`],
    ["After", describeParents(spec.after, spec.afterSets)],
    ["After any", describeParents(spec.afterAny, spec.afterAnySets)],
    ["After failure", describeParents(spec.afterFailure, spec.afterFailureSets)],
    ["After start", describeParents(spec.afterStart, spec.afterStartSets)],
    ["Waits for", spec.anyDependency ? "any one of those" : spec.singleton ? "earlier jobs of its name" : null],
    ["Start at", spec.startAt],
    [
      "Needs",
      needs
        .filter(Boolean)
        .join(", ")
        .replace(/(with|least),/g, "$1"),
    ],
    ["Time limit", spec.timeLimitSeconds && formatDuration(spec.timeLimitSeconds)],
    [
      "Warning signal",
      spec.warnSignal && `${spec.warnSignal}, ${formatDuration(spec.warnBeforeSeconds ?? 60)} before the limit`,
    ],
    [
      "Runs in",
      [
        spec.workdir,
        spec.code && `snapshot ${spec.code.slice(0, 12)}`,
        spec.deps && `deps ${spec.deps}`,
        spec.conda && `conda ${spec.conda}`,
        spec.image,
      ]
        .filter(Boolean)
        .join(", "),
    ],
    ["Commit", spec.git && formatCommit(spec.git)],
    ["Inputs", pairs(job.inputs)],
    ["Outputs", spec.outputs?.length ? `${spec.outputs.join(", ")} (${job.outputsState})` : null],
    ["Labels", pairs(spec.labels)],
    ["Variables", pairs(spec.env)],
    ["Submitted", `${job.submittedAt} (${describeAge(job.submittedAt)} ago)`],
    ["Started", job.state === "queued" ? null : job.startedAt],
    ["Ran for", job.state !== "queued" && job.startedAt ? describeAge(job.startedAt, job.finishedAt) : null],
    ...job.placements.map(({ rank, worker, gpus, state }) => [
      spec.nodes > 1 ? `Rank ${rank}` : "Worker",
      `${worker}${gpus.length > 0 ? `, cards ${gpus.join(", ")}` : ""}${spec.nodes > 1 ? ` (${state})` : ""}`,
    ]),
  ];
}

function stepsOf({ steps = [], state }: JobView): Cell[][] {
  return steps.map(({ number, name, tasks, ranks, exitCode, startedAt, finishedAt }) => {
    const isRunning = finishedAt === null && isLive(state);
    const outcome = isRunning ? "running" : exitCode === null ? "ended with the job" : `exited with code ${exitCode}`;
    const age = isRunning || finishedAt ? `, ${describeAge(startedAt, finishedAt)}` : "";
    return [`Step ${number}`, `${name}: ${plural(tasks, "task")} on ${plural(ranks.length, "node")}${age}: ${outcome}`];
  });
}

function metricsOf({ metrics = {}, metricsSkippedLines, metricsWarnings = [] }: JobView): Cell[][] {
  const skipped = metricsSkippedLines ? [`${plural(metricsSkippedLines, "bad line")} of metrics skipped`] : [];
  return [
    ...Object.entries(metrics).map(([name, value], index) => [
      index === 0 ? "Metrics" : "",
      `${name}=${formatMetric(value)}`,
    ]),
    ...[...skipped, ...metricsWarnings].map((message) => ["Warning", message]),
  ];
}

function historyOf({ history = [] }: JobView): Cell[][] {
  return history.map(({ at, message }, index) => [index === 0 ? "History" : "", `${at}  ${message}`]);
}

function attemptRow({ attempt, placements, reason, startedAt, finishedAt }: AttemptView): Cell[] {
  const outcome = reason?.message ?? (finishedAt ? "succeeded" : "running");
  return [
    `Attempt ${attempt}`,
    `${describeAge(startedAt ?? "", finishedAt)} on ${placements.map(({ worker }) => worker).join(", ")}: ${outcome}`,
  ];
}

function usageOf({ usage, spec, placements }: JobView, workers: WorkerView[]): Cell[][] {
  const { peakVramMiB, meanVramMiB = 0, peakUtilizationPercent, meanUtilizationPercent, warnings = [] } = usage;
  if (peakVramMiB === undefined) return [];
  const [placement] = placements;
  const card = workers.find(({ name }) => name === placement?.worker)?.gpus.find(({ id }) => id === placement?.gpus[0]);
  const enoughMiB = Math.ceil((peakVramMiB * HEADROOM) / SUGGESTION_STEP_MIB) * SUGGESTION_STEP_MIB;
  const isWasteful = spec.vramGb === undefined && card !== undefined && enoughMiB <= card.memoryMiB / 2;
  const suggestion = `it used little of a ${card?.sizeGb} GB card; with --vram ${formatMemory(enoughMiB).replace(" ", "")} it could share one and start sooner`;
  return [
    ["GPU memory", `${formatMemory(peakVramMiB)} at peak, ${formatMemory(meanVramMiB)} on average`],
    [
      "GPU use",
      typeof meanUtilizationPercent === "number"
        ? `${peakUtilizationPercent}% at peak, ${meanUtilizationPercent}% on average`
        : null,
    ],
    ...warnings.map(({ message }) => ["Warning", message]),
    ["Hint", isWasteful ? suggestion : null],
  ];
}

function describeParents(ids: number[] = [], sets: string[] = []): string | undefined {
  return [...ids, ...sets.map((set) => `set:${set}`)].join(", ") || undefined;
}
