import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { RequestError } from "../../../src/client/errors.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { formatDuration, plural } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import {
  plainSignalOf,
  SIGNALS,
  type SignalName,
  type SignalTarget,
  signalName,
  signalTarget,
} from "../../../src/protocol/signals.ts";
import { requireOneTarget, resolveJobSet, resolveJobs } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseNumber, parseSeconds } from "../../parsing/units.ts";
import { describeCounts, describeOutcome } from "../../terminal/describe.ts";
import { plain, print, say } from "../../terminal/output.ts";
import { addChangeCommand } from "./change.ts";

const RETRY_POLL_MS = 250;

interface SetOptions extends JsonOption {
  jobSet?: string;
}

interface Requeue {
  reason?: string;
  held?: boolean;
}

export function addJobControlCommands(program: Command): void {
  const withSet = (command: Command) =>
    command.option("--job-set <name>", "a whole job set; QUEUE/NAME if several queues have that name");

  withSet(
    defineCommand(
      program,
      "cancel [jobs...]",
      "cancel jobs, giving each its grace period",
      "labq cancel last",
      "labq cancel --job-set sweep-1a2b3c",
    ),
  ).action(cancel);
  withSet(
    defineCommand(
      program,
      "retry [jobs...]",
      "queue failed or cancelled jobs again, under the same ids",
      "labq retry last",
      "labq retry --job-set sweep-1a2b3c --failed",
    ),
  )
    .option("--failed", "the set's failed jobs")
    .option("--cancelled", "the set's cancelled jobs")
    .action(retry);
  defineCommand(
    program,
    "requeue <jobs...>",
    "stop running jobs and queue them again, with no retry used",
    'labq requeue 1234 --reason "gpu3 is slow"',
  )
    .option("--reason <text>", "why, for the job's history")
    .option("--held", "then wait for `labq release`")
    .action((jobs: string[], options: JsonOption & Requeue) =>
      forEachJob(jobs, options, (client, id) => requeue(client, id, options)),
    );
  defineCommand(program, "signal <jobs...>", "send a signal to running jobs", "labq signal last --signal USR1")
    .requiredOption("--signal <name>", "such as USR1", parseSignal)
    .addOption(new Option("--target <whom>", "which processes get it").choices(signalTarget.options).default("command"))
    .action((jobs: string[], options: JsonOption & { signal: SignalName; target: SignalTarget }) => {
      const body = { signal: options.signal, target: options.target };
      return forEachJob(jobs, options, (client, id) => client.call("signalJob", { params: { id }, body }));
    });
  addChangeCommand(program);
  defineCommand(program, "extend", "add to a job's time limit, even while it runs", "labq extend last 2h")
    .argument("<job>")
    .argument("<time>", "how much longer", parseSeconds)
    .action((job: string, seconds: number, options: JsonOption) =>
      forEachJob([job], options, (client, id) => extend(client, id, seconds)),
    );
  defineCommand(program, "hold <jobs...>", "keep waiting jobs from starting", "labq hold 1234").action(
    (jobs: string[], options: JsonOption) =>
      forEachJob(jobs, options, (client, id) => client.call("holdJob", { params: { id } })),
  );
  defineCommand(program, "release <jobs...>", "let held jobs start", "labq release 1234").action(
    (jobs: string[], options: JsonOption) =>
      forEachJob(jobs, options, (client, id) => client.call("releaseJob", { params: { id } })),
  );
  defineCommand(
    program,
    "priority",
    "change a waiting job's priority; higher runs first within its queue",
    "labq priority last 10",
  )
    .argument("<job>")
    .argument("<priority>", "a whole number", parseNumber)
    .action((job: string, priority: number, options: JsonOption) =>
      forEachJob([job], options, (client, id) => reprioritize(client, id, priority)),
    );
}

async function cancel(jobs: string[], options: SetOptions): Promise<void> {
  const reference = requireOneTarget(jobs, options);
  if (reference === undefined)
    return forEachJob(jobs, options, (client, id) => client.call("cancelJob", { params: { id } }));
  const client = connect();
  const set = await client.call("cancelJobSet", { params: await resolveJobSet(client, reference) });
  print(options, set, () => `cancelling job set ${set.name}; so far: ${describeCounts(set.counts)}`);
}

async function retry(jobs: string[], options: SetOptions & { failed?: boolean; cancelled?: boolean }): Promise<void> {
  const reference = requireOneTarget(jobs, options);
  const states = (["failed", "cancelled"] as const).filter((state) => options[state]);
  if (reference === undefined) {
    if (states.length > 0) throw new SetupError(`--${states[0]} chooses among the jobs of a --job-set`);
    return forEachJob(jobs, options, (client, id) => client.call("retryJob", { params: { id } }));
  }
  if (states.length === 0) throw new SetupError("say which of the set's jobs to retry: --failed, --cancelled or both");
  const client = connect();
  const params = await resolveJobSet(client, reference);
  const { counts } = await client.call("getJobSet", { params });
  let set = await client.call("retryJobSet", { params, body: { states } });
  while (set.isRetrying) set = await sleep(RETRY_POLL_MS).then(() => client.call("getJobSet", { params }));
  const refused = set.refusedRetries;
  if (refused)
    say(`left out ${plural(refused.count, "job")}; the first is job ${refused.jobId}: ${plain(refused.message)}`);
  const count = states.reduce((sum, state) => sum + counts[state], 0) - (refused?.count ?? 0);
  print(options, set, () => `retrying ${plural(count, `${states.join(" or ")} job`)} of job set ${set.name}`);
}

async function requeue(client: Client, id: number, { reason, held }: Requeue): Promise<JobView> {
  const attempt = (await client.call("getJob", { params: { id } })).attempt || undefined;
  return client.call("requeueJob", { params: { id }, body: { reason, held, attempt } });
}

function parseSignal(text: string): SignalName {
  const { data } = signalName.safeParse(plainSignalOf(text));
  if (!data) throw new InvalidArgumentError(`Give one of ${SIGNALS.join(", ")}.`);
  return data;
}

async function reprioritize(client: Client, id: number, priority: number): Promise<JobView> {
  const job = await client.call("changeJob", { params: { id }, body: { priority } });
  say(`its priority is now ${job.spec.priority}`);
  return job;
}

async function extend(client: Client, id: number, seconds: number): Promise<JobView> {
  const { spec } = await client.call("getJob", { params: { id } });
  if (spec.timeLimitSeconds === undefined) throw new SetupError(`job ${id} has no time limit to extend`);
  const timeLimitSeconds = spec.timeLimitSeconds + seconds;
  const job = await client.call("changeJob", { params: { id }, body: { timeLimitSeconds } });
  say(`its time limit is now ${formatDuration(timeLimitSeconds)}`);
  return job;
}

/** If the request for one job is refused, the other jobs are still tried. */
async function forEachJob(
  references: string[],
  options: JsonOption,
  act: (client: Client, id: number) => Promise<JobView>,
): Promise<void> {
  const client = connect();
  for (const id of await resolveJobs(client, references)) {
    try {
      const job = await act(client, id);
      print(options, job, () => plain(describeOutcome(job)));
    } catch (error) {
      if (!(error instanceof RequestError) || error.isTransient || error.status === 401) throw error;
      say(error.message);
      process.exitCode = 1;
    }
  }
}
