import type { Command } from "commander";
import { formatDuration, formatList, formatMemory, formatNumber, plural } from "../../../src/protocol/format.ts";
import type { GpuView, WorkerView } from "../../../src/protocol/worker.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { formatMoment, parseMoment } from "../../parsing/moments.ts";
import { collectList, parseSeconds } from "../../parsing/units.ts";
import { describeAge } from "../../terminal/describe.ts";
import { plain, print, say, shorten } from "../../terminal/output.ts";
import { type Cell, table } from "../../terminal/table.ts";

const IDLE_SECONDS_SHOWN = 60;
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
    .description("list, set owners of, drain, resume, give up or remove machines")
    .addHelpText("after", examples("labq worker drain gpu-3"));
  defineCommand(worker, "list", "the same as labq workers", "labq worker list").alias("ls").action(listWorkers);
  defineCommand(worker, "set <name>", "say who owns a worker", "labq worker set gpu-3 --owners ana,ben")
    .requiredOption(
      "--owners <names>",
      "other people's jobs run there only if preemptible, and give way to theirs; `none` makes it everybody's",
      collectList,
    )
    .action(setOwners);
  defineCommand(
    worker,
    "drain <name>",
    "give a worker no new jobs, now or from a later time; its running jobs go on",
    'labq worker drain gpu-3 --at "friday 9:00" --for 4h --reason "new driver"',
  )
    .option("--at <time>", "a date, or a span such as 2h; until then it takes only jobs that end in time", (text) =>
      parseMoment(text),
    )
    .option("--for <time>", "resume by itself after this long", parseSeconds)
    .option("--reason <text>", "shown in labq workers, and to the jobs that wait for it")
    .action(drain);
  defineCommand(
    worker,
    "resume <name>",
    "end or call off a drain, or end a quarantine",
    "labq worker resume gpu-3",
  ).action(async (name: string, options: JsonOption) =>
    printWorker(options, await connect().call("resumeWorker", { params: { name } })),
  );
  defineCommand(
    worker,
    "lost <name>",
    "end a worker's attempts at once; be sure that the machine is off, or a job may run twice at the same time",
    "labq worker lost gpu-3",
  ).action(async (name: string, options: JsonOption) =>
    printWorker(options, await connect().call("loseWorker", { params: { name }, query: {} })),
  );
  defineCommand(
    worker,
    "remove <name>",
    "forget a worker, revoke its credential and free its name",
    "labq worker remove gpu-3",
  ).action(async (name: string, options: JsonOption) =>
    print(options, await connect().call("removeWorker", { params: { name } }), () => `${name} is removed`),
  );
}

async function setOwners(name: string, options: JsonOption & { owners: string[] }): Promise<void> {
  const owners = options.owners.join().toLowerCase() === "none" ? [] : options.owners;
  const changed = await connect().call("changeWorker", { params: { name }, body: { owners } });
  print(options, changed, () => `${name} belongs to ${changed.owners?.join(", ") || "everybody"}`);
}

async function drain(
  name: string,
  options: JsonOption & { at?: string; for?: number; reason?: string },
): Promise<void> {
  const client = connect();
  const params = { name };
  const body = { at: options.at, forSeconds: options.for, reason: options.reason };
  if (Object.values(body).every((value) => value === undefined))
    return printWorker(options, await client.call("drainWorker", { params }));
  const earlier = (await client.call("listWorkers")).workers.find((each) => each.name === name)?.plannedDrain;
  printWorker(options, await client.call("planDrain", { params, body }));
  if (earlier) say(`this replaces the ${describeDrain(earlier)}`);
}

function printWorker(options: JsonOption, worker: WorkerView): void {
  const { name, state, jobs, plannedDrain } = worker;
  const planned = plannedDrain ? `; ${describeDrain(plannedDrain)}` : "";
  print(options, worker, () => plain(`${name} is ${state}, with ${plural(jobs.length, "job")}${planned}`));
}

function describeDrain({ at, until, reason }: NonNullable<WorkerView["plannedDrain"]>): string {
  const waitSeconds = (Date.parse(at) - Date.now()) / 1000;
  const start = `${formatMoment(at)}${waitSeconds > 1 ? ` (in ${formatDuration(waitSeconds)})` : ""}`;
  return `drain from ${start} until ${until ? formatMoment(until) : "it is resumed"}${reason ? `: ${reason}` : ""}`;
}

async function listWorkers(options: JsonOption): Promise<void> {
  const answer = await connect().call("listWorkers");
  const header = ["NAME", "STATE", "JOBS", "FREE CPUS", "FREE GPUS", "CARDS", "SITE", "VERSION", "NOTE"];
  print(options, answer, () =>
    answer.workers.length > 0 ? table([header, ...answer.workers.map(workerRow)]) : NO_WORKERS,
  );
}

function workerRow(worker: WorkerView): Cell[] {
  const { name, state, jobs, cpus, freeCpus, gpus, site, version } = worker;
  const kinds = Map.groupBy(gpus, ({ model, sizeGb }) => `${model} ${formatNumber(sizeGb)} GB`);
  const cards = [...kinds].map(([kind, { length }]) => `${length}× ${kind}`).join(", ");
  const free = gpus.filter((card) => card.jobs.length === 0 && card.reason === null).length;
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
    noteOf(worker),
  ];
}

function noteOf({
  state,
  offlineSince,
  reason,
  owners = [],
  isDrained,
  plannedDrain,
  needsUpgrade,
}: WorkerView): string {
  const notes = [
    offlineSince && `offline for ${describeAge(offlineSince)}`,
    reason,
    owners.length > 0 && `owned by ${formatList(owners)}`,
    isDrained && state !== "draining" && "drained",
    plannedDrain && describeDrain(plannedDrain),
    needsUpgrade && 'needs "labq agent upgrade"',
  ];
  return notes.filter(Boolean).join("; ");
}

function gpuRow(gpu: GpuView): Cell[] {
  const withUnit = (amount: number | null, unit: string) => (amount === null ? null : `${Math.round(amount)}${unit}`);
  const holders = [
    ...gpu.jobs.map(
      ({ id, owner, reservedMiB }) =>
        `job ${id} (${owner}${reservedMiB < gpu.memoryMiB ? `, ${formatMemory(reservedMiB)}` : ""})`,
    ),
    ...((gpu.idleSeconds ?? 0) >= IDLE_SECONDS_SHOWN ? [`idle for ${formatDuration(gpu.idleSeconds ?? 0)}`] : []),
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
