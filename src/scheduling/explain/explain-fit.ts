// Turns the refusals of all workers into one reason.

import { describeDepsTool, isDepsTool } from "../../protocol/deps.ts";
import type { Reason } from "../../protocol/fields.ts";
import { formatDuration, formatList, formatMemory, formatNumber, formatTime, plural } from "../../protocol/format.ts";
import { splitNeed } from "../../protocol/worker.ts";
import { failingSetOf } from "../lifecycle/hold-back.ts";
import type { Shape } from "../model/shape.ts";
import { describeDrain, type Worker } from "../model/worker.ts";
import { bySite } from "../placement/eligibility.ts";
import {
  type Bar,
  backendsOf,
  findRefusal,
  isBar,
  isShortage,
  type Mismatch,
  type Refusal,
  type Shortage,
  suitsAnyBackend,
} from "../placement/fit.ts";

interface Answer<Why> {
  worker: Worker;
  refusal: Why;
}

/** From the farthest miss to the nearest. Only the nearest is reported. */
const NEARNESS: Refusal["code"][] = [
  "not_chosen",
  "dedicated",
  "missing_label",
  "no_slots",
  "no_address",
  "wrong_backend",
  "wrong_model",
  "cards_too_small",
  "share_too_large",
  "too_few_gpus",
  "too_few_cpus",
  "too_little_memory",
  "lacks",
  "old_agent",
  "unavailable",
  "drain_planned",
  "owned",
  "worker_busy",
  "vram_busy",
  "gpus_busy",
  "cpus_busy",
  "memory_busy",
  "slots_busy",
];

/** Null if there is room for the job. */
export function explainRefusals(shape: Shape, workers: Worker[]): Reason | null {
  const reason = explainByWorkers(shape, workers);
  const absent = shape.workerNames?.only.filter((name) => !workers.some(({ record }) => record.name === name)) ?? [];
  if (!reason || absent.length === 0) return reason;
  const message = `no worker named ${formatList(absent)} has joined`;
  const areAllAbsent = absent.length === shape.workerNames?.only.length;
  return { ...reason, message: areAllAbsent ? message : `${reason.message}; ${message}` };
}

function explainByWorkers(shape: Shape, workers: Worker[]): Reason | null {
  const answers = workers.map((worker) => ({ worker, refusal: findRefusal(shape, worker) }));
  const mostInASite = (some: Answer<Refusal | null>[]) =>
    shape.nodes === 1 ? some.length : Math.max(0, ...bySite(some, ({ worker }) => worker).map(({ length }) => length));
  const free = mostInASite(answers.filter(({ refusal }) => refusal === null));
  if (free >= shape.nodes) return null;

  const refused = answers.filter((answer): answer is Answer<Refusal> => answer.refusal !== null);
  const busy = refused.filter((answer): answer is Answer<Shortage> => isShortage(answer.refusal));
  const able = mostInASite(answers.filter(({ refusal }) => refusal === null || isShortage(refusal)));
  const gang = (have: number, what: string) =>
    `needs ${shape.nodes} workers in one site; the best site has ${have} ${what}`;
  if (able >= shape.nodes) {
    const upgrade = adviseUpgrade(refused);
    const shortage =
      describeShortage(shape, busy) +
      (upgrade && `; for more workers, ${upgrade}`) +
      describeHeldBack(shape, workers) +
      describeBars(shape, refused)
        .map((bar) => `; ${bar}`)
        .join("");
    return {
      code: "resources_busy",
      message: shape.nodes > 1 ? `${gang(free, "with room")}; each ${shortage}` : shortage,
    };
  }
  const unable = refused.filter(({ refusal }) => !isShortage(refusal));
  if (able === 0) return { code: "no_matching_worker", message: describeMiss(shape, unable) };
  const isMendable = unable.some(
    ({ refusal }) => isBar(refusal) || ["unavailable", "old_agent"].includes(refusal.code),
  );
  const remedy = isMendable ? `; ${describeMiss(shape, unable)}` : "";
  return { code: "no_matching_worker", message: gang(able, "that could run it") + remedy };
}

function nearest<Why extends Refusal>(answers: Answer<Why>[]): Answer<Why> | undefined {
  const amountOf = (refusal: Refusal) =>
    "largest" in refusal ? refusal.largest : "free" in refusal ? refusal.free : 0;
  // A machine with no GPU says least about a GPU job.
  const nearness = (refusal: Refusal) =>
    refusal.code === "too_few_gpus" && refusal.largest === 0
      ? NEARNESS.indexOf("no_address")
      : NEARNESS.indexOf(refusal.code);
  return answers.toSorted(
    (a, b) => nearness(b.refusal) - nearness(a.refusal) || amountOf(b.refusal) - amountOf(a.refusal),
  )[0];
}

