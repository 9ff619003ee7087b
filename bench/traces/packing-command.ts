import { basename } from "node:path";
import type { Command } from "commander";
import { print } from "../../cli/terminal/output.ts";
import { table } from "../../cli/terminal/table.ts";
import { mean, sum } from "../statistics.ts";
import { TraceError } from "./csv.ts";
import { allocationAt, runExperiment } from "./fragmentation.ts";
import type { Machine } from "./machines.ts";
import { type Pod, readNodes, readPods } from "./openb.ts";
import { parseSeeds, wholeNumberUpTo } from "./options.ts";

interface Options {
  nodes: string;
  pods: string[];
  seed: number[];
  sampleNodes?: number;
  details?: boolean;
  json?: boolean;
}

export function addPackingCommand(program: Command): void {
  program
    .command("packing")
    .description("fill a cluster with pods that never leave, and report the percentage of its GPUs allocated")
    .requiredOption("--nodes <file>", "CSV of cpu_milli, memory_mib, gpu, model")
    .requiredOption("--pods <files...>", "CSV of name, cpu_milli, memory_mib, num_gpu, gpu_milli, gpu_spec")
    .option("--seed <seeds>", "one seed, or several to average, as in 42-51", parseSeeds, [42])
    .option("--sample-nodes <count>", "use this many nodes, drawn anew for each seed", wholeNumberUpTo(1_000_000))
    .option("--json", "print a line of JSON for each pod list")
    .option("--details", "add the table's other columns to the JSON")
    .action(reportPacking);
}

function reportPacking(options: Options): void {
  const machines = readNodes(options.nodes);
  if ((options.sampleNodes ?? 0) > machines.length) {
    throw new TraceError(`${options.nodes}: has only ${machines.length} nodes with GPUs to sample from`);
  }
  // A mistake in the last file should not take minutes to show.
  const lists = options.pods.map((file) => ({ file, pods: readPods(file) }));
  const results = lists.map(({ file, pods }) => ({ pods: basename(file), ...measure(machines, pods, options) }));
  if (options.json) {
    for (const result of results) {
      const { allocationAt100, allocationAt130 } = result;
      print(options, options.details ? result : { allocationAt100, allocationAt130 }, () => "");
    }
    return;
  }
  const rows = results.map((result) => [
    result.pods,
    result.allocationAt100.toFixed(2),
    result.allocationAt130.toFixed(2),
    result.eightGpuPlacedPercent?.toFixed(1),
    result.msPerPlacement.toFixed(3),
  ]);
  print(options, results, () => table([["PODS", "% AT 100", "% AT 130", "% OF 8-GPU PLACED", "MS A POD"], ...rows]));
}

function measure(machines: Machine[], pods: Pod[], { seed, sampleNodes }: Options) {
  const runs = seed.map((each) => {
    const startMs = performance.now();
    const steps = runExperiment(machines, pods, each, sampleNodes);
    const large = steps.filter(({ pod }) => pod.gpus === 8);
    return {
      elapsedMs: performance.now() - startMs,
      offered: steps.length,
      at100: allocationAt(steps, 100),
      at130: allocationAt(steps, 130),
      largeOffered: large.length,
      largePlaced: large.filter(({ isPlaced }) => isPlaced).length,
    };
  });
  const totalOf = (field: keyof (typeof runs)[number]) => sum(runs.map((run) => run[field]));
  return {
    allocationAt100: mean(runs.map(({ at100 }) => at100)),
    allocationAt130: mean(runs.map(({ at130 }) => at130)),
    eightGpuPlacedPercent:
      totalOf("largeOffered") > 0 ? (100 * totalOf("largePlaced")) / totalOf("largeOffered") : null,
    msPerPlacement: totalOf("elapsedMs") / Math.max(1, totalOf("offered")),
  };
}
