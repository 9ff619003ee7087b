import type { Command } from "commander";
import { formatMemory, formatNumber, plural } from "../../../src/protocol/format.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { describeAge } from "../../terminal/describe.ts";
import { print, shorten } from "../../terminal/output.ts";
import { type Cell, table } from "../../terminal/table.ts";

const NO_WORKERS = 'No workers yet. An admin makes a join token with "labq token create NOTE --role agent".';

export function addWorkerCommands(program: Command): void {
  defineCommand(program, "workers", "list the machines", "labq workers").action(listWorkers);

  defineCommand(program, "gpus", "list every card, and who holds it", "labq gpus").action(
    async (options: JsonOption) => {
      const answer = await connect().call("listGpus");
      const header = ["WORKER", "CARD", "MODEL", "MEMORY", "USE", "TEMP", "POWER", "HELD BY"];
      print(options, answer, () =>
        answer.gpus.length > 0 ? table([header, ...answer.gpus.map(gpuRow)]) : "No worker has a GPU.",
      );
    },
  );

  const worker = program
    .command("worker")
    .description("list, drain, resume, give up or remove machines")
    .addHelpText("after", examples("labq worker drain gpu-3"));
  defineCommand(worker, "list", "the same as labq workers", "labq worker list").alias("ls").action(listWorkers);
  const changes = [
    ["drain", "drainWorker", "give a worker no new jobs; its running jobs finish"],
    ["resume", "resumeWorker", "end a drain or a quarantine"],
    [
      "lost",
      "loseWorker",
      "end a worker's attempts at once; be sure that the machine is off, or a job may run twice at the same time",
    ],
  ] as const;
  for (const [verb, endpoint, description] of changes) {
    defineCommand(worker, `${verb} <name>`, description, `labq worker ${verb} gpu-3`).action(
      async (name: string, options: JsonOption) => {
        const changed = await connect().call(endpoint, { params: { name } });
        print(
          options,
          changed,
          () => `${changed.name} is ${changed.state}, with ${plural(changed.jobs.length, "job")}`,
        );
      },
    );
  }
  defineCommand(
    worker,
    "remove <name>",
    "forget a worker, revoke its credential and free its name",
    "labq worker remove gpu-3",
  ).action(async (name: string, options: JsonOption) =>
    print(options, await connect().call("removeWorker", { params: { name } }), () => `${name} is removed`),
  );
}

async function listWorkers(options: JsonOption): Promise<void> {
  const answer = await connect().call("listWorkers");
  const header = ["NAME", "STATE", "JOBS", "FREE CPUS", "FREE GPUS", "CARDS", "SITE", "VERSION", "NOTE"];
  print(options, answer, () =>
    answer.workers.length > 0 ? table([header, ...answer.workers.map(workerRow)]) : NO_WORKERS,
  );
}

function workerRow({
  name,
  state,
  jobs,
  cpus,
  freeCpus,
  gpus,
  site,
  version,
  reason,
  offlineSince,
}: WorkerView): Cell[] {
  const kinds = Map.groupBy(gpus, ({ model, sizeGb }) => `${model} ${formatNumber(sizeGb)} GB`);
  const cards = [...kinds].map(([kind, { length }]) => `${length}× ${kind}`).join(", ");
  const free = gpus.filter((card) => card.jobs.length === 0 && card.reason === null).length;
  const note = [offlineSince && `offline for ${describeAge(offlineSince)}`, reason].filter(Boolean).join("; ");
  const freeGpus = gpus.length > 0 ? `${free}/${gpus.length}` : null;
  return [
    name,
    state,
    jobs.length,
    `${formatNumber(freeCpus)}/${formatNumber(cpus)}`,
    freeGpus,
    cards || null,
    site || null,
    version || null,
    note,
  ];
}

function gpuRow(gpu: GpuView): Cell[] {
  const withUnit = (amount: number | null, unit: string) => (amount === null ? null : `${Math.round(amount)}${unit}`);
  const holders = [
    ...gpu.jobs.map(
      ({ id, owner, reservedMiB }) =>
        `job ${id} (${owner}${reservedMiB < gpu.memoryMiB ? `, ${formatMemory(reservedMiB)}` : ""})`,
    ),
    ...gpu.byHand.map(({ user, usedMiB }) => `${user} by hand${usedMiB === null ? "" : ` (${formatMemory(usedMiB)})`}`),
    ...(gpu.reason !== null && gpu.byHand.length === 0 ? [gpu.reason] : []),
  ];
  const memory = `${gpu.usedMiB === null ? "?" : formatMemory(gpu.usedMiB)} / ${formatMemory(gpu.memoryMiB)}`;
  const readings = [
    withUnit(gpu.utilizationPercent, "%"),
    withUnit(gpu.temperatureCelsius, "°C"),
    withUnit(gpu.powerWatts, " W"),
  ];
  return [gpu.worker, shorten(gpu.id, 13), gpu.model, memory, ...readings, holders.join(", ") || "free"];
}
