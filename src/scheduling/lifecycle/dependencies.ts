// What a job can wait for. A parent is a job or a cohort of a set, and a job counts as a cohort of one.

import { DEPENDENCY_LISTS, type DependencyFields } from "../../protocol/dependencies.ts";
import type { Reason } from "../../protocol/fields.ts";
import { formatList, plural } from "../../protocol/format.ts";
import type { Condition, Dependency, Job } from "../model/job.ts";
import { cancel } from "./transitions.ts";

/** How far a parent has come. */
export interface Standing {
  /** As in "job 12" or "job set grid". */
  label: string;
  isSet: boolean;
  jobs: number;
  succeeded: number;
  failed: number;
  cancelled: number;
  /** How many wait for their first attempt. Known only where the condition is `start`. */
  unstarted?: number;
  /** How many have succeeded and have yet to store their outputs. */
  uploading: number;
  /** Why the outputs can never be had whole. */
  outputsFault?: string;
}

export type Ruling =
  | { state: "met"; succeeded: number }
  /** `text` follows "waits for". */
  | { state: "waiting"; text: string }
  | { state: "broken"; text: string };

/** Undefined means that the dependency is met. */
const RULES: Record<Condition, (parent: Standing) => Ruling | undefined> = {
  success(parent) {
    const { label, isSet, jobs, succeeded, failed, cancelled } = parent;
    const fates = isSet ? `has ${describeEnds(parent)}` : fateOf(parent);
    if (failed + cancelled > 0) return { state: "broken", text: `${label}, which had to succeed first, ${fates}` };
    return succeeded < jobs ? waitFor(parent, "succeed") : undefined;
  },
  end: (parent) => (unfinishedOf(parent) > 0 ? waitFor(parent, "end") : undefined),
  failure(parent) {
    const { label, isSet, jobs, succeeded } = parent;
    if (unfinishedOf(parent) > 0) return waitFor(parent, isSet ? "end" : "fail");
    const text = `${label}, which had to fail first, ${isSet ? "has no job that did not succeed" : "succeeded"}`;
    return succeeded === jobs ? { state: "broken", text } : undefined;
  },
  start(parent) {
    const count = Math.min(parent.unstarted ?? 0, unfinishedOf(parent));
    return count > 0 ? waitFor(parent, "start", count) : undefined;
  },
  outputs(parent) {
    const { label, isSet, succeeded, uploading, outputsFault } = parent;
    if (outputsFault !== undefined) return { state: "broken", text: outputsFault };
    if (unfinishedOf(parent) > 0) return waitFor(parent, isSet ? "end" : "succeed");
    const fates = isSet ? `has ${describeEnds(parent)}, and none that succeeded` : fateOf(parent);
    if (succeeded === 0) return { state: "broken", text: `${label} ${fates}` };
    const whose = isSet ? `${plural(uploading, "job")} of ${label}` : label;
    return uploading > 0 ? { state: "waiting", text: `the outputs of ${whose} to be stored` } : undefined;
  },
};

export function rule(condition: Condition, parent: Standing): Ruling {
  return RULES[condition](parent) ?? { state: "met", succeeded: parent.succeeded };
}

export function unfinishedOf(counts: Pick<Standing, "jobs" | "succeeded" | "failed" | "cancelled">): number {
  return counts.jobs - counts.succeeded - counts.failed - counts.cancelled;
}

function waitFor(parent: Standing, verb: string, count = unfinishedOf(parent)): Ruling {
  const some = parent.isSet ? `${count} of the ${plural(parent.jobs, "job")} of ` : "";
  return { state: "waiting", text: `${some}${parent.label} to ${verb}` };
}

function fateOf({ cancelled }: Standing): string {
  return cancelled > 0 ? "was cancelled" : "failed";
}

function describeEnds({ failed, cancelled }: Standing): string {
  const parts = [failed > 0 && plural(failed, "failed job"), cancelled > 0 && plural(cancelled, "cancelled job")];
  return parts.filter(Boolean).join(" and ");
}

/** Names a dependency in storage. A bare id, which is all that 0.1.0 stored, is a job that must succeed. */
export type DependencyKey = number | string;

export function keyOfDependency({ condition, id, lastJobId }: Dependency): DependencyKey {
  if (lastJobId !== undefined) return `${condition} ${id} ${lastJobId}`;
  return condition === "success" ? id : `${condition} ${id}`;
}

export function dependencyOfKey(key: DependencyKey): Dependency {
  if (typeof key === "number") return { condition: "success", id: key };
  const [condition, id, lastJobId] = key.split(" ");
  return { condition: condition as Condition, id: Number(id), lastJobId: lastJobId ? Number(lastJobId) : undefined };
}

export type Dependent = Pick<Job, "inputs" | "setDependencies" | "dependencies" | "namesake"> & {
  spec: DependencyFields;
};

