// Commands and options that people bring from other tools. Commander suggests only what is spelled alike.
import { SLURM_COMMANDS } from "../../src/protocol/slurm/commands.ts";

const ADVICE = new Map([
  ["status", '"labq ls" shows the jobs, "labq workers" the machines, and "labq doctor" this computer'],
  ["whoami", '"labq doctor" says who you are'],
  ["ssh", 'use "labq shell JOB", or set up "ssh labq-JOB" with "labq ssh-config"'],
  ["resume", '"labq retry JOB" and "labq rerun JOB --resume" go on from its checkpoints'],
  ["drain", 'use "labq worker drain NAME"'],
  ["--sweep", 'only "labq submit" takes it'],
  ["--array", 'only "labq submit" takes it'],
  ["--time", "a job takes --time-limit, such as 2h"],
  ["--data", "a job takes a dataset as --input PATH=data:NAME"],
  ...SLURM_COMMANDS.map((name) => [name, `use "labq slurm ${name}"`] as const),
]);

/** Commander's error, with advice in place of its suggestion where there is any. */
export function withAdvice(message: string): string {
  const [unknown, word = ""] = /^error: unknown (?:command|option) '([^'=]*).*/.exec(message) ?? [];
  return ADVICE.has(word) ? `${unknown}; ${ADVICE.get(word)}\n` : message;
}
