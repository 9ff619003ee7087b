// Which of the submitter's variables go with a job.

import { SetupError } from "../../../src/node/setup-error.ts";

export type Variables = Record<string, string>;

/** labq's own, which hold tokens, and those that describe this shell or this machine's cards. */
const NEVER_SENT = /^(LABQ_|NODE_CHANNEL_|(_|PWD|OLDPWD|SHLVL|(CUDA|ROCR|HIP)_VISIBLE_DEVICES)$)/;
/** Slurm hands these from a job to one that it submits, which then takes the wrong number of tasks for its own. */
const OF_THIS_JOB = /^SLURMD?_/;

/**
 * `option` is the value of --export: ALL, NONE, or a list of NAME and NAME=VALUE that may hold ALL.
 * Quotes shield a comma, and stay in the value.
 */
export function exportedEnvironment(option = "ALL", from = process.env): Variables {
  const items = option.match(/(?:[^,'"]|'[^']*'|"[^"]*"|['"])+/g) ?? ["ALL"];
  const isWord = (item: string, word: RegExp) => word.test(item.trim());
  const isPassed = (name: string) => !NEVER_SENT.test(name) && !(from.SLURM_JOB_ID && OF_THIS_JOB.test(name));
  const all = items.some((item) => isWord(item, /^all$/i)) ? Object.keys(from).filter(isPassed) : [];
  const named = items
    .filter((item) => !isWord(item, /^(all|none|nil)$/i))
    .map((item): [string, string | undefined] => {
      const [, name, value] = /^\s*([^=\s]+)(?:=(.*))?$/s.exec(item) ?? [];
      if (name === undefined) throw new SetupError(`Invalid --export specification: "${item}" names no variable`);
      if (value === undefined) return [name, name.startsWith("LABQ_") ? undefined : from[name]];
      return [name, value];
    });
  const pairs = [...all.map((name) => [name, from[name]]), ...named];
  return Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
}
