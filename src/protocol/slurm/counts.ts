/** A number for each node, as Slurm's variables give it: 4,4,2 is 4(x2),2. */
export function formatCounts(counts: number[]): string {
  return counts.join(",").replace(/\b(\d+)(?:,\1\b)+/g, (run, count: string) => `${count}(x${run.split(",").length})`);
}