function describeMiss(shape: Shape, all: Answer<Refusal>[]): string {
  const chosen = all.filter(({ refusal }) => refusal.code !== "not_chosen");
  const answers = chosen.length > 0 ? chosen : all;
  const among = answers.length < all.length ? `; it may run only on ${formatList(namesOf(answers))}` : "";
  const best = nearest(answers);
  const needs = `needs ${shape.gpus > 0 ? plural(shape.gpus, "GPU") : plural(shape.milliCpus / 1000, "CPU")}`;
  if (!best || isShortage(best.refusal)) return `${needs}; 0 workers have joined`;
  const { worker, refusal } = best;
  // A worker that takes no offer is never asked for a path or an environment, so it may well lack what the others lack.
  const [lack] = answers.flatMap((answer) => (answer.refusal.code === "lacks" ? answer.refusal : []));
  const lacking = lack ? `${describeMismatch(shape, lack, answers)}; ` : "";
  if (isBar(refusal)) return lacking + describeBars(shape, answers).join("; ");
  if (refusal.code === "unavailable") return `${lacking}${worker.record.name} could run it, but ${refusal.why}`;
  const sick = answers.find((answer) => answer.worker.record.condition.gpuFault !== null)?.worker.record;
  const fault = sick && shape.gpus > 0 ? `; ${sick.name} takes no GPU jobs: ${sick.condition.gpuFault}` : "";
  return describeMismatch(shape, refusal, answers) + fault + among;
}

function describeMismatch(shape: Shape, mismatch: Mismatch, answers: Answer<Refusal>[]): string {
  const cards = answers.flatMap(({ worker }) => worker.record.condition.cards);
  const found = (field: "model" | "backend") => formatList([...new Set(cards.map((card) => card[field]))], 5);
  const none = `0 of ${plural(answers.length, "worker")}`;
  // A worker that failed an earlier test may well be larger.
  const isNarrowed = answers.some(({ refusal }) => refusal.code !== mismatch.code);
  const largest = `the largest ${isNarrowed ? "worker that suits it otherwise" : "worker"} has`;
  switch (mismatch.code) {
    case "not_chosen":
      return `excludes ${formatList(namesOf(answers))}, and no other worker has joined`;
    case "dedicated":
      return `${none} take jobs other than a load test's`;
    case "missing_label":
      return `needs a worker labelled ${shape.labels
        .map((pair) => pair.join("="))
        .join(", ")
        .slice(0, 500)}; ${none} match`;
    case "no_slots":
      return `needs a slot in pool ${shape.pool}; ${none} can give one`;
    case "lacks": {
      const lacking = answers.filter(({ refusal }) => refusal.code === "lacks" && refusal.need === mismatch.need);
      return `needs ${describeNeed(mismatch.need)}; it is missing on ${formatList(namesOf(lacking))}`;
    }
    case "old_agent":
      return `uses ${mismatch.feature}, which needs a newer agent; ${adviseUpgrade(answers)}`;
    case "no_address":
      return `needs ${shape.nodes} workers that can reach each other; start the agents with --address`;
    case "wrong_backend":
      return `needs ${plural(shape.gpus, "GPU")} with backend ${backendsOf(shape).join(" or ")}; the workers have ${found("backend")}`;
    case "wrong_model":
      return `needs ${plural(shape.gpus, "GPU")} of model ${formatList(shape.models)}; the workers have ${found("model")}`;
    case "cards_too_small":
      return `needs cards of ${formatNumber(shape.minVramGb)} GB; the largest has ${formatNumber(mismatch.largest)} GB`;
    case "share_too_large":
      return `needs ${formatMemory(shape.vramMiB)} of one card; the largest can give ${formatMemory(mismatch.largest)}`;
    case "too_few_gpus":
      return `needs ${plural(shape.gpus, "GPU")}${describeKind(shape)}; the largest worker has ${mismatch.largest}`;
    case "too_few_cpus":
      return `needs ${plural(shape.milliCpus / 1000, "CPU")}; ${largest} ${formatNumber(mismatch.largest)}`;
    case "too_little_memory":
      return `needs ${formatMemory(shape.memoryMiB)} of memory; ${largest} ${formatMemory(mismatch.largest)}`;
  }
}

function namesOf(answers: Answer<Refusal>[]): string[] {
  return answers.map(({ worker }) => worker.record.name);
}

