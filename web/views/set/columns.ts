import { entryOf, labelNamesOf, metricNamesOf } from "../../../src/client/ranking.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import type { MetricValue } from "../../../src/protocol/metrics.ts";
import { titleOf } from "../../format.ts";

export interface Column {
  /** Names it in the address. A label and a metric can have the same heading. */
  key: string;
  heading: string;
  kind: "fact" | "label" | "metric";
  read(job: JobView): MetricValue | undefined;
}

export const ID: Column = { key: "id", heading: "Job", kind: "fact", read: ({ id }) => id };
export const STATE: Column = { key: "state", heading: "State", kind: "fact", read: ({ state }) => state };
const NAME: Column = { key: "name", heading: "Name", kind: "fact", read: ({ spec }) => titleOf(spec) };
const PERSON: Column = { key: "person", heading: "Person", kind: "fact", read: ({ owner }) => owner };

export function columnsOf(jobs: JobView[]): Column[] {
  const labels = labelNamesOf(jobs).map((name) => columnOf("label", name, ({ spec }) => entryOf(spec.labels, name)));
  const metrics = metricNamesOf(jobs).map((name) => columnOf("metric", name, ({ metrics }) => entryOf(metrics, name)));
  const names = labels.some((label) => varies(label, jobs)) ? [] : [NAME];
  return [ID, STATE, ...names, ...labels, ...metrics, ...(varies(PERSON, jobs) ? [PERSON] : [])];
}

export function varies({ read }: Column, jobs: JobView[]): boolean {
  const [first] = jobs;
  return first !== undefined && jobs.some((job) => read(job) !== read(first));
}

function columnOf(kind: Column["kind"], heading: string, read: Column["read"]): Column {
  return { key: `${kind}:${heading}`, heading, kind, read };
}
