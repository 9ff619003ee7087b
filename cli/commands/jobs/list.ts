import { type Command, Option } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { entryOf, metricNamesOf, rankBy } from "../../../src/client/ranking.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { formatCommand, plural } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { JOB_STATES, type JobState, progressOf } from "../../../src/protocol/job-states.ts";
import { PAGE_ITEMS_MAX } from "../../../src/protocol/limits.ts";
import type { JobSetView } from "../../../src/protocol/queue.ts";
import { fetchJobs, type JobQuery } from "../../jobs/pages.ts";
import { METRIC_COLUMNS_MAX, rankingRows } from "../../jobs/ranking.ts";
import { resolveJobSet } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { describeAge, describeCounts, describeGpus } from "../../terminal/describe.ts";
import { print, say, shorten } from "../../terminal/output.ts";
import { type Cell, table } from "../../terminal/table.ts";

interface Options extends JsonOption {
  state?: JobState;
  queue?: string;
  owner?: string;
  mine?: boolean;
  jobSet?: string;
  sort?: string;
  limit: number;
  fold: boolean;
}

export function addListCommand(program: Command): void {
  defineCommand(
    program,
    "ls",
    "list jobs, newest first, with each job set as one row",
    "labq ls --mine --state running",
    "labq ls --job-set sweep-1a2b3c",
    "labq ls --job-set sweep-1a2b3c --sort loss",
  )
    .addOption(new Option("--state <state>", "only jobs in this state").choices(JOB_STATES))
    .option("--queue <name>", "only this queue's jobs")
    .option("--owner <name>", "only this person's jobs")
    .option("--mine", "only your jobs")
    .option("--job-set <name>", "the jobs of one set")
    .option("--sort <metric>", "rank the set's jobs by a metric, lowest first; -METRIC for highest")
    .option("--no-fold", "list a set's jobs one by one, as --json does")
    .option("--limit <count>", "the most rows to print", parseCount, 30)
    .action(list);
}

async function list(options: Options): Promise<void> {
  const client = connect();
  const owner = options.mine ? (await client.call("getCaller")).name : options.owner;
  const last = options.jobSet?.toLowerCase() === "last" && (await resolveJobSet(client, options.jobSet));
  const named = last ? [last.set, last.queue] : options.jobSet?.split("/", 2).reverse();
  const [jobSet, queue = options.queue] = named ?? [];
  const isFolded = options.fold && !options.json && jobSet === undefined;
  const query = { state: options.state, queue, owner, jobSet, standalone: isFolded ? "true" : undefined };
  if (options.sort !== undefined) return listRanked(client, query, options.sort, options);
  const [jobs, sets] = await Promise.all([
    fetchJobs(client, query, options.limit),
    isFolded ? fetchSets(client, query, options.limit) : [],
  ]);

  const rows = [
    ...jobs.map((job) => ({ id: job.id, cells: jobRow(job) })),
    ...sets.map((set) => ({ id: set.lastJobId, cells: setRow(set) })),
  ];
  const shown = rows.sort((a, b) => b.id - a.id).slice(0, options.limit);
  const header = ["ID", "STATE", "OWNER", "QUEUE", "GPUS", "WORKER", "AGE", "WHAT"];
  print(options, { jobs }, () => (shown.length > 0 ? table([header, ...shown.map(({ cells }) => cells)]) : "No jobs."));
}

async function listRanked(client: Client, query: JobQuery, sort: string, options: Options): Promise<void> {
  if (query.jobSet === undefined) throw new SetupError("--sort ranks the jobs of one set; give --job-set too");
  const metric = sort.replace(/^-/, "");
  const all = await fetchJobs(client, query, Number.POSITIVE_INFINITY);
  const names = metricNamesOf(all);
  if (all.length > 0 && !names.includes(metric))
    say(
      `no job has the metric ${metric}${names.length > 0 ? `; they have ${shorten(names.join(", "), 500)}` : " yet"}`,
    );
  const jobs = rankBy(all, (job) => entryOf(job.metrics, metric), sort !== metric).slice(0, options.limit);
  const columns = [...new Set([metric, ...metricNamesOf(jobs)])];
  const leftOut = columns.splice(METRIC_COLUMNS_MAX).length;
  print(options, { jobs }, () => (jobs.length > 0 ? table(rankingRows(jobs, columns)) : "No jobs."));
  if (leftOut > 0 && !options.json) say(`--json has ${plural(leftOut, "more metric")}`);
}

async function fetchSets(client: Client, { queue, owner, state }: JobQuery, wanted: number): Promise<JobSetView[]> {
  const sets: JobSetView[] = [];
  const limit = owner || state ? PAGE_ITEMS_MAX : 100;
  for (let cursor: string | null | undefined; cursor !== null && sets.length < wanted; ) {
    const page = await client.call("listJobSets", { query: { queue, limit, cursor } });
    sets.push(
      ...page.jobSets.filter(
        ({ owners, counts }) => (!owner || owners.includes(owner)) && (!state || counts[state] > 0),
      ),
    );
    cursor = page.cursor;
  }
  return sets;
}

function jobRow({ id, state, owner, spec, placements, submittedAt, reason }: JobView): Cell[] {
  const workers = state === "queued" ? "" : placements.map(({ worker }) => worker).join(",");
  const what =
    shorten(spec.name ?? formatCommand(spec.command), 50) + (reason ? ` (${shorten(reason.message, 70)})` : "");
  return [
    id,
    state,
    owner,
    spec.queue,
    describeGpus(spec),
    shorten(workers, 20) || null,
    describeAge(submittedAt),
    what,
  ];
}

function setRow({ name, counts, owners, queue, submittedAt }: JobSetView): Cell[] {
  const { ended, total } = progressOf(counts);
  return [
    name,
    `${ended}/${total} ended`,
    shorten(owners.join(","), 20),
    queue,
    null,
    null,
    describeAge(submittedAt),
    describeCounts(counts),
  ];
}
