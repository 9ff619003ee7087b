import { ARRAY_TASKS_MAX } from "../../../src/protocol/slurm/job.ts";
import { invalid } from "./values.ts";

export interface TaskArray {
  /** Each once, from the lowest. */
  indexes: number[];
  /** 1 unless the indexes are evenly spaced. */
  step: number;
  maxParallel: number | undefined;
}

/** Such as 0-15:4,20%2. */
export function parseArray(text: string): TaskArray {
  const refuse = (wanted: string) => invalid("job array", text, wanted);
  const [, list = "", limit] = /^\[?(.*?)\]?(?:%(\d{1,9}))?\]?$/.exec(text.replaceAll(" ", "")) ?? [];
  const found = new Set<number>();
  for (const range of list.replace(/,$/, "").split(",")) {
    const [, first, last = first, step = "1"] = /^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$/.exec(range) ?? [];
    if (!(Number(first) <= Number(last) && Number(step) > 0)) throw refuse("rising ranges, as in 0-15:4,20%2");
    for (let index = Number(first); index <= Number(last); index += Number(step))
      if (found.add(index).size > ARRAY_TASKS_MAX) throw refuse(`at most ${ARRAY_TASKS_MAX} tasks`);
  }
  const indexes = [...found].sort((a, b) => a - b);
  const [least = 0, next = least + 1] = indexes;
  const isEven = indexes.every((index, place) => index === least + place * (next - least));
  return { indexes, step: isEven ? next - least : 1, maxParallel: Number(limit ?? 0) || undefined };
}
