// The patterns in the names of a job's output files, such as slurm-%j.out.

export interface NamingFacts {
  jobId: number;
  jobName: string;
  user: string;
  array?: { id: number; index: number };
  /** Absent for a batch script. */
  step?: number;
  task?: number;
  rank?: number;
  /** Without it, %N is left as it is. */
  host?: string;
}

/** What Slurm puts for the index of a job that is in no array. */
const NO_INDEX = 4_294_967_294;
const PAD_MAX = 10;

/** A backslash anywhere turns the patterns off, and is removed. */
export function expandFileName(pattern: string, facts: NamingFacts): string {
  if (pattern.includes("\\")) return pattern.replace(/\\(\\?)/g, "$1");
  const { jobId, jobName, user, array, step, task = 0, rank = 0, host } = facts;
  const numbers = { A: array?.id ?? jobId, a: array?.index ?? NO_INDEX, j: jobId, J: jobId, n: rank, s: step, t: task };
  const texts = { "%": "%", N: host, s: "batch", u: user, x: jobName };
  return pattern.replace(/%(\d*)([%AaJjNnstux])/g, (whole, width: string, letter: string) => {
    const number = numbers[letter as keyof typeof numbers];
    if (number === undefined) return texts[letter as keyof typeof texts] ?? whole;
    const padded = `${number}`.padStart(Math.min(PAD_MAX, Number(width)), "0");
    return letter === "J" && step !== undefined ? `${padded}.${step}` : padded;
  });
}
