// From srun's options to what a step wishes of its job.

import { SetupError } from "../../../src/node/setup-error.ts";
import { readGpus, readNodes } from "../submit/layouts.ts";
import { invalid, parseWhole } from "../syntax/values.ts";
import type { Allocation } from "./job.ts";
import { type Binding, layOut, type Wish } from "./layout.ts";
import { inheritedOptions, type SrunOptions } from "./options.ts";

const REPEATS_MAX = 1024;

/** The ranks that --nodelist and --exclude name. */
export interface NamedRanks {
  required: number[];
  excluded: number[];
}

/** Refuses a step that would not fit even with the job to itself. */
export function readWish(
  typed: SrunOptions,
  job: Pick<Allocation, "id" | "rooms" | "variables">,
  named: NamedRanks,
  warn: (message: string) => void,
): Wish {
  const { id, rooms, variables } = job;
  const options = { ...inheritedOptions(variables), ...typed };
  const whole = (name: keyof SrunOptions, least = 1) =>
    options[name] === undefined ? undefined : parseWhole(`--${name}`, options[name], least);
  const refuse = (why: string) => new SetupError(`Unable to create step for job ${id}: ${why}`);

  const required = [...new Set(named.required)];
  if (required.some((rank) => rank < 0 || named.excluded.includes(rank)))
    throw refuse("Requested node configuration is not available: --nodelist names a node that the step cannot have");
  const first = whole("relative", 0) ?? 0;
  if (first >= rooms.length) throw refuse(`--relative is ${first}, and the job's last node is ${rooms.length - 1}`);
  const others = rooms
    .map((_, index) => (first + index) % rooms.length)
    .filter((rank) => !required.includes(rank) && !named.excluded.includes(rank));
  const candidates = [...required, ...others];
  let [minNodes, maxNodes] = readNodes(options.nodes) ?? [rooms.length, rooms.length];

  const cards = readCards(typed, variables);
  const tasksPerNode = whole("ntasks-per-node");
  const tasksPerCard = whole("ntasks-per-gpu");
  const nodeCount = Math.max(minNodes, Math.min(maxNodes, candidates.length));
  const { total, perNode, perTask } = readGpus(typed);
  const cardCount = total ?? nodeCount * (perNode ?? rooms[0]?.cards ?? 0);
  const tasks =
    whole("ntasks") ??
    ((tasksPerNode ?? 0) * nodeCount ||
      (tasksPerCard ?? 0) * cardCount ||
      (total && perTask && Math.floor(total / perTask)) ||
      nodeCount);
  if (tasks < minNodes) {
    warn(`can't run ${tasks} processes on ${minNodes} nodes, setting nnodes to ${tasks}`);
    minNodes = maxNodes = tasks;
  }
  if (minNodes > candidates.length)
    throw new SetupError(`Only allocated ${candidates.length} nodes asked for ${minNodes}`);
  if (typed["ntasks-per-node"] && (tasksPerNode ?? 0) * nodeCount < tasks)
    warn(`--ntasks-per-node=${tasksPerNode} is ignored, since the step has ${tasks} tasks on ${nodeCount} nodes`);

  const cpusPerTask = whole("cpus-per-task");
  const wish: Wish = {
    ...{ tasks, minNodes, maxNodes, cards, cpusPerTask: cpusPerTask ?? 1 },
    // Of more named nodes than it needs, any will do.
    ...(required.length > Math.min(maxNodes, tasks)
      ? { candidates: required, requiredCount: 0 }
      : { candidates, requiredCount: required.length }),
    isExact: !("whole" in options) && ("exact" in options || "exclusive" in options || cpusPerTask !== undefined),
    isOvercommitted: "overcommit" in options,
    binding: readBinding(options["gpu-bind"], cards, tasksPerCard),
    plane: readPlane(options.distribution),
  };
  if (layOut(rooms, wish, [])) return wish;
  const has = (what: "cpus" | "cards") => rooms.map((room) => room[what]).join(", ");
  if (layOut(rooms, { ...wish, cards: undefined }, []))
    throw refuse(`Invalid generic resource (gres) specification: the job's nodes have ${has("cards")} GPUs`);
  throw refuse(`More processors requested than permitted: the job's nodes have ${has("cpus")} CPUs`);
}

/** Of a job's own requests only that for each task narrows a step, since the others come to all its cards. */
function readCards(typed: SrunOptions, { SLURM_GPUS_PER_TASK }: Allocation["variables"]): Wish["cards"] {
  const { total, perNode, perTask } = readGpus(typed);
  if (perTask !== undefined) return { per: "task", count: perTask };
  if (total !== undefined) return { per: "step", count: total };
  if (perNode !== undefined || typed.gres) return { per: "node", count: perNode ?? 0 };
  const inherited = readGpus({ "gpus-per-task": SLURM_GPUS_PER_TASK }).perTask;
  return inherited === undefined ? undefined : { per: "task", count: inherited };
}

function readBinding(given: string | undefined, cards: Wish["cards"], tasksPerCard?: number): Binding | undefined {
  if (!given && tasksPerCard) return { tasksPerCard };
  if (!given) return cards?.per === "task" ? { cardsPerTask: cards.count } : undefined;
  const [, method, value = ""] = /^(?:verbose,?)?([a-z_]*)(?::(.*))?$/.exec(given.trim().toLowerCase()) ?? [];
  const wrong = () =>
    invalid("--gpu-bind", given, "none, closest, single:N, per_task:N, map_gpu:LIST or mask_gpu:LIST");
  const listOf = (read: (item: string) => number[]) => ({
    positions: value.split(",").flatMap((item) => {
      const [, number, times = 1] = /^((?:0x)?[\da-f]{1,8})(?:\*([1-9]\d*))?$/.exec(item) ?? [];
      const positions = number === undefined ? [] : read(number);
      if (positions.length === 0 || positions.some(Number.isNaN)) throw wrong();
      return Array<number[]>(Math.min(REPEATS_MAX, Number(times))).fill(positions);
    }),
  });
  const bitsOf = (mask: string) =>
    [...Number.parseInt(mask, 16).toString(2)].reverse().flatMap((bit, position) => (bit === "1" ? position : []));
  switch (method) {
    case "":
      return readBinding(undefined, cards, tasksPerCard);
    case "none":
    case "closest":
      return undefined;
    case "single":
      return { tasksPerCard: parseWhole("--gpu-bind", value) };
    case "per_task":
      return { cardsPerTask: parseWhole("--gpu-bind", value) };
    case "map_gpu":
      return listOf((item) => [Number(item)]);
    case "mask_gpu":
      return listOf(bitsOf);
    default:
      throw wrong();
  }
}

/** What follows a colon is about sockets and cores. */
function readPlane(given = "block"): number | undefined {
  const [, method, size] = /^(block|cyclic|\*|plane=([1-9]\d{0,5}))(?::[\w*]+)*(?:,nopack)?$/i.exec(given.trim()) ?? [];
  if (method === undefined) throw invalid("--distribution", given, "block, cyclic or plane=N; labq has no others");
  return size ? Number(size) : /cyclic/i.test(method) ? 1 : undefined;
}
