import { InvalidArgumentError } from "commander";

const SEED_MAX = 2 ** 32 - 1;
const SEEDS_MAX = 10_000;

export function wholeNumberUpTo(max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from 1 to ${max}.`);
  };
}

export function parseFactor(text: string): number {
  if (Number.isFinite(Number(text)) && Number(text) >= 1) return Number(text);
  throw new InvalidArgumentError("Expected a number of 1 or more.");
}

/** "42", "42-51" or "1,5-7". */
export function parseSeeds(text: string): number[] {
  return text.split(",").flatMap((part) => {
    const match = /^(\d+)(?:-(\d+))?$/.exec(part);
    const first = Number(match?.[1]);
    const last = Number(match?.[2] ?? first);
    if (!(first <= last && last <= SEED_MAX && last - first < SEEDS_MAX)) {
      throw new InvalidArgumentError(`Expected a seed from 0 to ${SEED_MAX}, or up to ${SEEDS_MAX} as in 42-51.`);
    }
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}
