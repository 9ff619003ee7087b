// The random part of the fragmentation experiment: which pods arrive, and in what order.
import { uniformInt } from "pure-rand/distribution/uniformInt";
import type { RandomGenerator } from "pure-rand/types/RandomGenerator";
import { demandOf, type Pod } from "./openb.ts";

export function shuffled<T>(items: readonly T[], random: RandomGenerator): T[] {
  const left = [...items];
  return items.map(() => takeOne(left, random));
}

/** The pods in a random order, thinned or topped up until they ask for the target. Some pod must want a GPU. */
export function drawArrivals(pods: Pod[], targetMilliGpus: number, random: RandomGenerator): Pod[] {
  const byName = pods.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
  const arrivals = shuffled(byName, random);
  let milliGpus = arrivals.reduce((sum, pod) => sum + demandOf(pod), 0);
  if (milliGpus > targetMilliGpus) {
    while (milliGpus > targetMilliGpus) milliGpus -= demandOf(takeOne(arrivals, random));
    return arrivals;
  }
  for (;;) {
    const pod = byName[uniformInt(random, 0, byName.length - 1)];
    // The published experiment counts one card here, so a last pod with several may overshoot.
    if (!pod || milliGpus + pod.milliPerGpu > targetMilliGpus) return arrivals;
    arrivals.push(pod);
    milliGpus += demandOf(pod);
  }
}

function takeOne<T>(items: T[], random: RandomGenerator): T {
  const [item] = items.splice(uniformInt(random, 0, items.length - 1), 1);
  if (item === undefined) throw new Error("nothing is left to take");
  return item;
}
