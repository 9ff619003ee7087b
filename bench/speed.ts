// `npm run bench`: labq beside BullMQ and a minimal Durable Object. Runs differ, so compare only within one.

import os from "node:os";
import { Command, Option } from "commander";
import { table } from "../cli/terminal/table.ts";
import { formatNumber } from "../src/protocol/format.ts";
import { measureAgent } from "./speed/agent.ts";
import { measureBackup } from "./speed/backup.ts";
import { measureBatches, measureStarts, measureThroughput } from "./speed/beside-bullmq.ts";
import { measureLives, measureOffers } from "./speed/beside-floor.ts";
import { measureCommands } from "./speed/commands.ts";
import { measureChurn, measureRegistration } from "./speed/connections.ts";
import { measureWorkerCpu } from "./speed/cpu/routes.ts";
import { measureData, measureManyFiles } from "./speed/data.ts";
import { measureEntering } from "./speed/entering.ts";
import { type Figure, isMet } from "./speed/figure.ts";
import { measureFunctions } from "./speed/functions.ts";
import { measureNeighbour } from "./speed/neighbour.ts";
import { parseScale } from "./speed/sampling.ts";
import { measureDeepQueue, measureLargeFleet } from "./speed/scale.ts";
import { measureSlurm } from "./speed/slurm.ts";

const WORKS = {
  start: measureStarts,
  throughput: measureThroughput,
  batch: measureBatches,
  offer: measureOffers,
  life: measureLives,
  register: measureRegistration,
  churn: measureChurn,
  deep: measureDeepQueue,
  fleet: measureLargeFleet,
  neighbour: measureNeighbour,
  agent: measureAgent,
  commands: measureCommands,
  enter: measureEntering,
  data: measureData,
  files: measureManyFiles,
  backup: measureBackup,
  slurm: measureSlurm,
  functions: measureFunctions,
  cpu: measureWorkerCpu,
};
type Work = keyof typeof WORKS;

const options = new Command("npm run bench --")
  .description(
    "Measure labq on this machine, beside its peers. BullMQ needs redis-server on PATH, `enter` needs sshd, `data` needs sshd, rsync and uv, and `functions` needs a Python with cloudpickle and submitit, as python3 or in LABQ_BENCH_PYTHON.",
  )
  .addOption(new Option("--only <works...>", "some of the works").choices(Object.keys(WORKS)))
  .option("--scale <fraction>", "shrink every count, to try the benchmark out", parseScale, 1)
  .option("--json", "print JSON")
  .parse()
  .opts<{ only?: Work[]; scale: number; json?: boolean }>();

const figures: (Figure & { work: Work })[] = [];
for (const work of options.only ?? (Object.keys(WORKS) as Work[])) {
  console.error(`Measuring: ${work}`);
  const measured = await WORKS[work]((count) => Math.ceil(count * options.scale));
  figures.push(...measured.map((figure) => ({ work, ...figure })));
}

const machine = { cpu: os.cpus()[0]?.model, cores: os.availableParallelism(), node: process.version };
const results = figures.map((figure) => ({
  ...figure,
  ratio: figure.peer ? figure.value / figure.peer.value : null,
  isMet: isMet(figure),
}));
const amount = (value: number, unit: string) => `${formatNumber(value, value < 100 ? 2 : 0)} ${unit}`;
const rows = results.map(({ what, unit, value, peer, ratio, target, isMet }) => [
  what,
  amount(value, unit),
  peer && `${peer.name} ${amount(peer.value, unit)}`,
  ratio?.toFixed(2),
  target && `${target[0]} ${formatNumber(target[1])}${peer ? "x" : ""}: ${isMet ? "met" : "MISSED"}`,
]);
console.log(
  options.json
    ? JSON.stringify({ machine, scale: options.scale, results })
    : `Local figures, on ${machine.cores} cores of ${machine.cpu}, Node ${machine.node}\n${table([["WORK", "LABQ", "BESIDE", "RATIO", "TARGET"], ...rows])}`,
);
process.exit();