/** One worker for each kind of bar. Of those to be drained, it is the one with the most time left. */
function describeBars(shape: Shape, answers: Answer<Refusal>[]): string[] {
  const barred = (code: Bar["code"]) =>
    answers.filter(({ refusal }) => refusal.code === code).map(({ worker }) => worker);
  const [owned] = barred("owned");
  const [drained] = barred("drain_planned").sort((a, b) => b.msUntilDrain - a.msUntilDrain);
  const bars: string[] = [];
  if (owned) {
    const { name, owners = [] } = owned.record;
    bars.push(`${name} belongs to ${formatList([...owners])}, and --preemptible would let this job in as a guest`);
  }
  const drain = drained?.record.plannedDrain;
  if (drained && drain) {
    const needed =
      shape.durationMsMax === null ? "has no time limit" : `may take ${formatDuration(shape.durationMsMax / 1000)}`;
    const window = `only a job whose time limit and grace end within ${formatDuration(drained.msUntilDrain / 1000)}`;
    bars.push(
      `${drained.record.name} will be drained from ${formatTime(drain.atMs)}${describeDrain(drain)}, so it takes ${window}, and this one ${needed}`,
    );
  }
  return bars;
}

function describeHeldBack({ jobSetId }: Shape, workers: Worker[]): string {
  const held = workers.flatMap(({ record }) => {
    const why = jobSetId !== undefined && failingSetOf(record, jobSetId)?.heldBack;
    return why ? `${record.name} is ${why}` : [];
  });
  return held.length > 0 ? `; ${formatList(held, 1)}` : "";
}

function adviseUpgrade(answers: Answer<Refusal>[]): string {
  const names = namesOf(answers.filter(({ refusal }) => refusal.code === "old_agent"));
  return names.length > 0 ? `run "labq agent upgrade" on ${formatList(names, 10)}` : "";
}

function describeNeed(need: string): string {
  const [kind, which] = splitNeed(need);
  if (kind === "tool" && isDepsTool(which)) return `${describeDepsTool(which)} to build its environment`;
  if (kind === "runtime") return which === "any" ? "Docker, Podman or Apptainer" : "Apptainer";
  return `the ${kind === "conda" ? "conda environment" : kind} ${which}`;
}

function describeKind({ backend, models, minVramGb }: Shape): string {
  const kind = [backend, formatList(models), minVramGb > 0 && `${formatNumber(minVramGb)} GB or more`].filter(Boolean);
  return kind.length > 0 ? ` (${kind.join(", ")})` : "";
}

function describeShortage(shape: Shape, answers: Answer<Shortage>[]): string {
  const best = nearest(answers);
  if (!best) return "waits for room";
  const { code, free } = best.refusal;
  const { name, inventory } = best.worker.record;
  switch (code) {
    case "worker_busy":
      return describeBusyWorkers(shape, answers, best.worker);
    case "gpus_busy":
      return `needs ${plural(shape.gpus, "GPU")}; the most free is ${free}, on ${name}${describeKeptCards(shape, answers)}`;
    case "vram_busy":
      return `needs ${formatMemory(shape.vramMiB)} of one card; the most free is ${formatMemory(free)}, on ${name}${describeKeptCards(shape, answers)}`;
    case "cpus_busy":
      return `needs ${plural(shape.milliCpus / 1000, "CPU")}; ${name} has ${formatNumber(free)} of ${formatNumber(inventory.cpus)} free`;
    case "memory_busy":
      return `needs ${formatMemory(shape.memoryMiB)} of memory; ${name} has ${formatMemory(free)} of ${formatMemory(inventory.memoryMiB)} free`;
    case "slots_busy":
      return `needs a slot in pool ${shape.pool}; ${name} has 0 of ${inventory.slots[shape.pool]} free`;
  }
}

function describeBusyWorkers(shape: Shape, answers: Answer<Shortage>[], first: Worker): string {
  const { record, room } = answers.reduce((a, { worker }) => (worker.room.jobs < a.room.jobs ? worker : a), first);
  const busy = `${plural(answers.length, "worker")} that could run it ${answers.length === 1 ? "is" : "are"}`;
  return shape.isExclusive
    ? `needs a whole worker; ${busy} busy, and the emptiest, ${record.name}, has ${plural(room.jobs, "job")}`
    : `needs room beside other jobs; ${busy} taken whole, as ${record.name} is by job ${room.takenBy}`;
}

/** Cards that would suit the job, and that something other than a job keeps from it. */
function describeKeptCards(shape: Shape, answers: Answer<Shortage>[]): string {
  const kept = answers.flatMap(({ worker: { record } }) =>
    record.condition.cards
      .filter((card) => suitsAnyBackend(shape, card) && (card.withheld ?? card.occupied) !== undefined)
      .map((card) => `${card.id} on ${record.name} ${card.withheld ?? card.occupied}`),
  );
  return kept.length > 0 ? `; ${formatList(kept, 2)}` : "";
}
