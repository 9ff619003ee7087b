// How a command line names jobs: 12, 12_3, 12_[1-3,7], 12_* and, for a step, 12.0 or 12_3.batch.

import { SetupError } from "../../../src/node/setup-error.ts";
import type { ListedJob } from "./jobs.ts";

export interface Reference {
  /** As typed. */
  text: string;
  id: number;
  /** Of indexes in the array. */
  ranges?: { first: number; last: number; step: number }[];
  step?: string;
}

const REFERENCE = /^(\d{1,15})(?:_(?:(\d{1,10})|\[([^\]%]+)(?:%\d+)?\]|\*))?(?:\.(\d{1,10}|batch|extern))?$/;

/** Of lists joined by commas or spaces. */
export function parseReferences(lists: string[]): Reference[] {
  return lists.flatMap((list) => list.match(/(?:\[[^[\]]*\]|[^\s,])+/g) ?? []).map(parseReference);
}

function parseReference(text: string): Reference {
  const invalid = () => new SetupError(`Invalid job id ${text.slice(0, 200)}`);
  const [, id, index, indexes = index, step] = REFERENCE.exec(text) ?? [];
  if (id === undefined) throw invalid();
  const ranges = indexes?.split(",").map((range) => {
    const [, first, last = first, every = 1] = /^(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d*))?)?$/.exec(range) ?? [];
    if (first === undefined || Number(last) < Number(first)) throw invalid();
    return { first: Number(first), last: Number(last), step: Number(every) };
  });
  return { text, id: Number(id), ranges, step };
}

export function idsOf(references: Reference[]): number[] | undefined {
  return references.length > 0 ? references.map(({ id }) => id) : undefined;
}

/** Gives the references that name a job. Tools pass thousands, so they are indexed. */
export function matcherOf(references: Reference[]): (job: ListedJob) => Reference[] {
  const byKey = Map.groupBy(references, ({ id, ranges }) => {
    const only = ranges?.length === 1 ? ranges[0] : undefined;
    return only && only.first === only.last ? `${id}_${only.first}` : `${id}`;
  });
  const under = (key: string) => byKey.get(key) ?? [];
  return ({ id, array }) => {
    const byOwnId = id === array?.id ? [] : under(`${id}`).filter(({ ranges }) => !ranges);
    if (!array) return byOwnId;
    const { index } = array;
    const byRange = under(`${array.id}`).filter(
      ({ ranges }) =>
        ranges?.some(({ first, last, step }) => index >= first && index <= last && (index - first) % step === 0) ??
        true,
    );
    return [...byOwnId, ...byRange, ...under(`${array.id}_${index}`)];
  };
}

/** The jobs that each reference names. */
export function resolve(references: Reference[], jobs: ListedJob[]): Map<Reference, ListedJob[]> {
  const named = new Map(references.map((reference): [Reference, ListedJob[]] => [reference, []]));
  const referencesTo = matcherOf(references);
  for (const job of jobs) for (const reference of referencesTo(job)) named.get(reference)?.push(job);
  return named;
}
