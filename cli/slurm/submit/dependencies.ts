// From --dependency to the fields of a spec.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { JobSpecInput } from "../../../src/protocol/job-spec.ts";
import { listJobs } from "../reports/jobs.ts";
import { invalid } from "../syntax/values.ts";

const FIELD_OF_KIND = {
  afterok: "after",
  aftercorr: "after",
  afterany: "afterAny",
  afterburstbuffer: "afterAny",
  afternotok: "afterFailure",
  after: "afterStart",
} as const;
type Kind = keyof typeof FIELD_OF_KIND;
type Field = (typeof FIELD_OF_KIND)[Kind];
export type DependencyFields = Pick<JobSpecInput, Field | `${Field}Sets` | "anyDependency" | "singleton">;

interface Parent {
  kind: Kind;
  id: number;
  index?: number;
}

export async function translateDependency(client: Client, text: string): Promise<DependencyFields> {
  return (await readDependency(client, text))();
}

/** Resolves with a function, since under `aftercorr` each task of an array has its own parent. */
export async function readDependency(client: Client, text: string): Promise<(index?: number) => DependencyFields> {
  if (text.includes(",") && text.includes("?")) throw invalid("--dependency", text, "only one of , and ?");
  const items = text
    .toLowerCase()
    .split(/[,?]/)
    .map((item) => item.trim());
  const parents = items.filter((item) => !["", "0", "singleton"].includes(item)).flatMap(parseItem);
  const jobs = parents.length > 0 ? (await listJobs(client, { ids: parents.map(({ id }) => id) })).jobs : [];
  const tasks = new Map<string, number>(
    jobs.flatMap(({ id, array }) => (array ? [[`${array.id}_${array.index}`, id] as const] : [])),
  );
  const sets = new Map(jobs.flatMap(({ array, queue, jobSet }) => (array ? [[array.id, `${queue}/${jobSet}`]] : [])));
  for (const { id, index } of parents)
    if (index !== undefined && !tasks.has(`${id}_${index}`))
      throw new SetupError(`Job dependency problem: there is no job ${id}_${index}`);

  return (ownIndex) => {
    const fields: DependencyFields = {
      ...(text.includes("?") && { anyDependency: true }),
      ...(items.includes("singleton") && { singleton: true }),
    };
    for (const { kind, id, index = kind === "aftercorr" ? ownIndex : undefined } of parents) {
      const field = FIELD_OF_KIND[kind];
      const task = tasks.get(`${id}_${index}`);
      const set = task === undefined ? sets.get(id) : undefined;
      if (set === undefined) fields[field] = [...(fields[field] ?? []), task ?? id];
      else fields[`${field}Sets`] = [...(fields[`${field}Sets`] ?? []), set];
    }
    return fields;
  };
}

function parseItem(item: string): Parent[] {
  const [kind = "", ...ids] = (/^\d/.test(item) ? `afterany:${item}` : item).split(":");
  if (ids.some((id) => /\+0*[1-9]/.test(id)))
    throw new SetupError(
      `labq cannot honour --dependency=${item}: it has no +time; sleep in the script, or use --begin`,
    );
  const matches = ids.map((id) => /^(\d{1,15})(?:_(?:(\d{1,9})|\*))?(?:\+0+)?$/.exec(id.trim()));
  if (!Object.hasOwn(FIELD_OF_KIND, kind) || ids.length === 0 || matches.includes(null)) {
    const kinds = Object.keys(FIELD_OF_KIND).join(", ");
    throw new SetupError(`Job dependency problem: "${item}" is not singleton, or KIND:ID with one of ${kinds}`);
  }
  return matches.map((match) => ({
    kind: kind as Kind,
    id: Number(match?.[1]),
    index: match?.[2] === undefined ? undefined : Number(match[2]),
  }));
}
