// The scheduler filters by exact names. These help a person who does not know the exact one.

import { distance } from "fastest-levenshtein";
import type { Client } from "../../../src/client/client.ts";

const SETS_READ = 300;
const JOBS_READ = 50;
const TYPOS_MAX = 2;
const SUGGESTIONS_MAX = 8;

export const NAME_FILTERS = { owner: "Person", queue: "Queue", jobSet: "Set" };
export type NameFilter = keyof typeof NAME_FILTERS;
export type Names = Record<NameFilter, string[]>;

/** Every queue, the recent sets, and the people that those and the recent jobs name. */
export async function readNames(client: Client): Promise<Names> {
  const [{ queues }, { jobSets }, { jobs }] = await Promise.all([
    client.call("listQueues"),
    client.call("listJobSets", { query: { limit: SETS_READ } }),
    client.call("listJobs", { query: { limit: JOBS_READ, standalone: "true" } }),
  ]);
  const people = [
    ...queues.flatMap(({ members }) => members),
    ...jobSets.flatMap(({ owners }) => owners),
    ...jobs.map(({ owner }) => owner),
  ];
  return {
    owner: [...new Set(people)].sort(),
    queue: queues.map(({ name }) => name),
    jobSet: [...new Set(jobSets.map(({ name }) => name))],
  };
}

/** The names that may be meant. It is sure of the only one that differs in case, or the only one that holds the text. */
export function guessName(typed: string, known: string[]): { names: string[]; isSure: boolean } {
  if (known.includes(typed)) return { names: [typed], isSure: true };
  const text = foldCase(typed);
  const same = known.filter((name) => foldCase(name) === text);
  const holding = same.length > 0 ? same : known.filter((name) => foldCase(name).includes(text));
  const names = holding.length > 0 ? holding : known.filter((name) => distance(foldCase(name), text) <= TYPOS_MAX);
  return { names: names.slice(0, SUGGESTIONS_MAX), isSure: holding.length === 1 };
}

function foldCase(name: string): string {
  return name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
}