/** Each once. The spec must be whole. */
export function dependenciesOf(job: Dependent): Dependency[] {
  const { spec, dependencies = spec, inputs = [], setDependencies = [], namesake } = job;
  const all = [
    ...inputs.flatMap((input) => dependencyOfInput(input) ?? []),
    ...setDependencies,
    ...(namesake ? [namesake] : []),
    ...DEPENDENCY_LISTS.flatMap(({ condition, ids }) => dependencies[ids]?.map((id) => ({ condition, id })) ?? []),
  ];
  return all.length < 2 ? all : [...new Map(all.map((each) => [keyOfDependency(each), each])).values()];
}

/** Whether it is one of several, of which one is enough. */
export function isAlternative({ spec, dependencies = spec }: Dependent, { condition }: Dependency): boolean {
  return dependencies.anyDependency === true && condition !== "outputs";
}

type Input = NonNullable<Job["inputs"]>[number];

function dependencyOfInput(input: Input): Dependency | undefined {
  if (input.kind === "job") return { condition: "outputs", id: input.jobId };
  return input.kind === "set" ? { condition: "outputs", id: input.jobSetId, lastJobId: input.lastJobId } : undefined;
}

function isInputOf(dependency: Dependency, input: Input): boolean {
  const own = dependencyOfInput(input);
  return own !== undefined && keyOfDependency(own) === keyOfDependency(dependency);
}

/** Fixes which of a set's jobs the input holds, so that retrying other members later does not change it. */
export function withSuccesses<Each extends Dependent>(
  job: Each,
  dependency: Dependency,
  count: number,
  endedByMs: number,
): Each {
  if (dependency.condition !== "outputs" || dependency.lastJobId === undefined) return job;
  const fix = (input: Input) => (isInputOf(dependency, input) ? { ...input, successes: { count, endedByMs } } : input);
  return { ...job, inputs: job.inputs?.map(fix) };
}

export function describeBroken(job: Dependent, dependency: Dependency, text: string): Reason {
  if (isAlternative(job, dependency)) return { code: "dependency", message: `no dependency can be met: ${text}` };
  const input = job.inputs?.find((each) => isInputOf(dependency, each));
  // A reason has at most 1,000 characters, and a path can be longer.
  const message = input ? `the input ${input.path.slice(0, 200)}=${input.source} cannot arrive: ${text}` : text;
  return { code: "dependency", message };
}

export function applyRuling(job: Job, dependency: Dependency, ruling: Ruling, nowMs: number): Job {
  if (job.state !== "queued" || job.unmetDependencies === 0 || ruling.state === "waiting") return job;
  if (isAlternative(job, dependency)) {
    const { openAlternatives: open = 0, unmetDependencies } = job;
    if (open === 0) return job;
    const closed = ruling.state === "met" ? open : 1;
    if (ruling.state === "met" || open > 1)
      return { ...job, openAlternatives: open - closed, unmetDependencies: unmetDependencies - closed };
  }
  if (ruling.state === "broken") return cancel(job, describeBroken(job, dependency, ruling.text), nowMs);
  return withSuccesses({ ...job, unmetDependencies: job.unmetDependencies - 1 }, dependency, ruling.succeeded, nowMs);
}

const VERBS = { success: "succeed", end: "end", failure: "fail", start: "start" };

/**
 * `textOf` says what one dependency still waits for. It is not asked about the lists of ids, which can be long,
 * so those get one count between them.
 */
export function describeWait(job: Job, textOf: (dependency: Dependency) => string | undefined): Reason {
  const { spec, dependencies = spec, openAlternatives } = job;
  const isOpen = (dependency: Dependency) => openAlternatives !== 0 || !isAlternative(job, dependency);
  const texts = dependenciesOf({ ...job, spec: {}, dependencies: {} })
    .filter(isOpen)
    .flatMap((dependency) => textOf(dependency) ?? []);
  const left = job.unmetDependencies - texts.length;
  const lists = DEPENDENCY_LISTS.map(({ condition, ids }) => ({
    verb: VERBS[condition],
    ids: [...new Set(dependencies[ids])].map(String),
  })).filter(({ ids }) => ids.length > 0);
  if (left > 0 && lists.length > 0) {
    const whom = lists.length === 1 && lists[0]?.ids.length === 1 ? "job" : `${left} of jobs`;
    texts.push(`${whom} ${lists.map(({ verb, ids }) => `${formatList(ids, 5)} to ${verb}`).join(" and ")}`);
  }
  const more = texts.length > 4 ? `, and ${texts.length - 4} more` : "";
  // The last dependency can be met a moment before a chore tells the job.
  const what = texts.slice(0, 4).join(", and for ") || "the scheduler to apply its last dependency";
  const isOneEnough = openAlternatives !== undefined && openAlternatives > 1;
  const note = job.namesake ? ", as a singleton" : isOneEnough ? "; one of those is enough" : "";
  return { code: "dependency", message: `waits for ${what}${more}${note}` };
}
